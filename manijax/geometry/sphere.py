"""Unit vectors in any dimension."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from manijax._core.arrays import at_least, expect, kernel, method, norm, scaled, unit_scale
from manijax.geometry import _lanes as lanes
from manijax.geometry import son
from manijax.geometry._angles import angle, chord
from manijax.geometry.protocols import Scalars, Step

__all__ = ["Sphere", "distance", "exp_step", "project"]

Vectors = Float[Array, "*batch d"]


@kernel
def project(u: Vectors) -> Vectors:
    """``u / |u|`` at any scale. The zero vector gives the first axis."""
    expect(("d",), u=u)
    tiny = jnp.finfo(u.dtype).tiny
    if u.shape[-1] <= lanes.SHORT:
        v = lanes.entries(u)
        largest = lanes.largest(v)
        v = [entry * unit_scale(largest) for entry in v]
        v[0] = jnp.where(largest < tiny, 1, v[0])
        length = jnp.sqrt(lanes.dot(v, v))
        return lanes.pack_vector([entry / length for entry in v])
    largest = jnp.max(jnp.abs(u), -1, keepdims=True)
    first_axis = lax.broadcasted_iota(jnp.int32, u.shape, u.ndim - 1) == 0
    u = jnp.where(first_axis & (largest < tiny), 1, u * unit_scale(largest))
    return u * lax.rsqrt(jnp.sum(u * u, -1, keepdims=True))


@kernel
def exp_step(x: Vectors, c: Float[Array, "*batch m"], dt: Step = 1.0) -> Vectors:
    """Rotate ``x`` by ``son.exp(dt * c)``. In three dimensions ``c`` is a rotation vector."""
    expect(("d",), x=x)
    return son.rotate(x[..., None], scaled(dt, c))[..., 0]


@kernel
def distance(x: Vectors, y: Vectors) -> Scalars:
    """The angle between two unit vectors in radians, accurate near 0 and near π."""
    expect(("d",), x=x)
    expect(x.shape[-1:], y=y)
    x, y = jnp.broadcast_arrays(x, y)
    short = x.shape[-1] <= lanes.SHORT
    return 2 * angle(*(chord(*lanes.entries(u)) if short else norm(u) for u in (x - y, x + y)))


@dataclass(frozen=True)
class Sphere:
    """Unit vectors with ``d`` entries, so ``Sphere(3)`` is S². The distance is the angle."""

    d: int

    def __post_init__(self) -> None:
        at_least(2, d=self.d)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.d,)

    @property
    def algebra_dim(self) -> int:
        return son.algebra_dim(self.d)

    def project(self, u: Vectors) -> Vectors:
        expect(self.shape, u=u)
        return project(u)

    def exp_step(
        self, x: Vectors, coefficients: Float[Array, "*batch m"], dt: Step = 1.0
    ) -> Vectors:
        expect(self.shape, x=x)
        return exp_step(x, coefficients, dt)

    @method
    def project_tangent(self, x: Vectors, v: Vectors) -> Vectors:
        expect(self.shape, x=x, v=v)
        x, v = jnp.broadcast_arrays(x, v)
        return v - x * jnp.sum(x * v, -1, keepdims=True)

    @method
    def violation(self, x: Vectors) -> Scalars:
        expect(self.shape, x=x)
        return jnp.abs(norm(x) - 1)

    def distance(self, x: Vectors, y: Vectors) -> Scalars:
        expect(self.shape, x=x)
        return distance(x, y)

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Vectors:
        """Uniform directions."""
        return project(jax.random.normal(key, (*shape, self.d)))
