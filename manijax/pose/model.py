"""A fitted and calibrated model of the poses in photographs."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import jax
import numpy as np
from jaxtyping import Float, Int

from manijax.data import Photographs
from manijax.density import Density
from manijax.pose.calibration import Calibration
from manijax.pose.conventions import Convention
from manijax.pose.memory import Memory
from manijax.pose.methods import CHUNK, Guesses, chunks, guess, in_chunks, joined, take
from manijax.pose.network import PoseNetwork
from manijax.pose.peaks import Peaks
from manijax.pose.symmetries import ObjectSymmetry

# Images that are read and compared at a time.
BLOCK = 8 * CHUNK
Framing = Literal["whole images", "boxes", "boxes and cameras"]


def framing_of(photographs: Photographs) -> Framing:
    """How most of the crops are made."""
    boxed = np.isfinite(photographs.boxes).all(1)
    aimed = boxed & np.isfinite(photographs.cameras).all((1, 2))
    return (
        "boxes and cameras"
        if aimed.mean() > 0.5
        else "boxes"
        if boxed.mean() > 0.5
        else "whole images"
    )


@dataclass(frozen=True)
class Chunk:
    """``rows`` of some photographs, and the guesses for them, filled up to one size."""

    rows: Int[np.ndarray, " some"]
    guesses: Guesses
    objects: Int[np.ndarray, " chunk"]


@dataclass(frozen=True, eq=False)
class Estimator:
    """What `fit` gives. Called on `data.Photographs`, it gives a `density.Density` for each row.

    That is a density of the rotation from the object to a camera whose x is right, y down and z
    forward, whatever the files' ``convention``. ``manijax.save`` stores all that it needs.

    Its other attributes are its inner parts.

    Attributes:
        objects: the names of the objects that it knows.
        about: what it was fitted to, and how it did on the held-out images.
    """

    network: PoseNetwork
    memories: tuple[Memory, ...]
    symmetry: ObjectSymmetry
    calibration: Calibration
    views: Float[np.ndarray, "views 2"]
    objects: tuple[str, ...]
    convention: Convention
    framing: Framing
    about: Mapping[str, Any]

    def _numbers(self, photographs: Photographs) -> Int[np.ndarray, " n"]:
        if not isinstance(photographs, Photographs):
            raise TypeError(f"expected data.Photographs(paths), got {type(photographs).__name__}")
        if not len(photographs):
            raise ValueError("there are no images")
        numbers, shown = {name: k for k, name in enumerate(self.objects)}, set(photographs.objects)
        if len(numbers) == len(shown) == 1 and "" in shown | set(numbers):
            return np.zeros(len(photographs), int)
        if unknown := sorted(shown - set(numbers)):
            known = f"the model knows the objects {' '.join(self.objects)}"
            cause = f"not {unknown[0]}: choose with" if unknown[0] else "so say which is shown with"
            known = known if self.objects[0] else "the model knows one object"
            raise ValueError(f"{known}, {cause} --objects")
        return np.array([numbers[name] for name in photographs.objects])

    def _check_framing(self, photographs: Photographs) -> None:
        given = framing_of(photographs)
        cause = f"the model was fitted to {self.framing}, and is given {given}"
        # Such crops would look familiar, and each pose would be off by the angle of its ray.
        if (self.framing, given) == ("boxes and cameras", "boxes"):
            raise ValueError(f"{cause} alone: add the columns fx, fy, cx and cy")
        if given != self.framing:
            advice = ": give --boxes, unless they are crops" * (given == "whole images")
            logging.getLogger("manijax").warning(
                "%s%s; a pose may be off by its angle from the frame's centre", cause, advice
            )

    def _chunks(self, photographs: Photographs) -> Iterator[Chunk]:
        """The guesses, which are of poses as seen along each crop's own ray."""
        numbers, crops = self._numbers(photographs), photographs.crops(self.network.size)
        self._check_framing(photographs)
        symmetry, views = jax.device_get((self.symmetry, self.views))
        # Crops of one frame are read together, so that it is decoded once.
        step = BLOCK * min(len(set(numbers)), 8)
        for start in range(0, len(crops), step):
            images, shown = crops[start : start + step], numbers[start : start + step]
            for k in np.unique(shown):
                own = np.flatnonzero(shown == k)
                found = guess(self.network, self.memories[k], symmetry, views, k, images[own])
                for rows, real in chunks(len(own)):
                    guesses = take(found, rows)
                    taken = own[rows[:real]]
                    yield Chunk(start + taken, guesses, np.full(CHUNK, k))

    def _each(self, photographs: Photographs, function: Callable[[Chunk], Any]) -> Any:
        """What ``function`` makes of each chunk, on the host, with a row for each photograph."""
        rows, found = [], []
        for chunk in self._chunks(photographs):
            found.append(take(jax.device_get(function(chunk)), slice(len(chunk.rows))))
            rows.append(chunk.rows)
        return take(joined(found, len(photographs)), np.argsort(np.concatenate(rows)))

    def __call__(self, photographs: Photographs) -> Density:
        peaks = self._each(photographs, lambda c: self.calibration.apply(c.guesses, c.objects))
        return jax.device_put(in_chunks(Peaks.turned, peaks, photographs.rays))

    def __repr__(self) -> str:
        return f"Estimator(objects={self.objects}, size={self.network.size})"
