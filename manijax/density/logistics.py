"""A mixture of logistic distributions, each truncated to the legal interval."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import lax
from jax.nn import log_sigmoid
from jaxtyping import Array, Float, PRNGKeyArray

from manijax._core.arrays import at_least, expect
from manijax.density.protocols import Parameters
from manijax.geometry.protocols import Scalars

Components = Float[Array, "*batch components"]
# A few times float32's spacing near 1. In the cube chart it is a turn of 0.00005°.
_FINEST = 5e-7


def _log_logistic(z: Array) -> Array:
    return -jnp.abs(z) - 2 * jnp.log1p(jnp.exp(-jnp.abs(z)))


@dataclass(frozen=True)
class Logistics:
    """The parameters are each component's logit, mean and log-scale. Zeros are nearly uniform.

    Attributes:
        stride: how far a unit of its parameter moves a mean. An optimiser's steps shake the means,
            which keeps components wide. A short stride lets them settle on fine, fixed detail.
    """

    components: int = 16
    stride: float = 1.0

    def __post_init__(self) -> None:
        at_least(1, components=self.components)
        if not self.stride > 0:
            raise ValueError(f"stride must be positive, got {self.stride}")

    @property
    def size(self) -> int:
        return 3 * self.components

    def _read(self, parameters: Parameters, limit: Scalars) -> tuple[Components, ...]:
        """Log-weights, means, scales, and the limit."""
        expect((self.size,), parameters=parameters)
        logits, shift, log_scale = jnp.split(parameters, 3, -1)
        limit = jnp.maximum(limit, 1e-18)[..., None]
        home = (2 * jnp.arange(self.components, dtype=shift.dtype) + 1) / self.components - 1
        # The least scale is reached smoothly, and so is the most, 4.
        scale = _FINEST + 4 * jax.nn.sigmoid(log_scale - jnp.log(4.0 * self.components))
        # From farther out, the tail in the interval is the same, but its mass would cancel badly.
        mean = jnp.clip(home + self.stride * shift, -limit - 16 * scale, limit + 16 * scale)
        return jax.nn.log_softmax(logits), mean, scale, limit

    def _heights(self, parameters: Parameters, limit: Scalars) -> tuple[Components, ...]:
        """The log of what multiplies each standard logistic density; means; scales."""
        log_weight, mean, scale, limit = self._read(parameters, limit)
        log_mass = log_sigmoid((limit - mean) / scale) + log_sigmoid((limit + mean) / scale)
        return log_weight - log_mass - jnp.log(-scale * jnp.expm1(-2 * limit / scale)), mean, scale

    def log_prob(self, parameters: Parameters, value: Scalars, limit: Scalars) -> Scalars:
        height, mean, scale = self._heights(parameters, limit)
        return jax.nn.logsumexp(height + _log_logistic((value[..., None] - mean) / scale), -1)

    def loss(self, parameters: Parameters, value: Scalars, limit: Scalars) -> Scalars:
        return -self.log_prob(parameters, value, limit)

    def sample(self, key: PRNGKeyArray, parameters: Parameters, limit: Scalars) -> Scalars:
        """A component, then the inverse of its distribution function."""
        log_weight, means, scales, limit = self._read(parameters, limit)
        total = jnp.cumsum(jnp.exp(log_weight), -1)
        which, u = jax.random.uniform(key, (2, *total.shape[:-1], 1), total.dtype, 1e-9)
        index = jnp.argmax(total > which * total[..., -1:], -1, keepdims=True)
        mean, scale = (jnp.take_along_axis(a, index, -1) for a in (means, scales))
        low, high = (-limit - mean) / scale, (limit - mean) / scale
        below = (1 - u) * jax.nn.sigmoid(low) + u * jax.nn.sigmoid(high)
        above = (1 - u) * jax.nn.sigmoid(-low) + u * jax.nn.sigmoid(-high)
        # Just inside, so that rounding leaves the sample on its own sheet.
        inside = limit * (1 - 4 * jnp.finfo(total.dtype).eps)
        return jnp.clip(mean + scale * jnp.log(below / above), -inside, inside)[..., 0]

    def best(
        self, parameters: Parameters, limit: Scalars, count: int
    ) -> tuple[Float[Array, "*batch k"], Float[Array, "*batch k"]]:
        """The highest local maxima and their log-densities. Repeats score -inf."""
        height, mean, scale = (a[..., None, :] for a in self._heights(parameters, limit))
        inside = limit[..., None] * (1 - 1e-4)

        def terms(x: Components) -> tuple[Array, Array]:
            z = (x[..., None] - mean) / scale
            return height + _log_logistic(z), jnp.maximum(jnp.abs(z), 1e-3)

        # Mean shift. A logistic is a scale mixture of Gaussians, so each step climbs.
        def climb(_: int, x: Components) -> Components:
            term, z = terms(x)
            pull = jax.nn.softmax(term + jnp.log(jnp.tanh(z / 2) / z) - 2 * jnp.log(scale))
            return jnp.clip(x + jnp.sum(pull * (mean - x[..., None]), -1), -inside, inside)

        x = lax.fori_loop(0, 30, climb, jnp.clip(mean[..., 0, :], -inside, inside))
        term, _ = terms(x)
        score, order = lax.top_k(jax.nn.logsumexp(term, -1), self.components)
        width = jnp.sum(jax.nn.softmax(term) * scale, -1)
        x, width = (jnp.take_along_axis(a, order, -1) for a in (x, width))
        near = jnp.abs(x[..., None] - x[..., None, :]) < width[..., None, :]
        repeat = jnp.any(near & jnp.tri(self.components, k=-1, dtype=bool), -1)
        score, order = lax.top_k(jnp.where(repeat, -jnp.inf, score), min(count, self.components))
        return jnp.take_along_axis(x, order, -1), score
