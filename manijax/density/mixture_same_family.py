"""A mixture of many densities of one kind, which are one batch."""

import functools
import math
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from manijax.density.base import (
    Best,
    Density,
    Rows,
    as_points,
    choose,
    count_beams,
    gather,
    leading,
    log_weights,
    normalised,
    own_rows,
    pick,
)
from manijax.density.chunks import by_chunks, query_rows
from manijax.density.peaks import best_peaks
from manijax.geometry.protocols import Points, Scalars

# Pairs of a query and a member, in one chunk.
_PAIRS = 2**16
_MODE_CANDIDATES = 32


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MixtureSameFamily(Density):
    """Each point comes from one of ``members``, with the chances ``weights``.

    `Mixture` asks each of its members in turn, as they may be of any kinds. Here all are scored at
    once, a sample is drawn from its own member alone, and only the highest members are searched
    for a peak. So there may be thousands.

    Attributes:
        members: one density, whose last batch axis lists the members. Its other batch axes
            broadcast with those of ``weights``.
        weights: one for each member, on a last axis. Only their ratios matter.
    """

    members: Density
    weights: Float[ArrayLike, "*batch k"]

    @property
    def manifold(self) -> Any:
        return self.members.manifold

    @property
    def _shape(self) -> tuple[int, ...]:
        """The batch's axes, and then that of the members."""
        members = self.members.batch_shape
        weights = leading(self.weights)
        if not members or members[-1:] != weights[-1:]:
            raise ValueError(
                "members and weights must end in one axis that lists the members, "
                f"got batch axes {members} and shape {weights}"
            )
        return jnp.broadcast_shapes(members, weights)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self._shape[:-1]

    def _by_context(self, array: Float[Array, "*#batch k"]) -> Float[Array, "contexts k"]:
        return jnp.broadcast_to(array, self._shape).reshape(-1, self._shape[-1])

    @property
    def _member_rows(self) -> Int[Array, "contexts k"]:
        return self._by_context(own_rows(self.members.batch_shape, self._shape))

    def _chosen(self, index: Int[Array, "*some contexts"]) -> Density:
        """Some members of each context."""
        rows = self._member_rows[jnp.arange(index.shape[-1]), index]
        return self.members.take(rows.reshape(*index.shape[:-1], *self.batch_shape))

    @jax.jit
    def log_terms(self, x: Points) -> Float[Array, "*batch k"]:
        """Each member's log-density with its log-weight. Their softmax says where x came from."""
        x = jnp.expand_dims(as_points(self.manifold, x), -1 - len(self.manifold.shape))
        return self.members.log_prob(x) + log_weights(normalised(self.weights))

    @jax.jit
    def log_prob(self, x: Points) -> Scalars:
        rows, restore = query_rows(self, as_points(self.manifold, x))
        contexts = math.prod(self.batch_shape)

        def score(x: Float[Array, "contexts queries *point"]) -> Scalars:
            queries = x.shape[1]
            x = x.swapaxes(0, 1).reshape(queries, *self.batch_shape, *self.manifold.shape)
            return jax.nn.logsumexp(self.log_terms(x), -1).reshape(queries, contexts).T

        return restore(by_chunks(score, rows, _PAIRS // self._shape[-1]))

    @functools.partial(jax.jit, static_argnames="shape")
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Points:
        choice_key, key = jax.random.split(key)
        weights = self._by_context(normalised(self.weights))
        x = self._chosen(choose(choice_key, weights, shape)).sample(key)
        spoilt = jnp.isnan(weights).any(-1)
        spoilt = spoilt.reshape(*self.batch_shape, *[1] * len(self.manifold.shape))
        return jnp.where(spoilt, jnp.nan, x)

    def _summits(self, count: int) -> Points:
        """The modes of the ``count`` highest members."""
        heights = log_weights(normalised(self.weights)) + self.members.log_prob(self.members.mode())
        _, highest = lax.top_k(self._by_context(heights), min(count, self._shape[-1]))
        return self._chosen(highest.T).mode()

    @functools.partial(jax.jit, static_argnames=("k", "beams"))
    def top_k(self, k: int, beams: int | None = None) -> Best:
        """Of the modes of the highest members, the distinct ones where the mixture is highest."""
        return best_peaks(self, self._summits(8 * count_beams(k, beams)), jnp.ones((), bool), k)

    @jax.jit
    def mode(self) -> Points:
        """Of the modes of the highest members, the one where the mixture is highest."""
        summits = self._summits(_MODE_CANDIDATES)
        return gather(summits, self.log_prob(summits).argmax(0)[None])[0]

    def take(self, rows: Rows) -> Self:
        members = self.members
        if len(members.batch_shape) > 1:
            members = members.take(self._member_rows[rows])
        return type(self)(members, pick(self.weights, 1, self.batch_shape, rows))
