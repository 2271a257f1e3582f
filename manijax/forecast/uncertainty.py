"""The density of each future rotation around the point forecast, and how it is learned."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from manijax import nn, train
from manijax.forecast.twists import Twists, in_chunks
from manijax.geometry import SO3, so3
from manijax.geometry._arrays import norm

Rotations = Float[Array, "windows horizon 3 3"]
# Windows: their past twists, and the predicted and the true rotations that follow.
Outcomes = tuple[Twists, np.ndarray, np.ndarray]
_WIDENINGS = np.geomspace(0.7, 3, 12)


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


def _rows(outcomes: Outcomes, scales: Array) -> tuple[np.ndarray, ...]:
    """One for each step of each window."""
    past, predicted, true = outcomes
    inputs = in_chunks(lambda *window: features(*window, scales), past, predicted)
    return tuple(a.reshape(-1, *a.shape[2:]) for a in (inputs, predicted, true))


def learn(
    known: Outcomes, held: Outcomes, scales: Float[Array, "3 2"], steps: int, seed: int
) -> tuple[nn.LocalDensity, train.History]:
    """Train on the errors of known windows. They are too small, so held-out ones set the size."""
    data, valid = _rows(known, scales), _rows(held, scales)
    valid = tuple(a[np.random.default_rng(seed).permutation(len(a))[:16_384]] for a in valid)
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
    loss = jax.jit(nn.LocalDensity.loss)
    return min(map(model.widened, _WIDENINGS), key=lambda m: loss(m, valid).item()), history
