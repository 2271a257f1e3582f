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
    as_points,
    count_beams,
    gather,
    leading,
    log_weights,
    own_rows,
    sample_in,
    spread_to,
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


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Mixture(Density):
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

    @property
    def _kinds(self) -> Any:
        """The members; or if they are stacked, the shapes of one."""
        if not self._stacked:
            return self.members
        return [jax.tree.map(lambda a: jax.ShapeDtypeStruct(leading(a)[1:], float), self.members)]

    @property
    def manifold(self) -> Any:
        if len(sets := {member.manifold for member in self._kinds}) != 1:
            raise ValueError(f"a mixture's members must be on one set, got {sets}")
        return sets.pop()

    @property
    def batch_shape(self) -> tuple[int, ...]:
        batches = (member.batch_shape for member in self._kinds)
        return jnp.broadcast_shapes(*batches, leading(self.weights)[1:])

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

    @jax.jit
    def log_prob(self, x: Points) -> Scalars:
        x = as_points(self.manifold, x)
        each = self._each(lambda member: member.log_prob(x))
        return jax.nn.logsumexp(jnp.moveaxis(each, 0, -1) + log_weights(self._weights), -1)

    @functools.partial(jax.jit, static_argnames="shape")
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Points:
        choice_key, key = jax.random.split(key)
        # One key serves all, as each point is taken from one member.
        each = self._each(lambda member: sample_in(self.batch_shape, member, key, shape))
        total = jnp.cumsum(self._weights, -1)
        axes = each.shape[1 : each.ndim - len(self.manifold.shape)]
        share = total[..., -1] * (1 - jax.random.uniform(choice_key, axes, total.dtype))
        chosen = gather(each, jnp.sum(total < share[..., None], -1)[None])[0]
        spoilt = jnp.isnan(jnp.log(self._weights)).any(-1)
        return jnp.where(spoilt[(..., *[None] * len(self.manifold.shape))], jnp.nan, chosen)

    @jax.jit
    def mode(self) -> Points:
        """Of the members' modes, the one where the mixture is highest."""
        whole = (*self.batch_shape, *self.manifold.shape)
        each = self._each(lambda member: jnp.broadcast_to(member.mode(), whole))
        return gather(each, jnp.argmax(self.log_prob(each), 0)[None])[0]

    @functools.partial(jax.jit, static_argnames=("k", "beams"))
    def top_k(self, k: int, beams: int | None = None) -> Best:
        """Of the members' peaks, the k distinct ones where the mixture is highest."""
        count_beams(k, beams)
        each = self._each(lambda member: spread_to(self.batch_shape, member.top_k(k, beams)))
        points, scores = (a.reshape(a.shape[0] * k, *a.shape[2:]) for a in each)
        return best_peaks(self, points, scores != -jnp.inf, k)

    def take(self, rows: Rows) -> Self:
        def taken(member: Any) -> Density:
            own = own_rows(member.batch_shape, self.batch_shape).ravel()[rows]
            return member.take(own) if member.batch_shape else member

        given: Any = self.members
        members = jax.vmap(taken)(given) if self._stacked else tuple(map(taken, given))
        weights = jnp.broadcast_to(self._weights, (*self.batch_shape, self._weights.shape[-1]))
        weights = jnp.moveaxis(weights.reshape(-1, weights.shape[-1])[rows], -1, 0)
        return replace(self, members=members, weights=weights)
