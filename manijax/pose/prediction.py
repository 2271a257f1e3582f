"""A pose and its radius for each photograph, and tables of them."""

import logging
from dataclasses import dataclass
from os import PathLike
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial.transform import Rotation

from manijax._core.arrays import at_least
from manijax.data import Photographs
from manijax.data.tabular import write_csv
from manijax.density.summaries import Modes
from manijax.pose import conventions
from manijax.pose.model import Chunk, Estimator

# A mode with less weight than this is not written.
_SLIGHT = 0.005


@dataclass(frozen=True, eq=False)
class Predictions:
    """A row for each of ``photographs``. Rotations are in the convention of the training files.

    Attributes:
        radius_deg: around each pose, it holds the truth 9 times in 10, up to the symmetry.
        unfamiliar: whether an image is less like the known ones than any held-out image was.
        modes: each image's distinct poses, as ``points`` and ``weights``, heaviest first.
    """

    photographs: Photographs
    poses: Float[np.ndarray, "n 3 3"]
    radius_deg: Float[np.ndarray, " n"]
    unfamiliar: Bool[np.ndarray, " n"]
    modes: tuple[Modes, ...]

    def _write(self, path: Any, rows: np.ndarray, poses: np.ndarray, **more: np.ndarray) -> None:
        shown = self.photographs[rows]
        q = Rotation.from_matrix(poses).as_quat(canonical=True).round(7)
        columns = {"image": shown.names, **dict(zip(("qx", "qy", "qz", "qw"), q.T)), **more}
        if any(self.photographs.objects):
            columns["obj_id"] = shown.objects
        if np.isfinite(self.photographs.boxes).any():
            columns |= dict(zip(("bbox_x", "bbox_y", "bbox_w", "bbox_h"), shown.boxes.T))
        write_csv(path, columns, "%.7g")

    def write(self, path: str | PathLike[str]) -> None:
        """A CSV file of ``image, qx, qy, qz, qw, radius_90_deg``, then any object and box."""
        self._write(
            path, np.arange(len(self.poses)), self.poses, radius_90_deg=self.radius_deg.round(2)
        )

    def write_modes(self, path: str | PathLike[str]) -> None:
        """A CSV file with a row for each mode of each image, and its ``mode`` and ``weight``."""
        if not self.modes:
            raise ValueError("there are no modes to write: ask `predict` for some with modes=")
        counts = [len(one.weights) for one in self.modes]
        points, weights = map(np.concatenate, zip(*self.modes))
        ranks = np.concatenate([1 + np.arange(count) for count in counts])
        rows = np.repeat(np.arange(len(counts)), counts)
        self._write(path, rows, points, mode=ranks, weight=weights.round(4))


def unfamiliar(model: Estimator, chunk: Chunk) -> Bool[np.ndarray, " chunk"]:
    return chunk.guesses.novelty > np.asarray(model.calibration.familiar)[chunk.objects]


def warn_of_novelty(photographs: Photographs, novel: np.ndarray) -> None:
    if novel.any():
        logging.getLogger("manijax").warning(
            "%d of %d image(s) are less like the training images than any held-out one was, "
            "so their radii are widened by a guess: %s%s",
            *(novel.sum(), len(novel), ", ".join(photographs.names[novel][:5])),
            ", ..." * bool(novel.sum() > 5),
        )


def predict(model: Estimator, photographs: Photographs, *, modes: int = 0) -> Predictions:
    """Each image's pose and 90% radius, and up to ``modes`` distinct poses that it allows."""
    at_least(0, modes=modes)
    n, rays = len(photographs), photographs.rays
    poses, radius, novel, found = np.empty((n, 3, 3)), np.empty(n), np.empty(n, bool), {}
    for chunk in model._chunks(photographs):
        rows, real = chunk.rows, slice(len(chunk.rows))
        peaks, best, angles = model.calibration.answer(chunk.guesses, chunk.objects, 0)
        poses[rows], novel[rows] = np.asarray(best)[real], unfamiliar(model, chunk)[real]
        radius[rows] = np.quantile(np.asarray(angles)[real], 0.9, 1)
        if modes:
            points, weights = jax.device_get(peaks.modes(modes))
            for k, row in enumerate(rows):
                count = max(np.sum(weights[:, k] >= _SLIGHT), 1)
                turned: Any = conventions.to_file(rays[row] @ points[:count, k], model.convention)
                found[row] = Modes(turned, weights[:count, k].copy())
    warn_of_novelty(photographs, novel)
    poses = conventions.to_file(rays @ poses, model.convention)
    return Predictions(photographs, poses, radius, novel, tuple(found[k] for k in sorted(found)))
