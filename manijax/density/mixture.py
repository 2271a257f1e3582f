"""A weighted sum of densities."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from manijax.density.base import (
    Best,
    Density,
    Rows,
    Scored,
    count_beams,
    gather,
    leading,
    log_mixture,
    spread_over,
    spread_to,
)
from manijax.density.batching import (
    Batch,
    Batched,
    batch_of,
    common,
    drawing,
    mapped,
    register,
    scoring,
    searching,
    taken,
    without_axes,
)
from manijax.density.peaks import best_peaks
from manijax.geometry.protocols import Points, Scalars


def mixing_weights(
    scores: Float[np.ndarray, "members n"], counts: Float[np.ndarray, " n"] | None = None
) -> Float[np.ndarray, " members"]:
    """By expectation-maximisation, with one pseudo-point each so that no member is dropped."""
    likelihood = np.exp(scores - scores.max(0))
    counts = np.ones(scores.shape[1]) if counts is None else counts
    weights = np.ones(len(scores))
    for _ in range(100):
        weights = 1 + weights * (likelihood @ (counts / (weights @ likelihood)))
        weights /= weights.sum()
    return weights


@register
@dataclass(frozen=True)
class Mixture(Batched):
    """Each point comes from one of ``members``, with the chances ``weights``.

    Attributes:
        members: a tuple of densities of any kinds, on one set. Or many of one kind, as one pytree
            that is stacked on a first axis as by ``vmap``; that compiles once for all.
        weights: one for each member, on a first axis. Batch axes may follow.
    """

    members: Density | Sequence[Density]
    weights: Float[ArrayLike, "members *batch"]

    @staticmethod
    def fit(members: Sequence[Density], points: ArrayLike) -> "Mixture":
        """With the weights that suit ``points``. Use points that no member was fitted to."""
        scores = np.stack(np.broadcast_arrays(*(m.log_prob(jnp.asarray(points)) for m in members)))
        scores = scores.reshape(len(members), -1).astype(float)
        if (bad := ~np.isfinite(scores.max(0))).any():
            raise ValueError(f"point {bad.argmax()} has no finite score")
        return Mixture(tuple(members), jnp.asarray(mixing_weights(scores), jnp.float32))

    @property
    def _stacked(self) -> bool:
        return hasattr(self.members, "log_prob")

    def _kinds(self, stack: int) -> Any:
        """Each kind of member, with shapes for arrays, and without the ``stack`` first axes."""
        cut = stack + self._stacked
        members = [self.members] if self._stacked else self.members
        return without_axes(members, cut) if cut else members

    @property
    def manifold(self) -> Any:
        if len(sets := {member.manifold for member in self._kinds(self.stack)}) != 1:
            raise ValueError(f"a mixture's members must be on one set, got {sets}")
        return sets.pop()

    def rank(self) -> int:
        return len(leading(self.weights))

    def own_batch(self, stack: int) -> Batch:
        return common(*map(batch_of, self._kinds(stack)), batch_of(self.weights).cut(stack + 1))

    @property
    def _weights(self) -> Float[Array, "*batch members"]:
        weights = jnp.moveaxis(jnp.asarray(self.weights), 0, -1)
        return weights / weights.sum(-1, keepdims=True)

    def _each(self, function: Callable[[Any], Any]) -> Any:
        """``function`` of each member, on a first axis."""
        members: Any = self.members
        if self._stacked:
            each = jax.lax.map(function, members)
        else:
            results = map(function, members)
            each = jax.tree.map(lambda *a: jnp.stack(jnp.broadcast_arrays(*a)), *results)
        count = len(jax.tree.leaves(each)[0])
        given = self._weights.shape[-1]
        if count != given:
            raise ValueError(f"give a weight for each of {count} members, got {given}")
        return each

    @scoring
    def log_prob(self, x: Points) -> Scalars:
        each = self._each(lambda member: member.log_prob(x))
        return log_mixture(jnp.moveaxis(each, 0, -1), self._weights)

    def _draw(self, key: PRNGKeyArray, shape: tuple[int, ...], method: str) -> tuple[Any, Array]:
        """The result of a way to sample, from the chosen members; and which those are."""
        choice_key, key = jax.random.split(key)

        # One key serves all, as each point is taken from one member.
        def draw(member: Density) -> Any:
            member, own_shape = spread_over(self.batch_shape, member, shape)
            return getattr(member, method)(key, own_shape)

        total = jnp.cumsum(self._weights, -1)
        uniform = jax.random.uniform(choice_key, (*shape, *self.batch_shape), total.dtype)
        index = jnp.sum(total < (total[..., -1] * (1 - uniform))[..., None], -1)
        spoilt = jnp.isnan(jnp.log(self._weights)).any(-1)

        def chosen(each: Array) -> Array:
            own = gather(each, index[None])[0]
            return jnp.where(spoilt[(..., *[None] * (own.ndim - index.ndim))], jnp.nan, own)

        return jax.tree.map(chosen, self._each(draw)), index

    @drawing
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Points:
        return self._draw(key, shape, "sample")[0]

    @drawing
    def scored_sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Scored:
        (x, score), index = self._draw(key, shape, "scored_sample")
        is_chosen = index[..., None] == jnp.arange(self._weights.shape[-1])
        return x, score + jnp.log(jnp.where(is_chosen, self._weights, 0).sum(-1))

    @searching()
    def mode(self) -> Points:
        """Of the members' modes, the one where the mixture is highest."""
        whole = (*self.batch_shape, *self.manifold.shape)
        each = self._each(lambda member: jnp.broadcast_to(member.mode(), whole))
        return gather(each, jnp.argmax(self.log_prob(each), 0)[None])[0]

    @searching("k", "beams")
    def top_k(self, k: int, beams: int | None = None) -> Best:
        """Of the members' peaks, the k distinct ones where the mixture is highest."""
        count_beams(k, beams)
        each = self._each(lambda member: spread_to(self.batch_shape, member.top_k(k, beams)))
        points, scores = (a.reshape(a.shape[0] * k, *a.shape[2:]) for a in each)
        return best_peaks(self, points, scores != -jnp.inf, k)

    def pick(self, rows: Rows) -> Self:
        take = functools.partial(taken, batch=self.batch_shape, rows=rows)
        given: Any = self.members
        members = mapped(take, given) if self._stacked else tuple(map(take, given))
        weights = jnp.broadcast_to(self._weights, (*self.batch_shape, self._weights.shape[-1]))
        weights = jnp.moveaxis(weights.reshape(-1, weights.shape[-1])[rows], -1, 0)
        return replace(self, members=members, weights=weights)
