"""A small network for each fold, which forecasts twice: afresh, and by correcting the ridge.

Afresh, it is free of the ridge's faults, which is best far ahead. As a correction, it keeps the
ridge's precision, which is best close by.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from scipy.special import expit

from manijax import train
from manijax.data.windows import Moves, Window
from manijax.forecast.arrays import (
    by_axis,
    flat,
    in_chunks,
    joined,
    lengths,
    root_mean_square,
    take,
)
from manijax.forecast.examples import Examples
from manijax.forecast.ridge import Ridge, World

_WIDTH, _DEPTH = 128, 3
# The windows that it learns from, and is checked on.
ROWS, _CHECKED = 65_536, 2048
# Half the range of the uniform noise on its standardised inputs, in training.
_NOISE = 0.4
Layers = tuple[tuple[Float[Any, "folds in out"], Float[Any, "folds 1 out"]], ...]
Heads = Float[Any, "windows folds 2 knots 6"]


class Copy(NamedTuple):
    """The training windows played at some speed, which is negative for backward."""

    examples: Examples
    ridge: Ridge
    speed: float


def mirrored(window: Window, signs: Float[Any, "*windows 3"]) -> tuple[Window, Any]:
    """The window with body axes negated, and the signs that its moves take.

    How a signal looks in a mirror is unknown, so signals stay as they are.
    """
    xp = window.velocity.__array_namespace__()
    both = xp.concat([signs, signs * signs.prod(-1, keepdims=True)], axis=-1)[..., None, :]
    return Window(window.velocity * both, window.signals, window.orientation * both[..., :3]), both


def _describe(window: Window, usual: Float[Any, " 2"]) -> tuple[list[Any], Any]:
    """The inputs, with velocities in units of the window's own speed; and that speed."""
    xp = window.velocity.__array_namespace__()
    speed = lengths(root_mean_square(window.velocity)) / usual
    velocity = window.velocity / by_axis(usual * (speed + 0.2))[:, None]
    change = velocity[:, :-1] - velocity[:, 1:]
    parts = [velocity, change, window.signals, xp.log(speed + 0.05), window.orientation]
    return parts, speed + 0.2


def _silu(x: Any) -> Any:
    return x * expit(x) if isinstance(x, np.ndarray) else jax.nn.silu(x)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Network:
    """An MLP with residual layers, whose weights are stacked by fold.

    Attributes:
        usual: the mean linear and angular speed.
        centre, gain: what standardises the inputs.
        unit: the usual size of what each head is to predict, by block.
    """

    layers: Layers
    usual: Float[Any, " 2"]
    centre: Float[Any, " inputs"]
    gain: Float[Any, " inputs"]
    unit: Float[Any, "2 knots 2"]
    world: World

    def _heads(
        self, window: Window, code: Any, world: Any, key: PRNGKeyArray | None
    ) -> tuple[Heads, Array]:
        """In units of the second result. ``code`` and ``world`` have a row for each window.

        ``code`` tells how a copy was made, so that a symmetry that the data lacks does no harm.
        """
        xp, (parts, speed) = window.velocity.__array_namespace__(), _describe(window, self.usual)
        x = xp.asinh((xp.concat([*map(flat, parts)], axis=-1) - self.centre) * self.gain)
        if key is not None:
            x += jax.random.uniform(key, x.shape, x.dtype, -_NOISE, _NOISE)
        x = xp.concat([x[:, :-9], x[:, -9:] * world.repeat(3, -1), world, code], axis=-1)
        (first, bias), *middle, last = self.layers
        hidden = _silu(xp.broadcast_to(x, (len(first), *x.shape)) @ first + bias)
        for kernel, bias in middle:
            hidden += _silu(hidden @ kernel + bias)
        heads = (hidden @ last[0] + last[1]).reshape(len(first), len(x), 2, -1, 6)
        return heads.swapaxes(0, 1), speed[:, None, None, None] * self.unit

    def each(self, window: Window) -> Heads:
        """Each fold's forecast, and its correction to the same fold's ridge."""
        plain = window.velocity.__array_namespace__().zeros_like(window.velocity[:, 0, :3])
        with jax.default_matmul_precision("highest"):
            heads, unit = self._heads(window, plain, plain + self.world, None)
        return heads * by_axis(unit)

    def held_out(self, held: Examples) -> Float[np.ndarray, "windows 2 knots 6"]:
        each, rows = jax.jit(Network.each), np.arange(len(held.folds))
        return in_chunks(lambda chunk: each(self, take(held.window, chunk)), rows)[held.folds]


class _Batch(NamedTuple):
    window: Window
    moves: Moves
    misses: Float[Any, "windows folds knots 6"]
    folds: Bool[Any, "windows folds"]
    code: Float[Any, "windows 2"]


def _batch(copy: Copy) -> _Batch:
    window, moves, folds = copy.examples
    code = np.tile(np.array([3 * np.log(abs(copy.speed)), copy.speed < 0], "f"), (len(moves), 1))
    return _Batch(window, moves, moves[:, None] - copy.ridge.each(window), folds, code)


