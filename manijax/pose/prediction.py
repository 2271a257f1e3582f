"""A pose and its radius for each photograph, and tables of them."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial.transform import Rotation

from manijax._core.arrays import at_least
from manijax.data import Photographs
from manijax.data.table import log
from manijax.data.writing import write_csv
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
        modes: the distinct poses that an image allows, heaviest first, with their ``weights``.
    """

    photographs: Photographs
    poses: Float[np.ndarray, "n 3 3"]
    radius_deg: Float[np.ndarray, " n"]
    unfamiliar: Bool[np.ndarray, " n"]
    modes: Float[np.ndarray, "n k 3 3"]
    weights: Float[np.ndarray, "n k"]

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
        if not self.weights.size:
            raise ValueError("there are no modes to write: ask `predict` for some with modes=")
        rows, ranks = np.nonzero(
            (self.weights >= _SLIGHT) | (np.arange(self.weights.shape[1]) == 0)
        )
        weights = self.weights[rows, ranks].round(4)
        self._write(path, rows, self.modes[rows, ranks], mode=ranks + 1, weight=weights)


def unfamiliar(model: Estimator, chunk: Chunk) -> Bool[np.ndarray, " chunk"]:
    return chunk.guesses.novelty > np.asarray(model.calibration.familiar)[chunk.objects]


def warn_of_novelty(photographs: Photographs, novel: np.ndarray) -> None:
    # By chance alone, about one image in a hundred is.
    if novel.mean() > 0.05:
        log.warning(
            "%d of %d image(s), such as %s, are less like the training images than any held-out "
            "one was: their radii are widened, but nothing has checked them",
            *(novel.sum(), len(novel), photographs.names[novel.argmax()]),
        )


def predict(model: Estimator, photographs: Photographs, *, modes: int = 0) -> Predictions:
    """Each image's pose and 90% radius, and up to ``modes`` distinct poses that it allows."""
    at_least(0, modes=modes)
    n, rays = len(photographs), photographs.rays
    poses, radius, novel = np.empty((n, 1 + modes, 3, 3)), np.empty(n), np.empty(n, bool)
    weights = np.empty((n, modes))
    for chunk in model._chunks(photographs):
        rows, real = chunk.rows, slice(len(chunk.rows))
        peaks, best, angles = model.calibration.answer(chunk.guesses, chunk.objects, 0)
        poses[rows, 0], novel[rows] = np.asarray(best)[real], unfamiliar(model, chunk)[real]
        radius[rows] = np.quantile(np.asarray(angles)[real], 0.9, 1)
        if modes:
            each = jax.device_get(peaks.modes(modes))
            poses[rows, 1:], weights[rows] = (a.swapaxes(0, 1)[real] for a in each)
    warn_of_novelty(photographs, novel)
    poses = conventions.to_file(rays[:, None] @ poses, model.convention)
    return Predictions(photographs, poses[:, 0], radius, novel, poses[:, 1:], weights)
