"""Constant velocity: the body goes on along the screw that it has just moved along."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from manijax.data.windows import Moves, Window
from manijax.forecast.arrays import lengths
from manijax.forecast.examples import Examples


def _swept(turn: Float[Any, "*batch 3"], v: Float[Any, "*batch 3"], undo: bool = False) -> Any:
    """The mean of ``v`` as it turns through ``turn``; or the ``v`` that has this mean.

    As `se3.exp` and `se3.log` do to a translation, but in NumPy too, and past a half turn.
    """
    xp = turn.__array_namespace__()
    angle = xp.sqrt((turn * turn).sum(-1, keepdims=True) + 1e-30)
    axis = turn / angle
    along = axis * (axis * v).sum(-1, keepdims=True)
    half = -angle / 2 if undo else angle / 2
    gain = half / xp.sin(half) if undo else xp.sin(half) / half
    return along + gain * (xp.cos(half) * (v - along) + xp.sin(half) * xp.cross(axis, v))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Steady:
    """``seconds`` has the length of each interval that the velocity is taken over, then zeros."""

    seconds: Float[Any, " intervals"]
    knots: Float[Any, " knots"]

    def __call__(self, window: Window) -> Moves:
        xp = window.velocity.__array_namespace__()
        moved = (self.seconds[:, None] * window.velocity).sum(1, keepdims=True)
        times = self.knots[:, None] / self.seconds.sum()
        shift, turn = _swept(-moved[..., 3:], moved[..., :3], undo=True), moved[..., 3:]
        return xp.concat([_swept(times * turn, times * shift), times * turn], axis=-1)


def fit(lags: Float[np.ndarray, " lags"], knots: np.ndarray, held: Examples) -> Steady:
    """Over as many intervals as validate best, since one is too few for a noisy sensor."""
    seconds = np.tril(np.diff(lags))[: max(np.searchsorted(lags, knots[-1] / 4), 1)]
    options = [Steady(row.astype(np.float32), knots.astype(np.float32)) for row in seconds]
    errors = np.array([lengths(o(held.window) - held.moves)[:, -1].mean(0) for o in options])
    return options[np.log(errors + 1e-9).sum(1).argmin()]
