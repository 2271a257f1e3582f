"""A fitted and calibrated model of the poses in photographs."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt32

from manijax._core.batches import concatenate, in_batches, take
from manijax._core.errors import option
from manijax._core.progress import doing
from manijax.data import Photographs
from manijax.density import Density
from manijax.geometry.symmetry import Symmetry
from manijax.pose import beliefs
from manijax.pose.beliefs import MASSES, Belief
from manijax.pose.calibration import Calibration, RawPredictions
from manijax.pose.conventions import Convention
from manijax.pose.network import PoseNetwork, look_at_views
from manijax.pose.pixels import BATCH, Pixels
from manijax.pose.regression import Regression

log = logging.getLogger("manijax")
# Images that are read at a time.
BLOCK = 8 * BATCH
Framing = Literal["whole images", "boxes", "boxes and cameras"]


def framing_of(photographs: Photographs) -> Framing:
    """How most of the crops are made."""
    boxed = np.isfinite(photographs.boxes).all(1)
    aimed = boxed & np.isfinite(photographs.cameras).all((1, 2))
    if aimed.mean() > 0.5:
        return "boxes and cameras"
    return "boxes" if boxed.mean() > 0.5 else "whole images"


class Batch(NamedTuple):
    """Some ``rows`` of photographs that show the object ``number``."""

    rows: Int[np.ndarray, " batch"]
    images: Pixels
    number: int
    raw: RawPredictions


class Answer(NamedTuple):
    """Of poses as they are seen along each crop's own ray."""

    belief: Belief
    poses: Float[np.ndarray, "n 3 3"]
    radius_deg: Float[np.ndarray, " n"]


@dataclass(frozen=True, eq=False)
class Estimator:
    """What `fit` gives. Called on `data.Photographs`, it gives a `density.Density` for each row.

    That is a density of the rotation from the object to a camera whose x is right, y down and z
    forward, whatever the files' ``convention``. ``manijax.save`` stores all that it needs, which is
    no photograph and no photograph's features.

    Its other attributes are its inner parts.

    Attributes:
        objects: the names of the objects that it knows.
        about: what it was fitted to, and how it did on the held-out images.
    """

    network: PoseNetwork
    regressions: tuple[Regression, ...]
    symmetries: tuple[Symmetry, ...]
    calibration: Calibration
    views: Float[np.ndarray, "views 2"]
    checksums: UInt32[np.ndarray, " images"]
    objects: tuple[str, ...]
    convention: Convention
    framing: Framing
    about: Mapping[str, Any]

    def _numbers(self, photographs: Photographs) -> Int[np.ndarray, " n"]:
        if not isinstance(photographs, Photographs):
            raise TypeError(f"expected data.Photographs(paths), got {type(photographs).__name__}")
        if not len(photographs):
            raise ValueError("there are no images")
        shown = set(photographs.objects)
        if len(self.objects) == len(shown) == 1 and "" in (*shown, *self.objects):
            return np.zeros(len(photographs), int)
        if unknown := sorted(shown - set(self.objects)):
            known = f"the objects {' '.join(self.objects)}" if self.objects[0] else "one object"
            cause = f"not {unknown[0]}: choose with" if unknown[0] else "so say which is shown with"
            raise ValueError(f"the model knows {known}, {cause} {option('objects')}")
        return np.array([self.objects.index(name) for name in photographs.objects])

    def _as_fitted(self, photographs: Photographs) -> Photographs:
        """Without cameras, for a model that learned its poses from boxes alone."""
        given = isinstance(photographs, Photographs) and np.isfinite(photographs.cameras).any()
        if given and self.framing == "boxes":
            return replace(photographs, cameras=None)  # type: ignore[arg-type]
        return photographs

    def _check_framing(self, photographs: Photographs) -> None:
        given = framing_of(photographs)
        cause = f"the model was fitted to {self.framing}, and is given {given}"
        # Such crops would look familiar, and each pose would be off by the angle of its ray.
        if (self.framing, given) == ("boxes and cameras", "boxes"):
            raise ValueError(f"{cause} alone: add the columns fx, fy, cx and cy")
        if given == self.framing:
            return
        if given == "whole images":
            cause += f": give {option('boxes')}, unless they are crops"
        log.warning("%s; a pose may be off by its angle from the frame's centre", cause)

    def _raw(self, images: Pixels, number: int) -> RawPredictions:
        regression = self.regressions[number]
        components, depths = look_at_views(self.network, images, number, self.views)
        lone, novelty = regression.interpret(regression(depths), self.symmetries[number])
        return RawPredictions((components, lone), novelty)

    def _each(self, photographs: Photographs, function: Callable[[Batch], Any]) -> Any:
        """What ``function`` makes of each batch, on the host, with a row for each photograph."""
        numbers = self._numbers(photographs)
        self._check_framing(photographs)
        crops = photographs.crops(self.network.size)

        def of_batch(rows: np.ndarray, images: Pixels) -> Any:
            number = int(numbers[rows[0]])
            return rows, function(Batch(rows, images, number, self._raw(images, number)))

        results = []
        # Crops of one frame are read together, so that it is decoded once.
        step = BLOCK * min(len(set(numbers)), 8)
        with doing("predicting") as stage:
            for start in range(0, len(crops), step):
                stage.update(f"{start:,} of {len(crops):,} images")
                images = crops[start : start + step]
                shown = numbers[start : start + step]
                for number in np.unique(shown):
                    own = np.flatnonzero(shown == number)
                    results.append(in_batches(of_batch, start + own, images[own], size=BATCH))
        rows, found = concatenate(results)
        return take(found, np.argsort(rows))

    def _answer(self, raw: RawPredictions, number: int, row: int = 0) -> Answer:
        """The mixture's; or by its ``row``, one method's."""
        belief = self.calibration.apply(raw, number, row)
        poses = beliefs.best_poses(belief, self.symmetries[number])
        return Answer(belief, poses, self._radius_deg(belief, poses, number))

    def _radius_deg(self, belief: Belief, poses: np.ndarray, number: int) -> np.ndarray:
        radii = beliefs.radii_deg(belief, self.symmetries[number], poses)
        return np.asarray(radii)[:, MASSES.index(0.9)]

    def _is_unfamiliar(self, batch: Batch) -> np.ndarray:
        limits = np.asarray(self.calibration.novelty_limits)
        return np.asarray(batch.raw.novelty) > limits[batch.number]

    def __call__(self, photographs: Photographs) -> Density:
        photographs = self._as_fitted(photographs)
        symmetries, which = beliefs.distinct(self.symmetries)
        which = which[self._numbers(photographs)]
        rays = np.asarray(photographs.rays, np.float32)

        def believe(batch: Batch) -> Belief:
            return self.calibration.apply(batch.raw, batch.number, 0).turned(rays[batch.rows])

        return beliefs.density(self._each(photographs, believe), symmetries, which)

    def __repr__(self) -> str:
        return f"Estimator(objects={self.objects}, size={self.network.size})"
