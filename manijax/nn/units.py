"""The centre and the scale of a sequence's real numbers, so that their unit does not matter."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from jaxtyping import Array, Float

from manijax._core.sharding import with_auto_axes

# The first batches of training are averaged. After them, the units stay fixed.
_BATCHES = 8


class Units(nnx.Module):
    """Statistics, as a ``BatchNorm``'s: measured in training mode, and never trained.

    Entries that are not ``real`` keep the centre 0 and the scale 1.
    """

    def __init__(self, real: tuple[bool, ...]) -> None:
        self.real = real
        self.use_running_average = True
        self.awaited = False
        self.centre = nnx.BatchStat(jnp.zeros(len(real)))
        self.spread = nnx.BatchStat(jnp.zeros(len(real)))
        self.batches = nnx.BatchStat(jnp.zeros(()))

    def set_view(self, use_running_average: bool | None = None, **_: object) -> None:
        """Flax calls this to change the mode. Training that starts with no units awaits them."""
        if use_running_average is not None:
            seen = self.batches[...]
            unmeasured = not isinstance(seen, jax.core.Tracer) and not np.any(seen)
            self.use_running_average = use_running_average
            self.awaited = unmeasured and not use_running_average

    def require(self) -> None:
        """Raise if training has begun, and nothing will measure the units."""
        if self.awaited:
            raise ValueError(
                "real coordinates need their centre and scale: call model.measure(points) before "
                "training with a loss of your own, or train with the model's own loss"
            )

    def __call__(self) -> tuple[Float[Array, " entries"], Float[Array, " entries"]]:
        centre = self.centre[...]
        spread = self.spread[...]
        # A number that never varies, such as a floor's height, takes the scale of the others.
        other = jnp.where(spread.max() > 0, spread.max(), jnp.abs(centre).max())
        scale = jnp.where(spread > 0, spread, jnp.where(other > 0, other, 1))
        return lax.stop_gradient((centre, jnp.where(np.array(self.real), scale, 1)))

    def _add(self, values: Float[Array, "n entries"], share: Array | float) -> None:
        values = lax.stop_gradient(jnp.where(np.array(self.real), values, 0))
        # A quantile needs all the rows on one device.
        values = with_auto_axes(jnp.asarray, values, spec=())
        self.awaited = False
        centre = self.centre[...] + share * (jnp.median(values, 0) - self.centre[...])
        sizes = jnp.abs(values - centre)
        # A Gaussian's deviation, from a quantile that spans small clusters but no wild outlier.
        usual = jnp.quantile(sizes, 0.98, 0) / 2.326
        usual = jnp.where(usual > 0, usual, sizes.mean(0))
        spread = self.spread[...] + share * (usual - self.spread[...])
        for variable, new in ((self.centre, centre), (self.spread, spread)):
            variable[...] = jnp.where(share > 0, new, variable[...]).astype(variable.dtype)

    def observe(self, values: Float[Array, "n entries"]) -> None:
        """Count one batch, if in training mode."""
        if not self.use_running_average:
            seen = self.batches[...]
            self._add(values, jnp.where(seen < _BATCHES, 1 / (seen + 1), 0))
            self.batches[...] = jnp.minimum(seen + 1, _BATCHES)

    def fix(self, values: Float[Array, "n entries"]) -> None:
        """Take the units from these values alone."""
        self._add(values, 1.0)
        self.batches[...] = jnp.full_like(self.batches[...], _BATCHES)
