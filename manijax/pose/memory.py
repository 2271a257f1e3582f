"""The simple methods, which compare an image with those whose poses are known."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from jaxtyping import Float, Int, UInt8
from scipy.spatial.transform import Rotation

from manijax.pose.symmetries import ObjectSymmetry

NEIGHBOURS = 16
# What the regression adds to its kernel's diagonal, which is 1.
_RIDGE = 0.01
Parts = Sequence[Float[np.ndarray, "n _"]]


class Neighbours(NamedTuple):
    """The most alike first. A distance is 1 less the correlation."""

    poses: Float[np.ndarray, "n k 3 3"]
    distances: Float[np.ndarray, "n k"]


class Recalled(NamedTuple):
    """``novelty`` is the regression's deviation: near 0 for a known image, and 1 at most."""

    regression: Float[np.ndarray, "n 3 3"]
    novelty: Float[np.ndarray, " n"]
    by_pixels: Neighbours
    by_features: Neighbours


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def standardised(images: UInt8[np.ndarray, "n size size 3"]) -> Float[np.ndarray, "n pixels"]:
    rows = np.asarray(images, np.float32).reshape(len(images), -1)
    return _unit(rows - rows.mean(1, keepdims=True))


def _richness(images: UInt8[np.ndarray, "n size size 3"]) -> Float[np.ndarray, "n 2"]:
    """How colourful and how sharp each image is, for its contrast."""
    x = images.astype(np.int16)
    colour = np.abs(x[..., :2] - x[..., 1:]).mean((1, 2, 3))
    bends = sum(np.abs(np.diff(x[..., 1], 2, axis)).mean((1, 2)) for axis in (1, 2))
    return np.stack([colour, bends], 1) / (x[..., 1].std((1, 2))[:, None] + 1)


def _vectors(parts: Parts, centres: Sequence[Any]) -> Float[np.ndarray, "n features"]:
    """Unit vectors, whose product is the mean of the correlations at each depth."""
    units = [_unit(np.asarray(part) - np.asarray(centre)) for part, centre in zip(parts, centres)]
    return np.concatenate(units, 1) / np.float32(len(units) ** 0.5)


@dataclass(frozen=True, eq=False)
class Memory:
    """One object's known images. Rolled copies of them follow, for the regression alone.

    The regression is a Gaussian process (kernel ridge) on the features at all depths. It gives
    each known pose a weight, and answers with their weighted mean.

    Attributes:
        images: small copies of the unrolled images.
        centres: the mean features at each depth.
        inverse: of the kernel matrix.
    """

    images: UInt8[np.ndarray, "n side side 3"]
    poses: Float[np.ndarray, "rows 3 3"]
    features: Float[np.ndarray, "rows features"]
    centres: tuple[Float[np.ndarray, " _"], ...]
    inverse: Float[np.ndarray, "rows rows"]

    @staticmethod
    def of(images: np.ndarray, poses: np.ndarray, parts: Parts) -> "Memory":
        centres = tuple(part.mean(0) for part in parts)
        features = _vectors(parts, centres).astype(np.float16)
        rounded = features.astype(np.float32)
        kernel = np.exp(rounded @ rounded.T - 1, dtype=float) + _RIDGE * np.eye(len(features))
        inverse = scipy.linalg.inv(kernel, overwrite_a=True, assume_a="pos").astype(np.float32)
        return Memory(images, poses.astype(np.float32), features, centres, inverse)

    @functools.cached_property
    def _ready(self) -> tuple[np.ndarray, ...]:
        arrays = standardised(self.images), self.features, self.inverse, self.poses
        arrays += (_richness(np.asarray(self.images)).min(0),)  # type: ignore[assignment]
        return tuple(np.asarray(array).astype(np.float32, copy=False) for array in arrays)

    def _nearest(self, likeness: np.ndarray, allowed: np.ndarray) -> Neighbours:
        distances = np.where(allowed, np.maximum(1 - likeness, 0), 2)
        order = np.argsort(distances, 1, kind="stable")
        order = order[:, np.minimum(np.arange(NEIGHBOURS), order.shape[1] - 1)]
        return Neighbours(self._ready[3][order], np.take_along_axis(distances, order, 1))

    def _mean(self, weights: np.ndarray, near: np.ndarray, symmetry: ObjectSymmetry) -> np.ndarray:
        """The poses' weighted mean, each as its copy that is closest to ``near``."""
        turns, axis = np.asarray(symmetry.turns), np.asarray(symmetry.axis)
        turns = Rotation.from_quat(turns[turns.any(1)]).as_matrix()
        turns = turns @ np.outer(axis, axis) if axis.any() else turns
        poses, total = self._ready[3].reshape(-1, 9), 1e-3 * near.astype(float)
        for k, (row, pose) in enumerate(zip(weights, near)):
            copy = ((pose @ turns.mT).reshape(-1, 9) @ poses.T).argmax(0)
            shares = (copy == np.arange(len(turns))[:, None]) * row
            total[k] += ((shares @ poses).reshape(-1, 3, 3) @ turns).sum(0)
        u, _, v = np.linalg.svd(total)
        u[:, :, 2] *= np.linalg.det(u @ v)[:, None]
        return u @ v

    def recall(
        self,
        images: UInt8[np.ndarray, "n side side 3"],
        parts: Parts,
        symmetry: ObjectSymmetry,
        forget: Sequence[Int[np.ndarray, " _"]] | None = None,
    ) -> Recalled:
        """``forget`` has for each image the known images to do without, as if never seen."""
        (pixels, features, inverse, poses, poorest), n = self._ready, len(self.images)
        vectors, last = _vectors(parts, self.centres), slice(-parts[-1].shape[1], None)
        kernel = np.exp(vectors @ features.T - 1)
        weights, allowed = kernel @ inverse, np.ones(kernel.shape, bool)
        for rows in {tuple(one) for one in forget or () if len(one)}:
            these = np.array([tuple(one) == rows for one in forget or ()])
            gone = np.flatnonzero(np.isin(np.arange(len(features)) % n, rows))
            pull = np.linalg.solve(inverse[np.ix_(gone, gone)], weights[these][:, gone].T)
            weights[these] -= pull.T @ inverse[gone]
            allowed[np.ix_(these, gone)] = False
        near = poses[np.where(allowed, kernel, 0).argmax(1)]
        # A blank, grey or blurred picture may lie amid the known ones, and yet show far less.
        shown = (_richness(images) >= 0.5 * poorest).all(1)
        return Recalled(
            self._mean(weights * allowed, near, symmetry),
            np.sqrt(np.clip(1 - shown * np.sum(weights * kernel, 1), 1e-4, 1)),
            self._nearest(standardised(images) @ pixels.T, allowed[:, :n]),
            self._nearest(len(parts) * vectors[:, last] @ features[:n, last].T, allowed[:, :n]),
        )
