"""A pose and its radius for each photograph, and tables of them."""

import logging
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial.transform import Rotation

from manijax._core.arrays import at_least
from manijax._core.progress import reporting
from manijax._core.text import listed
from manijax.data import Photographs
from manijax.data.tabular import write_csv
from manijax.density import Modes
from manijax.pose import beliefs, conventions
from manijax.pose.model import Batch, Estimator

log = logging.getLogger("manijax")


@dataclass(frozen=True, eq=False)
class Predictions:
    """A row for each of ``photographs``. Rotations are in the convention of the training files.

    Attributes:
        radius_deg: around each pose, it holds the truth 9 times in 10, up to the symmetry.
        unfamiliar: whether an image is out of distribution: far less like the training images
            than the held-out ones were.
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
        rows = np.arange(len(self.poses))
        self._write(path, rows, self.poses, radius_90_deg=self.radius_deg.round(2))

    def write_modes(self, path: str | PathLike[str]) -> None:
        """A CSV file with a row for each mode of each image, and its ``mode`` and ``weight``."""
        if not self.modes:
            raise ValueError("there are no modes to write: ask `predict` for some with modes=")
        counts = [len(one.weights) for one in self.modes]
        points, weights = map(np.concatenate, zip(*self.modes))
        ranks = np.concatenate([1 + np.arange(count) for count in counts])
        rows = np.repeat(np.arange(len(counts)), counts)
        self._write(path, rows, points, mode=ranks, weight=weights.round(4))


def warn_of_novelty(photographs: Photographs, unfamiliar: np.ndarray) -> None:
    names = list(photographs.names[unfamiliar])
    if names:
        log.warning(
            "%d of %d image(s) are far less like the training images than the held-out ones were, "
            "so their radii are wide: %s",
            len(names),
            len(photographs),
            listed(names, 5),
        )


def predict(
    model: Estimator, photographs: Photographs, *, modes: int = 0, progress: bool = False
) -> Predictions:
    """Each image's pose and 90% radius, and up to ``modes`` distinct poses that it allows."""
    at_least(0, modes=modes)
    photographs = model._as_fitted(photographs)

    def of_batch(batch: Batch) -> tuple[Any, ...]:
        belief, poses, radius = model._answer(batch.raw, batch.number)
        found = beliefs.modes(belief, model.symmetries[batch.number], modes) if modes else ()
        by_image = [np.swapaxes(np.asarray(array), 0, 1) for array in found]
        return poses, radius, model._is_unfamiliar(batch), by_image

    with reporting(progress):
        poses, radius, unfamiliar, found = model._each(photographs, of_batch)
    warn_of_novelty(photographs, unfamiliar)
    rays = photographs.rays
    each = []
    for points, weights, ray in zip(*found, rays) if modes else ():
        count = max(np.sum(weights >= beliefs.LEAST_WEIGHT), 1)
        turned: Any = conventions.to_file(ray @ points[:count], model.convention)
        each.append(Modes(turned, weights[:count].copy()))
    poses = conventions.to_file(rays @ poses, model.convention)
    return Predictions(photographs, poses, radius.astype(float), unfamiliar, tuple(each))
