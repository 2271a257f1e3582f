"""A mixture of thousands of densities of one kind, which samples as fast as one of them.

`density.Mixture` asks each member in turn, as a member may be a network, or of another kind. Here
the parts are one batch, so a sample is drawn from its own part alone, and only the highest parts
are searched for a peak.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from manijax.density import Density
from manijax.density.base import (
    Best,
    Rows,
    as_points,
    count_beams,
    gather,
    leading,
    log_weights,
    own_rows,
    pick,
)
from manijax.density.chunks import by_chunks, query_rows
from manijax.density.peaks import best_peaks
from manijax.geometry.protocols import Points, Scalars

_PAIRS = 2**16


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Components(Density):
    """The sum over the last batch axis of ``parts``, whose batch is that of ``weights`` or its last
    axis alone. The weights add up to 1."""

    parts: Density
    weights: Float[Array, "*batch k"]

    @property
    def manifold(self) -> Any:
        return self.parts.manifold

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return leading(self.weights, 1)

    @property
    def _flat(self) -> Float[Array, "contexts k"]:
        return self.weights.reshape(-1, self.weights.shape[-1])

    @property
    def _rows(self) -> Int[Array, "contexts k"]:
        return own_rows(self.parts.batch_shape, self.weights.shape).reshape(self._flat.shape)

    def _chosen(self, index: Int[Array, "*some contexts"]) -> Density:
        rows = self._rows[jnp.arange(self._flat.shape[0]), index]
        return self.parts.take(rows.reshape(*index.shape[:-1], *self.batch_shape))

    @jax.jit
    def log_prob(self, x: Points) -> Scalars:
        rows, restore = query_rows(self, as_points(self.manifold, x))

        def score(x: Float[Array, "contexts q *point"]) -> Scalars:
            shape = x.shape[1], *self.batch_shape, 1, *self.manifold.shape
            each = self.parts.log_prob(x.swapaxes(0, 1).reshape(shape))
            total = jax.nn.logsumexp(each + log_weights(self.weights), -1)
            return total.reshape(-1, math.prod(self.batch_shape)).T

        return restore(by_chunks(score, rows, _PAIRS // self.weights.shape[-1]))

    @functools.partial(jax.jit, static_argnames="shape")
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Points:
        (choice_key, key), total = jax.random.split(key), jnp.cumsum(self._flat, -1)
        share = total[:, -1] * (1 - jax.random.uniform(choice_key, (*shape, total.shape[0])))
        x = self._chosen(jax.vmap(jnp.searchsorted, (0, -1), -1)(total, share)).sample(key)
        return x + 0 * total[:, -1].reshape(*self.batch_shape, *[1] * len(self.manifold.shape))

    def _summits(self, count: int) -> Points:
        """The modes of the ``count`` highest parts."""
        heights = log_weights(self.weights) + self.parts.log_prob(self.parts.mode())
        highest = lax.top_k(heights.reshape(self._flat.shape), min(count, heights.shape[-1]))[1]
        return self._chosen(highest.T).mode()

    @functools.partial(jax.jit, static_argnames=("k", "beams"))
    def top_k(self, k: int, beams: int | None = None) -> Best:
        """Of the modes of the highest parts, the distinct ones where the mixture is highest."""
        return best_peaks(self, self._summits(8 * count_beams(k, beams)), jnp.ones((), bool), k)

    @jax.jit
    def mode(self) -> Points:
        summits = self._summits(32)
        return gather(summits, self.log_prob(summits).argmax(0)[None])[0]

    def take(self, rows: Rows) -> Self:
        shared = len(self.parts.batch_shape) == 1
        parts = self.parts if shared else self.parts.take(self._rows[rows])
        return type(self)(parts, pick(self.weights, 1, self.batch_shape, rows))
