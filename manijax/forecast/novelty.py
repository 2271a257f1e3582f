"""Whether a window is unlike those that a model learned from."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float

from manijax.data.windows import Window
from manijax.forecast.arrays import flat, lengths, root_mean_square
from manijax.forecast.ridge import World
from manijax.forecast.spread import motion_sizes


def _sizes(window: Window) -> Float[Any, "windows n"]:
    xp = window.velocity.__array_namespace__()
    motion = flat(lengths(motion_sizes(window).mT)[:, ::2])
    changes = window.signals[:, :-1] - window.signals[:, 1:]
    by_column = map(root_mean_square, (window.velocity, window.signals, changes))
    return xp.concat([motion, *by_column], axis=-1)


def _traits(window: Window, floor: Float[Any, " n"], world: World) -> Float[Any, "windows traits"]:
    xp = window.velocity.__array_namespace__()
    axes = flat(window.orientation * world[:, None])
    return xp.concat([xp.log1p(_sizes(window) / floor), axes], axis=-1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Familiar:
    """An ellipsoid around training windows' speeds by axis, roughness, signals and orientation."""

    floor: Float[Any, " n"]
    world: World
    centre: Float[Any, " traits"]
    whiten: Float[Any, "traits traits"]

    def excludes(self, window: Window) -> Bool[Any, " windows"]:
        white = (_traits(window, self.floor, self.world) - self.centre) @ self.whiten
        return (white * white).sum(-1) > 1


def fit(window: Window, world: World) -> Familiar:
    """It holds all but one in a thousand of these windows."""
    floor = 0.1 * _sizes(window).mean(0) + 1e-7
    traits = _traits(window, floor, world).astype(float)
    centred = traits - traits.mean(0)
    # A difference of a tenth, in a size or a direction, is never much.
    covariance = centred.T @ centred / len(traits) + 0.1**2 * np.eye(traits.shape[1])
    whiten = np.linalg.inv(np.linalg.cholesky(covariance)).T
    edge = max(np.quantile(np.linalg.norm(centred @ whiten, axis=-1), 0.999), 4)
    return Familiar(*(a.astype(np.float32) for a in (floor, world, traits.mean(0), whiten / edge)))
