"""The forecaster: a linear path proposes each future step, and a transformer corrects it."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from flax import nnx
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from manijax._core.arrays import expect
from manijax.density import Placed
from manijax.forecast.twists import chain
from manijax.forecast.uncertainty import features
from manijax.geometry import SE3, Power, se3
from manijax.nn import Exponential, LocalDensity, Transformer

# A token carries as many future steps as it takes to cover the horizon with this many.
_TOKENS = 3


class Forecaster(nnx.Module):
    """Future poses from past motion. Build one with `fit`.

    Attributes:
        rate: poses a second.
        history, horizon: how many poses go in, and how many come out.
        baseline: the linear model that `evaluate` compares with.
        path: this model's own linear map, from past twists to future twists.
        scales: the usual translation and rotation of a step, of its change from the step before,
            and of the linear path's error.
        density: of each future rotation, around the forecast.
        widening: what held-out errors call for at each step, as a factor on that density's size.
        baseline_spread: the Student-t around the baseline, at the full horizon.
    """

    def __init__(
        self,
        rate: float,
        baseline: Float[ArrayLike, "history-1 6 horizon 6"],
        path: Float[ArrayLike, "history-1 6 horizon 6"],
        scales: Float[ArrayLike, "3 2"],
        *,
        density: LocalDensity | None = None,
        widening: Float[ArrayLike, " horizon"] | None = None,
        baseline_spread: Float[ArrayLike, " 10"] | None = None,
        width: int = 96,
        depth: int = 2,
        dropout: float = 0.1,
        rngs: nnx.Rngs,
    ) -> None:
        self.rate, self.width, self.depth, self.dropout = rate, width, depth, dropout
        self.baseline, self.path = jnp.asarray(baseline), jnp.asarray(path)
        self.scales = jnp.asarray(scales, jnp.float32)
        self.density: Any = nnx.data(density)
        self.widening: Any = nnx.data(widening)
        self.baseline_spread: Any = nnx.data(baseline_spread)
        self.history, self.horizon = self.path.shape[0] + 1, self.path.shape[2]
        self.steps_per_token = -(-self.horizon // _TOKENS)
        self.transformer = Transformer(
            Exponential(Power(SE3(), self.steps_per_token), dt=float(self.scales[2, 1])),
            width=width,
            depth=depth,
            dropout=dropout,
            features=6 * (2 * self.history - 3) + 2,
            every_block=False,
            rngs=rngs,
        )

    def __call__(
        self,
        past: Float[Array, "batch history-1 6"],
        copy: Float[Array, "batch 2"] | None = None,
        *,
        key: PRNGKeyArray | None = None,
    ) -> Float[Array, "batch horizon 4 4"]:
        """Poses relative to the last one, from the body-frame twists of the past steps.

        In training, ``copy`` tells how a window was sped up and mirrored, so that a symmetry
        that the data lacks does no harm.
        """
        expect((self.history - 1, 6), past=past)
        batch, tokens = past.shape[0], -(-self.horizon // self.steps_per_token)
        step, change, _ = jnp.repeat(self.scales, 3, -1)
        parts = past / step, jnp.diff(past, axis=1) / change
        inputs = jnp.concatenate([jnp.arcsinh(part).reshape(batch, -1) for part in parts], -1)
        inputs = jnp.concatenate(
            [inputs, jnp.zeros((batch, 2), past.dtype) if copy is None else copy], -1
        )
        inputs = jnp.broadcast_to(inputs[:, None], (batch, tokens, inputs.shape[-1]))

        # In this unit of length, corrections of position and of rotation have the same size.
        unit = self.scales[2, 0] / self.scales[2, 1]
        twists = jnp.tensordot(past, self.path, 2, precision=lax.Precision.HIGHEST)
        twists = twists.at[..., :3].divide(unit)
        twists = jnp.pad(twists, ((0, 0), (0, -self.horizon % self.steps_per_token), (0, 0)))
        steps = se3.exp(twists.reshape(batch, tokens, self.steps_per_token, 6))
        steps = self.transformer(steps, inputs, key=key).reshape(batch, -1, 4, 4)
        return chain(steps[:, : self.horizon]).at[..., :3, 3].multiply(unit)

    def distribution(
        self,
        past: Float[ArrayLike, "batch history-1 6"],
        predicted: Float[Array, "batch horizon 4 4"],
        step: int | slice = slice(None),
    ) -> Placed:
        """The rotations' densities around this model's ``predicted``, at each step or at one."""
        rotations = predicted[..., :3, :3]
        around = self.density(features(past, rotations, self.scales)[:, step], rotations[:, step])
        return replace(around, scale=around.scale * self.widening[step, None])
