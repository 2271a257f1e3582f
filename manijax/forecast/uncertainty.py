"""The density of each future rotation around the point forecast, and how it is learned."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float

from manijax import nn, train
from manijax._core.arrays import matmul, norm
from manijax.density.summaries import credibility
from manijax.forecast.twists import Twists, in_chunks
from manijax.geometry import SO3, so3

Rotations = Float[Array, "windows horizon 3 3"]
# Windows: their past twists, and the predicted and the true rotations that follow.
Outcomes = tuple[Twists, np.ndarray, np.ndarray]
_WIDENINGS = np.geomspace(0.5, 4, 17)
_PARTS = 6


@jax.jit
def features(
    past: Float[Array, "windows steps 6"], predicted: Rotations, scales: Float[Array, "3 2"]
) -> Float[Array, "windows horizon n"]:
    """Logs of how fast and how rough the motion is, how far the forecast turns, and how far ahead.

    ``scales`` are the forecaster's. Floors at a twentieth of them keep a body at rest in range.
    """
    step, change = past / jnp.repeat(scales[0], 3), jnp.diff(past, axis=1, prepend=past[:, :1])
    change /= jnp.repeat(scales[1], 3)
    parts = []
    for motion in (step, change, jnp.diff(change, axis=1, prepend=change[:, :1])):
        sizes = jnp.concatenate([jnp.abs(motion[..., 3:]), norm(motion[..., :3])[..., None]], -1)
        parts += [sizes.mean(1), sizes[:, -3:].mean(1)]
    window = jnp.log(jnp.concatenate(parts, -1) + 0.05)[:, None]
    count = jnp.arange(1, predicted.shape[1] + 1, dtype=past.dtype)[:, None]
    turn = jnp.log(jnp.abs(so3.log(predicted)) / (count * scales[0, 1]) + 0.05)
    columns = window, turn, jnp.log(count), jnp.square(jnp.log(count))
    return jnp.concatenate(
        [jnp.broadcast_to(c, (*turn.shape[:2], c.shape[-1])) for c in columns], -1
    )


def _amplified(outcomes: Outcomes, seed: int) -> Outcomes:
    """Each window with its turns and its errors scaled by one random gain."""
    past, predicted, true = outcomes
    gain = np.random.default_rng(seed).lognormal(0, 0.5, (len(past), 1, 1)).astype(np.float32)
    turn, error = (
        in_chunks(so3.exp, gain * in_chunks(so3.log, r)) for r in (predicted, predicted.mT @ true)
    )
    return np.concatenate([past[..., :3], gain * past[..., 3:]], -1), turn, turn @ error


def _widening(inside: Bool[np.ndarray, "windows horizon widenings"]) -> Float[Array, " horizon"]:
    """One deviation above what consecutive parts of the windows need to reach 90%.

    Recordings differ, so the factor that suits them all together is too small for half of them.
    """
    parts = np.array_split(inside, np.clip(len(inside) // 50, 1, _PARTS))
    shares = np.maximum.accumulate([part.mean(0) for part in parts], -1)
    needs = np.apply_along_axis(lambda share: np.interp(0.9, share, np.log(_WIDENINGS)), -1, shares)
    return jnp.exp(np.maximum(needs.mean(0) + needs.std(0), 0))


def _rows(outcomes: Outcomes, scales: Array, most: int) -> tuple[np.ndarray, ...]:
    """One for each step of each of ``most`` windows, evenly spread, or of all."""
    count = len(outcomes[0])
    chosen = np.linspace(0, count - 1, min(most, count)).astype(int)
    past, predicted, true = (a[chosen] for a in outcomes)
    inputs = in_chunks(lambda *window: features(*window, scales), past, predicted)
    return tuple(a.reshape(-1, *a.shape[2:]) for a in (inputs, predicted, true))


@jax.jit
def _covered(
    model: nn.LocalDensity, inputs: Array, predicted: Array, true: Array
) -> Bool[Array, "rows widenings"]:
    """To widen a small region is to shrink the error, so one set of samples serves all factors."""
    identity = jnp.broadcast_to(jnp.eye(3), predicted.shape)
    errors = so3.log(matmul(predicted.mT, true)) / _WIDENINGS[:, None, None]
    return (credibility(model(inputs, identity), jax.random.key(0), so3.exp(errors), 19) <= 0.9).T


def learn(
    known: Outcomes, held: Outcomes, scales: Float[Array, "3 2"], steps: int, seed: int
) -> tuple[nn.LocalDensity, Float[Array, " horizon"], train.History]:
    """Train on the errors of known windows, which are too small.

    So each step is also given a widening, from held-out errors. The known windows are made calmer
    and wilder at random, so that the density's size follows motion beyond their range.
    """
    known, horizon = _amplified(known, seed), known[1].shape[1]
    data, valid = _rows(known, scales, len(known[0])), _rows(held, scales, 1024)
    size = np.median(np.abs(in_chunks(so3.log, data[1].mT @ data[2])), 0) + 1e-6
    model = nn.LocalDensity(SO3(), nn.Features.of(data[0]), size, rngs=nnx.Rngs(seed))
    epochs = min(steps, 10)
    config = train.Config(
        epochs=epochs,
        steps_per_epoch=steps // epochs,
        batch_size=256,
        learning_rate=1e-2,
        weight_decay=0.1,
        seed=seed,
    )
    model, history = train.fit(model, nn.LocalDensity.loss, data, valid, config)
    inside = in_chunks(functools.partial(_covered, model), *valid)
    return model, _widening(inside.reshape(-1, horizon, len(_WIDENINGS))), history
