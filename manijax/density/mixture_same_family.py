"""A mixture of many densities of one kind, which are one batch."""

import math
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from manijax._core.sharding import largest
from manijax.density.base import (
    Best,
    Density,
    Rows,
    choose,
    count_beams,
    gather,
    leading,
    log_mixture,
    log_weights,
    normalised,
    own_rows,
    pick,
)
from manijax.density.batching import Batched, drawing, register, scoring, searching, take_along
from manijax.density.chunks import by_chunks, query_rows
from manijax.density.peaks import best_peaks
from manijax.geometry.protocols import Points, Scalars

# Pairs of a query and a member, in one chunk.
_PAIRS = 2**16
_MODE_CANDIDATES = 32


@register
@dataclass(frozen=True)
class MixtureSameFamily(Batched):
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

    def parts(self) -> dict[str, int]:
        members = self.members.batch_shape
        weights = leading(self.weights)
        if not members or members[-1:] != weights[-1:]:
            raise ValueError(
                "members and weights must end in one axis that lists the members, "
                f"got batch axes {members} and shape {weights}"
            )
        return {"members": 1, "weights": 1}

    @property
    def _shape(self) -> tuple[int, ...]:
        """The batch's axes, and then that of the members."""
        return (*self.batch_shape, leading(self.weights)[-1])

    def _by_context(self, array: Float[Array, "*#batch k"]) -> Float[Array, "contexts k"]:
        return jnp.broadcast_to(array, self._shape).reshape(-1, self._shape[-1])

    def _chosen(self, index: Int[Array, "*some contexts"]) -> Density:
        """Some members of each context."""
        index = index.reshape((*index.shape[:-1], *self.batch_shape))
        return take_along(self.members, self._shape, index)

    @scoring
    def log_terms(self, x: Points) -> Float[Array, "*batch k"]:
        """Each member's log-density with its log-weight. Their softmax says where x came from."""
        return self._scores(x) + log_weights(normalised(self.weights))

    def _scores(self, x: Points) -> Float[Array, "*batch k"]:
        return self.members.log_prob(jnp.expand_dims(x, -1 - len(self.manifold.shape)))

    @scoring
    def log_prob(self, x: Points) -> Scalars:
        rows, restore = query_rows(self, x)
        contexts = math.prod(self.batch_shape)

        def score(x: Float[Array, "contexts queries *point"]) -> Scalars:
            queries = x.shape[1]
            x = x.swapaxes(0, 1).reshape(queries, *self.batch_shape, *self.manifold.shape)
            mixed = log_mixture(self._scores(x), normalised(self.weights))
            return mixed.reshape(queries, contexts).T

        return restore(by_chunks(score, rows, _PAIRS // self._shape[-1]))

    @drawing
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
        _, highest = largest(self._by_context(heights), min(count, self._shape[-1]))
        return self._chosen(highest.T).mode()

    @searching("k", "beams")
    def top_k(self, k: int, beams: int | None = None) -> Best:
        """Of the modes of the highest members, the distinct ones where the mixture is highest."""
        return best_peaks(self, self._summits(8 * count_beams(k, beams)), jnp.ones((), bool), k)

    @searching()
    def mode(self) -> Points:
        """Of the modes of the highest members, the one where the mixture is highest."""
        summits = self._summits(_MODE_CANDIDATES)
        return gather(summits, self.log_prob(summits).argmax(0)[None])[0]

    def pick(self, rows: Rows) -> Self:
        members = self.members
        if len(members.batch_shape) > 1:
            members = members.take(
                self._by_context(own_rows(members.batch_shape, self._shape))[rows]
            )
        return type(self)(members, pick(self.weights, 1, self.batch_shape, rows))
