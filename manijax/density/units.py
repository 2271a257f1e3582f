"""Both spaces of the densities as unit vectors: a direction is one, and a rotation has one."""

from jaxtyping import Array, Float

from manijax._core.arrays import expect
from manijax.geometry import SO3, Sphere, quaternion, sphere
from manijax.geometry.protocols import Points

Space = SO3 | Sphere


def check_space(manifold: object) -> None:
    if manifold not in (SO3(), Sphere(3)):
        raise ValueError(f"densities live on SO3() or Sphere(3), got {manifold!r}")


def unit_size(manifold: Space) -> int:
    return 4 if manifold == SO3() else 3


def to_unit(manifold: Space, x: Points) -> Float[Array, "*batch d"]:
    expect(manifold.shape, x=x)
    return quaternion.from_matrix(x) if manifold == SO3() else sphere.project(x)


def from_unit(manifold: Space, vector: Float[Array, "*batch d"]) -> Points:
    """The point of a vector of any length."""
    return quaternion.to_matrix(vector) if manifold == SO3() else sphere.project(vector)
