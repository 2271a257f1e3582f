"""A mixture of Student-t distributions on the whole line."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from manijax._core.arrays import expect
from manijax.density import student_t
from manijax.density.conditionals.components import (
    FINEST,
    Components,
    check_components,
    drawn,
    homes,
    peaks,
)
from manijax.density.conditionals.protocol import Conditional, Options, Parameters
from manijax.geometry.protocols import Scalars


@dataclass(frozen=True)
class StudentMixture(Conditional):
    """For a real number: as `Logistics`, with tails that fall only as a power of the distance.

    Attributes:
        freedom: each component's degrees of freedom. Fewer make heavier tails.
    """

    components: int = 16
    stride: float = 1.0
    freedom: float = 4.0
    kind = "real"

    def __post_init__(self) -> None:
        check_components(self.components, self.stride)
        if not 0.5 <= self.freedom < math.inf:
            raise ValueError(f"freedom must be finite and at least 0.5, got {self.freedom}")

    @property
    def size(self) -> int:
        return 3 * self.components

    def _read(self, parameters: Parameters) -> tuple[Components, ...]:
        """Log-weights, means and scales."""
        expect((self.size,), parameters=parameters)
        logits, shift, log_scale = jnp.split(parameters, 3, -1)
        scale = FINEST + 1e6 * jax.nn.sigmoid(log_scale - math.log(2.5e5 * self.components))
        return jax.nn.log_softmax(logits), 3 * (homes(shift) + self.stride * shift), scale

    def _terms(self, log_weight: Array, way: Array, scale: Array) -> tuple[Array, Array, Array]:
        score = student_t.log_density_at([way / scale], self.freedom)
        # Up to a constant, this is the log of the precision weight, even where that underflows.
        log_pull = 2 / (self.freedom + 1) * score
        return log_weight + score - jnp.log(scale), log_pull, way

    def log_prob(self, parameters: Parameters, value: Scalars, limit: Scalars) -> Scalars:
        log_weight, mean, scale = self._read(parameters)
        return jax.nn.logsumexp(self._terms(log_weight, mean - value[..., None], scale)[0], -1)

    def sample(self, key: PRNGKeyArray, parameters: Parameters, limit: Scalars) -> Scalars:
        """A component, then Bailey's (1994) polar method, which needs no rejection."""
        log_weight, means, scales = self._read(parameters)
        which, u, v = jax.random.uniform(key, (3, *log_weight.shape[:-1], 1), log_weight.dtype)
        mean, scale = drawn(log_weight, which, means, scales)
        radius = jnp.sqrt(self.freedom * jnp.expm1(-2 / self.freedom * jnp.log1p(-u)))
        return (mean + scale * radius * jnp.cos(2 * jnp.pi * v))[..., 0]

    def best(self, parameters: Parameters, limit: Scalars, count: int) -> Options:
        log_weight, mean, scale = self._read(parameters)

        def terms(x: Components) -> tuple[Array, Array, Array]:
            way = mean[..., None, :] - x[..., None]
            return self._terms(log_weight[..., None, :], way, scale[..., None, :])

        return peaks(terms, mean, scale, lambda x: x, count)
