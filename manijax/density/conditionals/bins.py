"""A mixture of uniform distributions on equal bins of [-1, 1]."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from manijax._core.arrays import at_least, expect
from manijax._core.sharding import largest
from manijax.density.conditionals.protocol import Conditional, Parameters
from manijax.geometry.protocols import Scalars

Indices = Int[Array, "*batch"]


@dataclass(frozen=True)
class Bins(Conditional):
    """The parameters are ``size`` logits. Bins past the limit are masked; one across it is cut.

    Lengths are measured in bins from 0. Every edge is then exact in float32.
    """

    size: int = 500

    def __post_init__(self) -> None:
        at_least(1, size=self.size)
        if self.size > 2**22:
            raise ValueError(f"float32 cannot resolve more than {2**22:,} bins, got {self.size:,}")

    def _reach(self, limit: Scalars) -> Scalars:
        # At a limit of 0, the bins beside 0 stay legal.
        return jnp.clip(limit, 1e-18, 1) * (self.size / 2)

    def _last(self, limit: Scalars) -> Indices:
        return jnp.ceil(self._reach(limit) + self.size % 2 / 2).astype(int) + self.size // 2 - 1

    def _clip(self, index: Indices, limit: Scalars) -> Indices:
        last = self._last(limit)
        return jnp.clip(index, self.size - 1 - last, last)

    def index(self, value: Scalars, limit: Scalars) -> Indices:
        """The legal bin that holds ``value``. Bins include their lower edge."""
        offset = jnp.floor(value * (self.size / 2) + self.size % 2 / 2).astype(int)
        return self._clip(offset + self.size // 2, limit)

    def legal(self, limit: Scalars) -> Array:
        """Which bins lie within the limit, in whole or in part."""
        index = jnp.arange(self.size)
        return self._clip(index, limit[..., None]) == index

    def span(self, index: Indices, limit: Scalars) -> tuple[Scalars, Scalars]:
        """Where the legal part of a bin starts, and its width."""
        reach = self._reach(limit)
        edge = index.astype(reach.dtype) - self.size / 2
        start = jnp.maximum(edge, -reach)
        width = jnp.maximum(jnp.minimum(edge + 1, reach) - start, 1e-19)
        return start * (2 / self.size), width * (2 / self.size)

    def _masked(self, logits: Parameters, limit: Scalars) -> Parameters:
        expect((self.size,), logits=logits)
        return jnp.where(self.legal(limit), logits, -jnp.inf)

    def loss(self, logits: Parameters, value: Scalars, limit: Scalars) -> Scalars:
        """The classification loss: minus the log-probability of the value's bin."""
        masked = self._masked(logits, limit)
        index = jnp.broadcast_to(self.index(value, limit), masked.shape[:-1])
        top = lax.stop_gradient(masked.max(-1, keepdims=True))
        chosen = jnp.take_along_axis(jnp.broadcast_to(logits, masked.shape), index[..., None], -1)
        loss = jnp.log(jnp.exp(masked - top).sum(-1)) - (chosen - top)[..., 0]
        return jnp.where(jnp.isnan(value + limit), jnp.nan, loss)

    def log_prob(self, logits: Parameters, value: Scalars, limit: Scalars) -> Scalars:
        _, width = self.span(self.index(value, limit), limit)
        return -self.loss(logits, value, limit) - jnp.log(width)

    def sample(self, key: PRNGKeyArray, logits: Parameters, limit: Scalars) -> Scalars:
        """A bin by the inverse of the distribution function, then a point of its legal part."""
        total = jnp.cumsum(jax.nn.softmax(self._masked(logits, limit)), -1)
        which, where = jax.random.uniform(key, (2, *total.shape[:-1]), total.dtype)
        index = jnp.argmax(total > which[..., None] * total[..., -1:], -1)
        start, width = self.span(self._clip(index, limit), limit)
        # The margin keeps rounding from moving a sample to the next bin, or onto the limit.
        margin = jnp.minimum(2 * jnp.finfo(total.dtype).eps, width / 2)
        value = start + margin + where * (width - 2 * margin)
        return jnp.where(jnp.isnan(total[..., -1]), jnp.nan, value)

    def best(
        self, logits: Parameters, limit: Scalars, count: int
    ) -> tuple[Float[Array, "*batch k"], Float[Array, "*batch k"]]:
        """The centres of the most probable bins' legal parts, and their log-probabilities."""
        log_mass = jax.nn.log_softmax(self._masked(logits, limit))
        log_mass, index = largest(log_mass, min(count, self.size))
        start, width = self.span(self._clip(index, limit[..., None]), limit[..., None])
        return jnp.where(jnp.isnan(log_mass), jnp.nan, start + width / 2), log_mass
