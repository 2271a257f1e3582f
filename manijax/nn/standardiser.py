"""Inputs brought to a size of 1, by what was measured before training."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float

from manijax._core.watching import Measured

# A column that varies less than this share of the usual one holds little but rounding.
_FLOOR = 0.03


def _upper_quartile(sizes: Float[np.ndarray, " size"]) -> float:
    return np.quantile(sizes, 0.75, method="lower") or sizes.max() or 1.0


class Standardiser(nnx.Module, Measured):
    """A centre and a scale for each column. Until they are measured, they are 0 and 1."""

    def __init__(self, size: int) -> None:
        self.centre = nnx.BatchStat(jnp.zeros(size))
        self.scale = nnx.BatchStat(jnp.ones(size))
        # The upper quartile of the columns' sizes. It is 0 until they are measured.
        self.quartile = nnx.BatchStat(jnp.zeros(()))

    @property
    def is_measured(self) -> bool:
        return bool(np.any(self.quartile[...]))

    @property
    def size(self) -> Float[Array, ""]:
        """One size for all columns. On a rigid motion it is an angle's, in any unit of length."""
        quartile = jax.lax.stop_gradient(self.quartile[...])
        return jnp.where(quartile > 0, quartile, 1)

    def units(self) -> tuple[Float[Array, " size"], Float[Array, " size"]]:
        return jax.lax.stop_gradient((self.centre[...], self.scale[...]))

    def fix(self, rows: Float[np.ndarray, "n size"]) -> None:
        centre = np.median(rows, 0)
        sizes = np.abs(rows - centre)
        # As a Gaussian's deviation, or a little of the centre where a column is steady.
        spread = np.maximum(np.quantile(sizes, 0.98, 0) / 2.326, 1e-3 * np.abs(centre))
        usual = _upper_quartile(spread)
        scale = np.where(spread > 0, np.maximum(spread, _FLOOR * usual), usual)
        size = _upper_quartile(np.hypot(spread, centre))
        for variable, value in ((self.centre, centre), (self.scale, scale), (self.quartile, size)):
            variable[...] = jnp.asarray(value, variable.dtype)

    def observe(self, values: Float[Array, "*batch size"], counts: Bool[Array, "*#batch"]) -> None:
        if self.watcher:
            self.watcher(values, jnp.broadcast_to(counts, values.shape[:-1]))

    def __call__(
        self, values: Float[Array, "*batch size"], counts: Bool[Array, "*#batch"]
    ) -> Float[Array, "*batch size"]:
        """Standardised, with far values drawn in, and 0 where a row does not count."""
        self.observe(values, counts)
        centre, scale = self.units()
        z = jnp.where(counts[..., None], (values - centre) / scale, 0)
        return z * jax.lax.rsqrt(jnp.sqrt(1 + jnp.minimum(jnp.abs(z) / 4, 1e15) ** 2))
