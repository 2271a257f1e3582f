"""Whether a window is out of distribution: unlike those that a model learned from."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from manijax.forecast.compiled import over_rows
from manijax.forecast.error_model import motion_sizes
from manijax.forecast.relative_poses import block_norms, flat, root_mean_square
from manijax.forecast.ridge import WorldAxes
from manijax.forecast.windows import Window


def _sizes(window: Window) -> Float[Array, "windows sizes"]:
    motion = flat(block_norms(motion_sizes(window).mT)[:, ::2])
    changes = window.signals[:, :-1] - window.signals[:, 1:]
    by_column = [root_mean_square(one) for one in (window.velocity, window.signals, changes)]
    return jnp.hstack([motion, *by_column])


def _features(
    floor: Float[Any, " sizes"], axes: WorldAxes, window: Window
) -> Float[Array, "windows features"]:
    return jnp.hstack([jnp.log1p(_sizes(window) / floor), flat(window.orientation * axes[:, None])])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class NoveltyDetector:
    """An ellipsoid around training windows' speeds by axis, roughness, signals and orientation."""

    floor: Float[Any, " sizes"]
    axes: WorldAxes
    mean: Float[Any, " features"]
    whiten: Float[Any, "features features"]

    @staticmethod
    def fit(window: Window, axes: WorldAxes) -> "NoveltyDetector":
        """It holds all but one in a thousand of these windows."""
        floor = 0.1 * over_rows(_sizes, window).mean(0) + 1e-7
        features = over_rows(_features, window, given=(floor, axes)).astype(float)
        mean = features.mean(0)
        centred = features - mean
        # A difference of a tenth, in a size or a direction, is never much.
        covariance = centred.T @ centred / len(centred) + 0.1**2 * np.eye(len(mean))
        whiten = np.linalg.inv(np.linalg.cholesky(covariance)).T
        edge = max(np.quantile(np.linalg.norm(centred @ whiten, axis=-1), 0.999), 4)
        arrays = floor, axes, mean, whiten / edge
        return NoveltyDetector(*(array.astype(np.float32) for array in arrays))

    def __call__(self, window: Window) -> Bool[Array, " windows"]:
        white = (_features(self.floor, self.axes, window) - self.mean) @ self.whiten
        return jnp.square(white).sum(-1) > 1
