"""Vectors of bounded length: a set with a boundary."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from manijax._core.arrays import AnyArray, at_least, expect, method, norm
from manijax._core.sharding import broadcast
from manijax.geometry import sphere
from manijax.geometry.protocols import Scalars

Vectors = Float[Array, "*batch d"]
VectorsLike = Float[AnyArray, "*batch d"]


@jax.tree_util.register_static
@dataclass(frozen=True)
class ClosedBall:
    """Vectors with ``d`` entries and length ``radius`` at most, with the Euclidean distance."""

    d: int
    radius: float = 1.0

    def __post_init__(self) -> None:
        at_least(1, d=self.d)
        if not 0 < self.radius < float("inf"):
            raise ValueError(f"radius must be positive and finite, got {self.radius}")

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.d,)

    @method
    def project(self, u: VectorsLike) -> Vectors:
        expect(self.shape, u=u)
        inside = norm(u)[..., None] <= self.radius
        return jnp.where(inside, u, self.radius * sphere.project(jnp.where(inside, 1, u)))

    @method
    def project_tangent(self, x: VectorsLike, v: VectorsLike) -> Vectors:
        """``v``, less its outward part where ``x`` is on the boundary."""
        expect(self.shape, x=x, v=v)
        x, v = broadcast(x, v)
        inside = norm(x)[..., None] < self.radius * (1 - 8 * jnp.finfo(x.dtype).eps)
        normal = sphere.project(jnp.where(inside, 1, x))
        outward = jnp.maximum(jnp.sum(normal * v, -1, keepdims=True), 0)
        return jnp.where(inside, v, v - outward * normal)

    @method
    def violation(self, x: VectorsLike) -> Scalars:
        expect(self.shape, x=x)
        return jnp.maximum(norm(x) / self.radius - 1, 0)

    @method
    def distance(self, x: VectorsLike, y: VectorsLike) -> Scalars:
        expect(self.shape, x=x, y=y)
        return norm(x - y)

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Vectors:
        """Uniform in the ball: the shadow of a uniform point on a sphere two dimensions up."""
        direction = sphere.project(jax.random.normal(key, (*shape, self.d + 2)))
        return self.radius * direction[..., : self.d]
