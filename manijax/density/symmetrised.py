"""Densities that cannot tell apart the poses of a symmetric body."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from manijax._core.arrays import AnyArray, expect, matmul
from manijax.density.base import Best, Density, Rows, Scored, as_queries, gather
from manijax.density.batching import Batch, Batched, batch_of, drawing, register, scoring, searching
from manijax.density.peaks import best_peaks
from manijax.geometry import SO3, Product, Sphere, quaternion, so3
from manijax.geometry.protocols import Points, Scalars
from manijax.geometry.symmetry import Symmetry, act


class _Scattered(Batched):
    """Its samples are those of ``base``, each turned at random."""

    base: Density
    first_rank = 0

    @property
    def reparameterised(self) -> bool:
        return self.base.reparameterised

    def own_batch(self, stack: int) -> Batch:
        return batch_of(self.base).cut(stack)

    @abstractmethod
    def _scatter(self, key: PRNGKeyArray, x: Points) -> Points: ...

    @drawing
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Points:
        turn_key, key = jax.random.split(key)
        return self._scatter(turn_key, self.base.sample(key, shape))

    @drawing
    def scored_sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Scored:
        turn_key, key = jax.random.split(key)
        x, score = self.base.scored_sample(key, shape)
        return self._scatter(turn_key, x), score

    def pick(self, rows: Rows) -> Self:
        return replace(self, base=self.base.take(rows))  # type: ignore[type-var]


@register
@dataclass(frozen=True)
class Symmetrised(_Scattered):
    """The mean of ``base`` at ``x @ s``, over the rotations s of ``group``. It stays exact.

    The result is a density on the whole set, with a copy of each peak for each rotation. So a
    sharp one scores ``log(len(group))`` less than its base.

    Attributes:
        base: on SO(3); on SE(3), where the body turns about its own origin; or on S².
        group: a ``geometry.symmetry.Symmetry``, or rotations as from ``symmetry.group``. An axis
            counts as a turn at every degree: `Axisymmetric` is the same about it at every angle.
            On S² a matrix may also mirror, so ``[I, -I]`` makes a density of axes without sign.
            Any other matrix gives NaN.
        factor: on a ``Product``, the one that the group acts on.
    """

    base: Density
    group: Symmetry | Float[AnyArray, "k 3 3"]
    factor: int = field(default=0, metadata={"static": True})

    @property
    def manifold(self) -> Any:
        return self.base.manifold

    def rank(self) -> int:
        return len(batch_of(jax.tree.leaves(self.group)[0], 3).shape)

    @property
    def _turns(self) -> Float[Array, "k 3 3"]:
        group = Symmetry.of(self.group).rotations()
        space = self.manifold
        faults = SO3().violation(group)
        if (space.factors[self.factor] if isinstance(space, Product) else space) == Sphere(3):
            faults = jnp.minimum(faults, SO3().violation(-group))
        return jnp.where(faults.max() < 1e-2, group, jnp.nan)

    def _turned(self, x: Points, s: Float[Array, "*#batch 3 3"]) -> Points:
        return act(self.manifold, x, s, self.factor)

    @scoring
    def log_prob(self, x: Points) -> Scalars:
        each = jax.lax.map(lambda s: self.base.log_prob(self._turned(x, s)), self._turns)
        return jax.nn.logsumexp(each, 0) - math.log(len(each))

    def _scatter(self, key: PRNGKeyArray, x: Points) -> Points:
        turns = self._turns
        leading = x.shape[: x.ndim - len(self.manifold.shape)]
        return self._turned(x, turns[jax.random.randint(key, leading, 0, len(turns))].mT)

    @searching("k", "beams")
    def top_k(self, k: int, beams: int | None = None) -> Best:
        """The base's peaks and their copies, where the density is highest."""
        points, scores = self.base.top_k(k, beams)
        # Copies score alike, so the best peaks are ranked before they are copied.
        scores = jnp.where(scores == -jnp.inf, scores, self.log_prob(points))
        rank = jnp.argsort(-scores, 0)
        points = gather(points, rank)
        real = gather(scores, rank) != -jnp.inf
        copies = jax.vmap(lambda s: self._turned(points, s.mT), out_axes=1)(self._turns)
        copies = copies.reshape(k * len(self._turns), *points.shape[1:])
        return best_peaks(self, copies, jnp.repeat(real, len(self._turns), 0), k)

    @searching()
    def mode(self) -> Points:
        """Of the base's peaks, the one where this density is highest."""
        points, _ = self.base.top_k(2)
        return gather(points, jnp.argmax(self.log_prob(points), 0)[None])[0]


@register
@dataclass(frozen=True)
class Axisymmetric(_Scattered):
    """On SO(3), for a body such as a cone: ``base`` says where its axis points, and no more.

    Every turn about the axis is as likely as another, so each peak is a ring.

    Attributes:
        base: the density of ``r @ axis``, on ``Sphere(3)``.
        axis: a unit vector in the body's frame.
    """

    base: Density
    axis: Float[AnyArray, " 3"]

    manifold = SO3()

    def rank(self) -> int:
        return len(batch_of(self.axis, 1).shape)

    @property
    def _axis(self) -> Float[Array, " 3"]:
        if self.base.manifold != Sphere(3):
            raise ValueError(f"an axis points along a Sphere(3), got {self.base.manifold!r}")
        expect((3,), axis=self.axis)
        return Sphere(3).project(self.axis)

    def _pointing(self, directions: Points) -> Points:
        """A rotation that takes the axis to each direction."""
        axis = self._axis.astype(directions.dtype)
        # The far hemisphere starts from a half turn, so that no direction is opposite the axis.
        normal = jnp.cross(axis, jnp.eye(3, dtype=axis.dtype)[jnp.abs(axis).argmin()])
        half_turn = quaternion.to_matrix(jnp.append(normal, 0))
        along = jnp.sum(directions * axis, -1, keepdims=True)
        start = jnp.where(along < 0, -axis, axis)
        swing = jnp.concatenate([jnp.cross(start, directions), 1 + jnp.abs(along)], -1)
        swing = quaternion.to_matrix(swing)
        return jnp.where(along[..., None] < 0, matmul(swing, half_turn), swing)

    @scoring
    def log_prob(self, x: Points) -> Scalars:
        directions = matmul(as_queries(self.manifold, x), self._axis)
        return self.base.log_prob(directions) + Sphere(3).log_volume - SO3().log_volume

    def _scatter(self, key: PRNGKeyArray, directions: Points) -> Points:
        dtype = directions.dtype
        angles = jax.random.uniform(key, (*directions.shape[:-1], 1), dtype, -math.pi, math.pi)
        return matmul(self._pointing(directions), so3.exp(angles * self._axis.astype(dtype)))

    @searching()
    def mode(self) -> Points:
        """A rotation on the highest ring."""
        return self._pointing(self.base.mode())

    @searching("k", "beams")
    def top_k(self, k: int, beams: int | None = None) -> Best:
        """A rotation on each of the highest rings."""
        directions, scores = self.base.top_k(k, beams)
        points = self._pointing(directions)
        return points, jnp.where(scores == -jnp.inf, scores, self.log_prob(points))
