"""Quaternions in the order x, y, z, w, or w, x, y, z if ``scalar_first``.

``q`` and ``-q`` are the same rotation.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from manijax._core.arrays import AnyArray, expect, kernel_with
from manijax.geometry import _lanes as lanes
from manijax.geometry import _rodrigues
from manijax.geometry._lanes import Lane, Vector

__all__ = ["conjugate", "from_matrix", "multiply", "to_matrix"]

Quaternions = Float[Array, "*batch 4"]
QuaternionsLike = Float[AnyArray, "*batch 4"]


def _read(q: QuaternionsLike, scalar_first: bool) -> list[Lane]:
    given = lanes.entries(q)
    return [*given[1:], given[0]] if scalar_first else given


def _written(q: Vector, scalar_first: bool) -> Quaternions:
    return lanes.pack_vector([q[3], *q[:3]] if scalar_first else q)


@kernel_with("scalar_first")
def from_matrix(r: Float[AnyArray, "*batch 3 3"], *, scalar_first: bool = False) -> Quaternions:
    """The unit quaternion of a rotation matrix, with ``w >= 0``."""
    expect((3, 3), r=r)
    return _written(_rodrigues.matrix_to_quaternion(lanes.rows(r)), scalar_first)


@kernel_with("scalar_first")
def to_matrix(q: QuaternionsLike, *, scalar_first: bool = False) -> Float[Array, "*batch 3 3"]:
    """The rotation matrix of a quaternion of any length. The zero quaternion gives the identity."""
    expect((4,), q=q)
    given = _read(q, scalar_first)
    scale = lanes.scale_of([given])
    x, y, z, w = (entry * scale for entry in given)
    w = jnp.where(lanes.largest([x, y, z, w]) == 0, 1, w)
    return lanes.weave(_rodrigues.quaternion_to_matrix([x, y, z, w]))


@kernel_with("scalar_first")
def multiply(p: QuaternionsLike, q: QuaternionsLike, *, scalar_first: bool = False) -> Quaternions:
    """The Hamilton product: the rotation ``q``, then ``p``."""
    expect((4,), p=p, q=q)
    (*a, s), (*b, t) = (_read(u, scalar_first) for u in jnp.broadcast_arrays(p, q))
    vector = [s * y + t * x + c for x, y, c in zip(a, b, lanes.cross(a, b))]
    return _written([*vector, s * t - lanes.dot(a, b)], scalar_first)


@kernel_with("scalar_first")
def conjugate(q: QuaternionsLike, *, scalar_first: bool = False) -> Quaternions:
    """The inverse rotation."""
    expect((4,), q=q)
    x, y, z, w = _read(q, scalar_first)
    return _written([-x, -y, -z, w], scalar_first)
