"""Training all folds' networks together, on the recordings at several speeds and in a mirror."""

import math
from collections.abc import Sequence
from os import PathLike
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from manijax import train
from manijax._core.batches import concatenate, take
from manijax.forecast import ridge, selection
from manijax.forecast.candidates import Candidate
from manijax.forecast.network import Heads, Network
from manijax.forecast.relative_poses import RelativePoses, block_norms
from manijax.forecast.splitting import Examples, Split
from manijax.forecast.windows import Window

# Negative speeds play backward.
_SPEEDS = (1, 0.55, 0.75, 1.35, 1.8, -1, -0.55, -0.75, -1.35, -1.8)
_TRAINING_ROWS = 65_536
_VALIDATION_ROWS = 2048


class _Batch(NamedTuple):
    """``playback`` has the log of each window's speed, and whether it is played backward."""

    window: Window
    targets: RelativePoses
    ridge_errors: Float[Any, "windows folds knots 6"]
    folds: Bool[Any, "windows folds"]
    playback: Float[Any, "windows 2"]

    @staticmethod
    def of(examples: Examples, linear: ridge.Ridge, speed: float = 1) -> "_Batch":
        window, targets, folds = examples
        playback = np.full((len(targets), 2), [3 * math.log(abs(speed)), speed < 0], np.float32)
        return _Batch(window, targets, targets[:, None] - linear(window), folds, playback)

    def repeated(self, rows: int) -> "_Batch":
        """To fill ``rows``, a power of two, so that other files reuse the compiled code."""
        count = len(self.targets)
        once = np.resize(np.arange(count), 1 << (count - 1).bit_length())
        return take(self, np.resize(once, rows))


def default_config(horizons: float, steps: int | None, seed: int) -> train.Config:
    """By default about 20 steps for each horizon's worth of data.

    Each count of steps is a program to compile, so it is one of four.
    """
    steps = steps or 500 * 2 ** int(np.clip(np.round(np.log2(20 * horizons / 500)), 0, 3))
    epochs = min(steps, 10)
    return train.Config(
        epochs=epochs,
        steps_per_epoch=steps // epochs,
        learning_rate=3e-3,
        weight_decay=0.3,
        seed=seed,
    )


def _augmented(split: Split, simple: Candidate) -> list[_Batch]:
    """The recordings at each speed, with the errors of a ridge that was fitted at that speed."""
    batches = []
    for speed in _SPEEDS:
        examples = split.training(simple.inputs, _TRAINING_ROWS // len(_SPEEDS), speed)
        if speed == 1:
            batches.append(_Batch.of(examples, simple.parts.ridge))
        elif examples.folds.any(0).all():
            linear, _ = ridge.fit(examples, simple.penalties, simple.axes, rounds=1)
            batches.append(_Batch.of(examples, linear, speed))
    return batches


def _identity(split: Split) -> tuple[Any, ...]:
    """What the user gave, and nothing that was fitted to it.

    An array is compared as a whole, so each holds one unit, or the largest would hide the others.
    """
    timing = split.timing
    motion = split.motion
    totals = motion.totals - motion.totals[motion.first]
    arrays = motion.steps(), motion.rotations, totals[:, :3], *totals[:, 6:].T, split.fold
    return timing.rate, timing.history, timing.horizon, arrays


def train_network(
    split: Split,
    simple: Candidate,
    axis_options: Sequence[ridge.WorldAxes],
    config: train.Config,
    checkpoint: str | PathLike[str] | None,
) -> tuple[Network, train.History]:
    """Half of each batch is mirrored, and its windows take turns in reading each of the axes."""
    mirror = selection.mirror(simple.train, simple.valid, simple.axes)

    def errors(network: Network, batch: _Batch, key: PRNGKeyArray | None) -> tuple[Heads, Array]:
        """In units of the second result."""
        places = np.arange(len(batch.targets))
        is_mirrored = (places % 2 == 1) & (key is not None)
        signs = np.where(is_mirrored[:, None, None], mirror, 1)
        augmentation = jnp.c_[batch.playback, is_mirrored.astype(np.float32)]
        axes = np.array(axis_options)[places // 2 % len(axis_options)]
        heads, unit = network.in_units(batch.window.mirrored(signs), augmentation, axes, key)
        wanted = jnp.stack(jnp.broadcast_arrays(batch.targets[:, None], batch.ridge_errors), 2)
        return heads - wanted * signs[:, None, None] / (unit + 1e-20), unit

    def loss(network: Network, batch: _Batch, key: PRNGKeyArray) -> Array:
        miss, _ = errors(network, batch, key)
        sizes = jnp.sqrt(jnp.square(miss).reshape(*miss.shape[:-1], 2, 3).sum(-1) + 1e-6)
        # The farthest forecasts count most.
        emphasis = np.linspace(1, 0.2, batch.targets.shape[1], dtype=np.float32)[::-1, None] ** 2
        return (sizes * emphasis).mean((2, 3, 4)).mean(where=batch.folds)

    def valid_loss(network: Network, batch: _Batch, key: None) -> Array:
        """At the horizon, the best of each head alone and half blended with the ridge."""
        miss, unit = errors(network, batch, key)
        alone = (miss * unit)[:, :, :, -1]
        blended = (alone - batch.ridge_errors[:, :, None, -1]) / 2
        sizes = block_norms(jnp.concatenate([alone, blended], 2))
        means = sizes.mean((0, 1), where=batch.folds[..., None, None])
        return jnp.mean(means.min(0) / (network.unit[1, -1] + 1e-20))

    batches = _augmented(split, simple)
    plain = batches[0]
    # Shuffled, so that each batch of them is a fair sample.
    checked = np.random.default_rng(0).permutation(len(simple.valid.targets))[:_VALIDATION_ROWS]
    valid = _Batch.of(take(simple.valid, checked), simple.parts.ridge)
    return train.fit(
        Network.untrained(plain.window, plain.targets, plain.ridge_errors, config.seed),
        loss,
        concatenate(batches).repeated(_TRAINING_ROWS),
        valid.repeated(_VALIDATION_ROWS),
        config,
        valid_loss=valid_loss,
        trainable=nnx.PathContains("mlp"),
        checkpoint=checkpoint,
        identity=_identity(split),
    )
