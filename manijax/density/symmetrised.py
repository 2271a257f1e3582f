"""A density that cannot tell apart the poses of a symmetric body."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from manijax._core.arrays import matmul
from manijax.density.base import Best, Density, Rows, as_points, gather
from manijax.density.peaks import best_peaks
from manijax.geometry import SE3, SO3, Product, Sphere
from manijax.geometry.protocols import Points, Scalars


def turned(space: Any, x: Points, s: Float[Array, "*#batch 3 3"], factor: int = 0) -> Points:
    """``x @ s``. A direction is one row. A pose's last column stays, as do other factors."""
    if isinstance(space, Product):
        parts = space.split(x)
        parts[factor] = turned(space.factors[factor], parts[factor], s)
        batch = parts[factor].shape[: parts[factor].ndim - len(space.factors[factor].shape)]
        shapes = [(*batch, *one.shape) for one in space.factors]
        return space.join(*map(jnp.broadcast_to, parts, shapes))
    if space not in (SO3(), SE3(), Sphere(3)):
        raise ValueError(f"a symmetry acts on SO3(), SE3() or Sphere(3), got {space!r}")
    is_row = len(space.shape) == 1
    rows = x[..., None, :] if is_row else x
    product = matmul(rows[..., :3], s)
    rest = jnp.broadcast_to(rows[..., 3:], (*product.shape[:-1], rows.shape[-1] - 3))
    rows = jnp.concatenate([product, rest], -1)
    return rows[..., 0, :] if is_row else rows


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Symmetrised(Density):
    """The mean of ``base`` at ``x @ s``, over the rotations s of ``group``. It stays exact.

    The result is a density on the whole set, with a copy of each peak for each rotation. So a
    sharp one scores ``log(len(group))`` less than its base.

    Attributes:
        base: on SO(3); on SE(3), where the body turns about its own origin; or on S².
        group: as from ``geometry.symmetry.group``. On S² it may also mirror, so ``[I, -I]`` makes
            a density of axes without sign. Any other matrix gives NaN.
        factor: on a ``Product``, the one that the group acts on.
    """

    base: Density
    group: Float[Array, "k 3 3"]
    factor: int = field(default=0, metadata={"static": True})

    @property
    def manifold(self) -> Any:
        return self.base.manifold

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.base.batch_shape

    @property
    def _turns(self) -> Float[Array, "k 3 3"]:
        group = jnp.asarray(self.group)
        if group.shape[1:] != (3, 3) or not len(group):
            raise ValueError(f"group must have shape (k, 3, 3), got {group.shape}")
        space, faults = self.manifold, SO3().violation(group)
        if (space.factors[self.factor] if isinstance(space, Product) else space) == Sphere(3):
            faults = jnp.minimum(faults, SO3().violation(-group))
        return jnp.where(faults.max() < 1e-2, group, jnp.nan)

    def _turned(self, x: Points, s: Float[Array, "*#batch 3 3"]) -> Points:
        return turned(self.manifold, x, s, self.factor)

    @jax.jit
    def log_prob(self, x: Points) -> Scalars:
        x = as_points(self.manifold, x)
        each = jax.lax.map(lambda s: self.base.log_prob(self._turned(x, s)), self._turns)
        return jax.nn.logsumexp(each, 0) - math.log(len(each))

    @functools.partial(jax.jit, static_argnames="shape")
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Points:
        choice_key, key = jax.random.split(key)
        x, turns = self.base.sample(key, shape), self._turns
        leading = x.shape[: x.ndim - len(self.manifold.shape)]
        return self._turned(x, turns[jax.random.randint(choice_key, leading, 0, len(turns))].mT)

    @functools.partial(jax.jit, static_argnames=("k", "beams"))
    def top_k(self, k: int, beams: int | None = None) -> Best:
        """The base's peaks and their copies, where the density is highest."""
        points, scores = self.base.top_k(k, beams)
        # Copies score alike, so the best peaks are ranked before they are copied.
        scores = jnp.where(scores == -jnp.inf, scores, self.log_prob(points))
        rank = jnp.argsort(-scores, 0)
        points, real = gather(points, rank), gather(scores, rank) != -jnp.inf
        copies = jax.vmap(lambda s: self._turned(points, s.mT), out_axes=1)(self._turns)
        copies = copies.reshape(k * len(self._turns), *points.shape[1:])
        return best_peaks(self, copies, jnp.repeat(real, len(self._turns), 0), k)

    @jax.jit
    def mode(self) -> Points:
        """Of the base's peaks, the one where this density is highest."""
        points, _ = self.base.top_k(2)
        return gather(points, jnp.argmax(self.log_prob(points), 0)[None])[0]

    def take(self, rows: Rows) -> Self:
        return replace(self, base=self.base.take(rows))
