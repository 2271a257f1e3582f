"""How far along a sequence a model may look: never further than training taught it to."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from manijax._core.watching import Measured
from manijax.nn.timeline import Flags


class Reach(nnx.Module, Measured):
    """The real tokens that a block sees on either side: ``window`` at most, or with None, all."""

    def __init__(self, window: int | None) -> None:
        self.window = window
        self.longest = nnx.BatchStat(jnp.zeros(()))

    @property
    def is_measured(self) -> bool:
        return bool(np.any(self.longest[...]))

    def fix(self, rows: Float[np.ndarray, "n 1"]) -> None:
        self.longest[...] = jnp.asarray(rows.max(), self.longest.dtype)

    def __call__(self, real: Flags, causal: bool) -> Float[Array, ""] | float:
        if self.watcher:
            self.watcher(real.sum(1, keepdims=True), real.any(1))
        if self.watcher or self.window is None:
            return np.inf
        longest = jax.lax.stop_gradient(self.longest[...])
        # If every token saw the first in training, a roll-out would fail once that is out of sight.
        trained = longest // 2 if causal else longest - 1
        return jnp.minimum(jnp.where(longest > 0, trained, jnp.inf), self.window)
