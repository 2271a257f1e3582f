"""Constant velocity: the body goes on along the screw that it has just moved along."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from manijax.forecast.compiled import over_rows
from manijax.forecast.relative_poses import RelativePoses, block_norms
from manijax.forecast.splitting import Examples
from manijax.forecast.windows import Window
from manijax.geometry import so3


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ConstantVelocity:
    """``seconds`` has the length of each interval that the velocity is taken over, then zeros."""

    seconds: Float[Any, " intervals"]
    knots: Float[Any, " knots"]

    def __call__(self, window: Window) -> RelativePoses:
        moved = (self.seconds[:, None] * window.velocity).sum(1, keepdims=True)
        # The steps of `se3.log` and `se3.exp`, whose matrices would lose a turn past the half.
        turn = moved[..., 3:]
        advance = so3.apply(so3.right_jacobian_inverse(turn), moved[..., :3])
        repeats = self.knots[:, None] / self.seconds.sum()
        position = so3.apply(so3.left_jacobian(repeats * turn), repeats * advance)
        return jnp.concatenate([position, repeats * turn], -1)


def fit(
    lags: Float[np.ndarray, " lags"], knots: Float[np.ndarray, " knots"], valid: Examples
) -> tuple[ConstantVelocity, RelativePoses]:
    """Over as many intervals as validate best, since one is too few for a noisy sensor.

    It returns its forecasts of ``valid`` too.
    """
    most = max(np.searchsorted(lags, knots[-1] / 4), 1)
    options = []
    for seconds in np.tril(np.diff(lags))[:most]:
        method = ConstantVelocity(seconds.astype(np.float32), knots.astype(np.float32))
        options.append(
            (method, over_rows(ConstantVelocity.__call__, valid.window, given=(method,)))
        )
    errors = [block_norms(forecast - valid.targets)[:, -1].mean(0) for _, forecast in options]
    return options[np.log(np.array(errors) + 1e-9).sum(1).argmin()]
