"""A density, zoomed and moved."""

import functools
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, PRNGKeyArray

from manijax._core.arrays import expect
from manijax.density.base import (
    Best,
    Density,
    Scored,
    as_queries,
    spread_over,
    spread_to,
)
from manijax.density.batching import Batched, drawing, register, scoring, searching
from manijax.density.peaks import best_peaks
from manijax.geometry import LocalCoordinates, coordinates_of
from manijax.geometry.protocols import Points, Scalars

Frames = Float[Array, "*batch_and_frame"]


@register
@dataclass(frozen=True)
class Placed(Batched):
    """``base``, shrunk about its origin by ``scale`` on each axis, then turned by ``frame``.

    The origin is the identity, zero, or on a sphere the last axis. The shrinking is a smooth map of
    the whole set, so the density stays exact. For a turn by θ, it multiplies ``tan(θ/2)``; for a
    direction at θ from the origin, ``tan θ``.

    Attributes:
        frame: where the origin goes: a point of the set. For a ``Sphere(d)`` it is a d×d rotation.
        scale: a positive number for each dimension: three on SO(3), two on S², and on SE(3) three
            for the position and then three for the rotation, along the frame's own axes.
    """

    base: Density
    frame: Frames
    scale: Float[Array, "*batch dim"]

    @property
    def manifold(self) -> Any:
        return self.base.manifold

    @property
    def _local(self) -> LocalCoordinates:
        local = coordinates_of(self.manifold)
        expect(local.frame_shape, frame=self.frame)
        expect((local.dim,), scale=self.scale)
        return local

    @property
    def reparameterised(self) -> bool:
        return self.base.reparameterised

    def parts(self) -> dict[str, int]:
        return {"base": 0, "frame": len(self._local.frame_shape), "scale": 1}

    def _place(self, x: Points) -> Points:
        return self._local.place(x, self.frame, self.scale)

    @scoring
    def log_prob(self, x: Points) -> Scalars:
        local, gain = self._local.unplace(as_queries(self.manifold, x), self.frame, self.scale)
        return self.base.log_prob(local) + gain

    @drawing
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Points:
        base, shape = spread_over(self.batch_shape, self.base, shape)
        return self._place(base.sample(key, shape))

    @drawing
    def scored_sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Scored:
        base, shape = spread_over(self.batch_shape, self.base, shape)
        x, score = base.scored_sample(key, shape)
        return self._place(x), score

    @searching()
    def mode(self) -> Points:
        """The base's mode, placed."""
        return self._place(self.base.mode())

    @searching("k", "beams")
    def top_k(self, k: int, beams: int | None = None) -> Best:
        """The base's peaks, placed, and the log-density there."""
        points, scores = spread_to(self.batch_shape, self.base.top_k(k, beams))
        return best_peaks(self, self._place(points), scores != -jnp.inf, k)


@register
@dataclass(frozen=True)
class Sheared(Placed):
    """As `Placed`, with the coordinates correlated after the shrinking. Frames are points.

    Attributes:
        decorrelation: undoes that. It is lower triangular with a diagonal of 1, and keeps volumes.
    """

    decorrelation: Float[Array, "*batch dim dim"]

    def parts(self) -> dict[str, int]:
        return super().parts() | {"decorrelation": 2}

    def _place(self, x: Points) -> Points:
        local = self._local
        v = self.scale * local.offset(local.origin(x.dtype), x)
        solve = functools.partial(solve_triangular, lower=True, unit_diagonal=True)
        v = jnp.vectorize(solve, signature="(n,n),(n)->(n)")(self.decorrelation, v)
        return local.shift(self.frame, v)

    @scoring
    def log_prob(self, x: Points) -> Scalars:
        local = self._local
        v = local.offset(self.frame, as_queries(self.manifold, x))
        u = jnp.einsum("...ij,...j->...i", self.decorrelation, v, precision="highest") / self.scale
        gain = local.log_jacobian(v) - local.log_jacobian(u) - jnp.log(self.scale).sum(-1)
        return self.base.log_prob(local.shift(local.origin(u.dtype), u)) + gain
