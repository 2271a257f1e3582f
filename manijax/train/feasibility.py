"""How far a trained model's outputs are from their set, as its own loss meets them."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, PyTree

from manijax._core.watching import Watched
from manijax.train import batches
from manijax.train.epoch import Epoch
from manijax.train.layout import Weights, modules
from manijax.train.losses import Loss

# A mean violation above the first is worth a warning, and so is any above the second.
LARGE = 0.01
WORST = 0.1
_MOST_ROWS = 2048


def _watched(model: Any) -> list[Watched]:
    return [part for _, part in modules(model) if isinstance(part, Watched) and part.has_set]


def is_constrained(model: Any) -> bool:
    return bool(_watched(model))


def gauge(
    epoch: Epoch, loss: Loss, validated: bool
) -> Callable[[Weights, list[Any], PyTree], Float[np.ndarray, " outputs"]]:
    """A function that gives the violation of each constrained output on some rows of its data.

    It calls the loss as validation does; or if there is none, as training does, with a key.
    """
    seen: list[np.ndarray] = []

    def keep(violations: Array, real: Array) -> None:
        # A loss may leave out rows with missing inputs.
        seen.append(np.asarray(violations, float)[np.asarray(real) & ~np.isnan(violations)])

    def watcher(violations: Array, real: Array) -> None:
        # A value could not leave the loops and transformations that a loss may have.
        jax.debug.callback(keep, violations, real)

    @jax.jit
    def run(weights: Weights, frozen: list[Any], batch: PyTree) -> None:
        model = epoch.layout.merge(weights, frozen, training=False)
        for part in _watched(model):
            part.watcher = watcher
        if validated:
            epoch.valid_loss(model, batch, None)
        else:
            key = jax.random.key(0)
            loss(model, epoch.draw(jax.random.key(1)) if epoch.draw else batch, key)

    def measure(weights: Weights, frozen: list[Any], data: PyTree) -> np.ndarray:
        seen.clear()
        size = epoch.config.batch_size
        for batch in [None] if data is None else batches.sample(data, size, _MOST_ROWS):
            run(weights, frozen, batch)
        jax.effects_barrier()
        return np.concatenate([np.zeros(0), *seen])

    return measure
