"""Directions and rotations as unit vectors: a direction is one, and a rotation has one."""

from jaxtyping import Array, Float

from manijax._core.arrays import expect
from manijax.geometry import SO3, Sphere, quaternion, sphere
from manijax.geometry.protocols import Points

Round = SO3 | Sphere


def check_round(chart: str, manifold: object) -> None:
    if not isinstance(manifold, Round):
        raise ValueError(f"a {chart} covers SO3() or a Sphere, got {manifold!r}")


def unit_size(manifold: Round) -> int:
    return manifold.d if isinstance(manifold, Sphere) else 4


def to_unit(manifold: Round, x: Points) -> Float[Array, "*batch d"]:
    expect(manifold.shape, x=x)
    return sphere.project(x) if isinstance(manifold, Sphere) else quaternion.from_matrix(x)


def from_unit(manifold: Round, vector: Float[Array, "*batch d"]) -> Points:
    """The point of a vector of any length."""
    return sphere.project(vector) if isinstance(manifold, Sphere) else quaternion.to_matrix(vector)
