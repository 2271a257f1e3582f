"""The left Jacobians of SO(3), SE(3) and SE(2), and their inverses, on lanes."""

import jax
import jax.numpy as jnp
from jax import lax

from manijax.geometry import _lanes as lanes
from manijax.geometry._lanes import Lane, Matrix, Vector
from manijax.geometry._rodrigues import half_angle


def of_rotation(w: Vector, inverse: bool) -> list[list[Lane]]:
    half = half_angle(w)
    first, second = (-0.5, half.inverse_second()) if inverse else (half.first(), half.second())
    x, y, z = half.w
    xy = second * x * y
    xz = second * x * z
    yz = second * y * z
    return [
        [1 - second * (y * y + z * z), xy - first * z, xz + first * y],
        [xy + first * z, 1 - second * (x * x + z * z), yz - first * x],
        [xz - first * y, yz + first * x, 1 - second * (x * x + y * y)],
    ]


def triangular(diagonal: Matrix, corner: Matrix) -> Matrix:
    """``[[diagonal, corner], [0, diagonal]]``."""
    zeros = [0 * lax.stop_gradient(diagonal[0][0])] * 3
    return [*([*a, *b] for a, b in zip(diagonal, corner)), *([*zeros, *a] for a in diagonal)]


def of_motion(twist: Vector, inverse: bool) -> Matrix:
    """The corner block is the rotation's block, differentiated along the translation."""
    both = jax.jvp(lambda w: of_rotation(w, inverse), [list(twist[3:])], [list(twist[:3])])
    one = lanes.one_or_nan(twist)
    return triangular(*([[entry * one for entry in row] for row in block] for block in both))


def of_plane_motion(twist: Vector, inverse: bool) -> Matrix:
    """The rows and columns of `of_motion` that keep to the plane."""
    x, y, turn = twist
    half = half_angle([turn])
    first, second = (-0.5, half.inverse_second()) if inverse else (half.first(), half.second())
    along = 1 - second * half.square
    across = first * half.w[0]
    bend = second * half.w[0]
    zero = jnp.zeros_like(turn)
    top = [[along, -across, bend * x + first * y], [across, along, bend * y - first * x]]
    return lanes.whole([*top, [zero, zero, zero + 1]], [twist])