def _untrained(plain: _Batch, seed: int) -> Network:
    usual = lengths(root_mean_square(plain.window.velocity)).mean(0) + 1e-12
    parts = _describe(plain.window, usual)[0]
    variances = [part.var(0, float) for part in parts]
    # The three axes of a vector share a unit, so that a quiet axis stays quiet.
    for k in (0, 1, 4):
        variances[k] = variances[k].reshape(-1, 3).mean(1).repeat(3)
    centre = np.concatenate([part.mean(0, float).ravel() for part in parts])
    deviation = np.sqrt(np.concatenate([variance.ravel() for variance in variances]))
    # What hardly varies is rounding, or a constant.
    varies = deviation > 1e-4 * np.abs(centre) + 1e-20
    gain = np.divide(1, deviation, out=np.zeros_like(deviation), where=varies)
    unit = np.stack([lengths(plain.moves).mean(0), lengths(plain.misses).mean((0, 1))])

    random, folds = np.random.default_rng(seed), plain.folds.shape[1]
    sizes = [len(gain) + 6, *[_WIDTH] * _DEPTH]
    kernels = [random.normal(0, a**-0.5, (folds, a, b)) for a, b in zip(sizes, sizes[1:])]
    kernels.append(np.zeros((folds, _WIDTH, 3 * unit.size)))
    layers = tuple((kernel, np.zeros_like(kernel[:, :1])) for kernel in kernels)
    network = Network(layers, usual, centre, gain, unit, np.zeros(3))
    return jax.tree.map(lambda array: array.astype(np.float32), network)


def _resized(batch: _Batch, rows: int) -> _Batch:
    """Repeated to fill ``rows``, a power of two, so that other files reuse the compiled code."""
    count = len(batch.moves)
    once = np.resize(np.arange(count), 1 << (count - 1).bit_length())
    return take(batch, np.resize(once, rows))


def fit(
    copies: Sequence[Copy],
    held: Examples,
    mirror: Float[np.ndarray, " 3"],
    worlds: Sequence[World],
    config: train.Config,
    checkpoint: str | PathLike[str] | None,
    identity: Any,
) -> tuple[Network, train.History]:
    """Train all folds' networks together. The first copy is the plain one.

    Half of each batch is mirrored by the signs ``mirror``, and its windows take turns in reading
    each of the ``worlds``.
    """

    def errors(network: Network, batch: _Batch, key: PRNGKeyArray | None) -> tuple[Heads, Array]:
        places = np.arange(len(batch.moves))
        flipped = (places[:, None] % 2 * (key is not None)).astype(np.float32)
        window, signs = mirrored(batch.window, jnp.where(flipped, mirror, 1))
        code, world = jnp.hstack([batch.code, flipped]), np.array(worlds)[places // 2 % len(worlds)]
        heads, unit = network._heads(window, code, world, key)
        wanted = jnp.stack(jnp.broadcast_arrays(batch.moves[:, None], batch.misses), 2)
        return heads - wanted * signs[:, None, None] / by_axis(unit + 1e-20), unit

    def loss(network: Network, batch: _Batch, key: PRNGKeyArray) -> Array:
        miss = errors(network, batch, key)[0]
        sizes = jnp.sqrt(jnp.square(miss).reshape(*miss.shape[:-1], 2, 3).sum(-1) + 1e-6)
        # The farthest forecasts count most.
        emphasis = np.linspace(1, 0.2, batch.moves.shape[1], dtype=np.float32)[::-1, None] ** 2
        return (sizes * emphasis).mean((2, 3, 4)).mean(where=batch.folds)

    def valid_loss(network: Network, batch: _Batch, key: None) -> Array:
        """At the horizon, the best of each head alone and half blended with the ridge."""
        miss, unit = errors(network, batch, key)
        miss = (miss * by_axis(unit))[:, :, :, -1]
        sizes = lengths(jnp.concatenate([miss, (miss - batch.misses[:, :, None, -1]) / 2], 2))
        means = sizes.mean((0, 1), where=batch.folds[..., None, None])
        return jnp.mean(means.min(0) / (network.unit[1, -1] + 1e-20))

    batches = [_batch(copy) for copy in copies]
    # Shuffled, so that each batch of them is a fair sample.
    checks = take(held, np.random.default_rng(0).permutation(len(held.moves))[:_CHECKED])
    data = _resized(joined(batches), ROWS)
    valid = _resized(_batch(Copy(checks, copies[0].ridge, 1)), _CHECKED)
    network, history = train.fit(
        _untrained(batches[0], config.seed),
        loss,
        data,
        valid,
        config,
        valid_loss=valid_loss,
        trainable=lambda path, _: "layers" in path,
        # In a folder of its own, since the forecaster of manijax 0.1 had another network.
        checkpoint=None if checkpoint is None else f"{os.fspath(checkpoint)}/blend",
        identity=identity,
    )
    return jax.device_get(network), history
