"""A causal transformer that is fed its own predictions."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from manijax._core.arrays import at_least, expect
from manijax._core.sharding import broadcast, spec_of, vary_alike, with_auto_axes
from manijax.geometry import Projector
from manijax.nn import timeline, token_features
from manijax.nn.cache import Cache, Recent, Turn
from manijax.nn.constraints import Exponential
from manijax.nn.transformer import Sequences, TokenTimes, Transformer


def rollout(
    model: Transformer, x: Sequences, steps: int, features: Any = None, *, times: TokenTimes = None
) -> Sequences:
    """The ``steps`` points that follow ``x``, which has shape ``(*batch, tokens, *point)``.

    Each is the model's output at the point before it. So the model must be causal, and trained to
    give the next point at each token. ``features`` and ``times`` cover the whole path of
    ``tokens + steps``, though those of its last token are not read, and may be left out.
    So a token does not know when the next is: where times are uneven, give it that as a feature.
    """
    if not isinstance(model, Transformer) or not model.causal:
        raise ValueError("rollout needs a Transformer with causal=True")
    shape = model._frame.shape
    if model._stages[-1].shape != shape:
        raise ValueError("rollout needs a model whose outputs have the shape of its inputs")
    at_least(1, steps=steps)
    x = jnp.asarray(x)
    expect(("tokens", *shape), x=x)
    *batch, tokens = x.shape[: x.ndim - len(shape)]
    read = tokens + steps - 1

    def leading(given: tuple[int, ...]) -> tuple[int, ...]:
        return (*batch, read if given[-1:] == (read,) else read + 1)

    covered = leading(token_features.leading_of(model.features, features))
    extra = token_features.as_numbers(model.features, features, covered)
    times = model._times(times, None, leading(() if times is None else np.shape(times)))
    x, extra = broadcast(x, extra[..., :read, :], ndim=(1 + len(shape), 2))
    times = None if times is None else times[..., :read]
    return with_auto_axes(_rolled, model, x, extra, times, spec=spec_of(x)[: len(batch)])


@jax.jit
def _rolled(model: Transformer, x: Sequences, extra: Array, times: Array | None) -> Sequences:
    frame = model._frame
    *batch, read, size = extra.shape
    grid = (math.prod(batch), read)
    dtype = jnp.result_type(x, float)
    working = jnp.promote_types(dtype, jnp.float32)
    tokens = x.shape[len(batch)]
    given = x.reshape(grid[0], tokens, *frame.shape).astype(working)
    extra = extra.reshape(*grid, size).astype(working)
    line = model._timeline(None, timeline.on_grid(times), read, working)
    times = jnp.broadcast_to(line.times, grid)
    bias = model.sequence.bias if model.relative else None
    # An exponential step keeps its input's rounding, which would add up.
    drifts = isinstance(model._stages[0], Exponential) and isinstance(frame.space, Projector)

    def step(carry: tuple[Array, Recent, Cache], token: tuple[Array, ...]) -> tuple[Any, Array]:
        predicted, recent, cache = carry
        index, time, own = token
        point = jnp.where(index < tokens, given[:, jnp.minimum(index, tokens - 1)], predicted)
        recent = recent.then(point, time)
        lifted, code = model._inputs(*recent.within(line), None, index)
        turn = Turn(list(model.blocks), bias, cache, time, line)
        found = model._run(point[:, None], lifted[:, -1:], own[:, None], code[:, -1:], turn.attend)
        predicted = found.points[:, 0].astype(working)
        predicted = frame.space.project(predicted) if drifts else predicted
        return (predicted, recent, turn.cache), predicted

    recent = Recent.empty(grid[0], frame.blank(working))
    start = given[:, 0], recent, Cache.empty(list(model.blocks), times, model.window)
    start = jax.tree.map(lambda state: vary_alike(state, given)[0], start)
    _, path = lax.scan(step, start, (jnp.arange(read), times.T, extra.swapaxes(0, 1)))
    # As in a call, what is not finite spoils all that follows, even beyond the window.
    sound = timeline.is_finite(given).all(1, keepdims=True)
    sound &= jnp.cumsum(~timeline.is_finite(extra, times), 1) == 0
    path = timeline.kept(sound, path.swapaxes(0, 1), jnp.nan)[:, tokens - 1 :]
    return path.reshape(*batch, *path.shape[1:]).astype(dtype)
