"""Quaternions in the order x, y, z, w. ``q`` and ``-q`` are the same rotation."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from manijax._core.arrays import expect, kernel
from manijax.geometry import _lanes as lanes
from manijax.geometry import _rodrigues

__all__ = ["conjugate", "from_matrix", "multiply", "to_matrix"]

Quaternions = Float[Array, "*batch 4"]


@kernel
def from_matrix(r: Float[Array, "*batch 3 3"]) -> Quaternions:
    """The unit quaternion of a rotation matrix, with ``w >= 0``."""
    expect((3, 3), r=r)
    return lanes.pack_vector(_rodrigues.matrix_to_quaternion(lanes.rows(r)))


@kernel
def to_matrix(q: Quaternions) -> Float[Array, "*batch 3 3"]:
    """The rotation matrix of a quaternion of any length. The zero quaternion gives the identity."""
    expect((4,), q=q)
    scale = lanes.scale_of([lanes.entries(q)])
    x, y, z, w = (entry * scale for entry in lanes.entries(q))
    w = jnp.where(lanes.largest([x, y, z, w]) == 0, 1, w)
    return lanes.pack(_rodrigues.quaternion_to_matrix([x, y, z, w]))


@kernel
def multiply(p: Quaternions, q: Quaternions) -> Quaternions:
    """The Hamilton product: the rotation ``q``, then ``p``."""
    expect((4,), p=p, q=q)
    (*a, s), (*b, t) = map(lanes.entries, jnp.broadcast_arrays(p, q))
    vector = [s * y + t * x + c for x, y, c in zip(a, b, lanes.cross(a, b))]
    return lanes.pack_vector([*vector, s * t - lanes.dot(a, b)])


@kernel
def conjugate(q: Quaternions) -> Quaternions:
    """The inverse rotation."""
    expect((4,), q=q)
    return jnp.concatenate([-q[..., :3], q[..., 3:]], -1)
