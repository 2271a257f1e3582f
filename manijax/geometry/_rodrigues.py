"""Rotation vectors, quaternions and matrices on lanes: what SO(3), SE(3) and quaternions share."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax

from manijax.geometry._lanes import Lane, Matrix, Vector, dot, largest, one_or_nan, settle

# 2π in pieces so short that a whole number of turns times each but the last is exact.
_TURN = (6.0, 0.28125, 0.001953125, -1.7817820413523074e-05)


def series(x: Lane, coefficient: Callable[[int], float], terms: int = 7) -> Lane:
    """``sum(coefficient(k) * (-x)**k)``, with ``terms`` terms in float32, twice that in float64.

    Unlike a closed form in the angle, a series in its square is smooth at 0, and it vectorises.
    """
    terms *= jnp.finfo(x.dtype).bits // 32
    total = jnp.full_like(x, coefficient(terms - 1))
    for k in reversed(range(terms - 1)):
        total = coefficient(k) - x * total
    return total


def sinc_of_root(square: Lane) -> Lane:
    """``sin(h) / h`` from ``h²``, for ``|h| <= π/2``."""
    return series(square, lambda k: 1 / math.factorial(2 * k + 1))


def arctan_of_root(square: Lane) -> Lane:
    """``arctan(t) / t`` from ``t²``, for ``|t| <= tan(π/8)``."""
    return series(square, lambda k: 1 / (2 * k + 1), 10)


class HalfAngle(NamedTuple):
    """A rotation vector as the unit quaternion ``(sine * w, cosine)``, of either sign."""

    w: Vector
    square: Lane
    sine: Lane
    cosine: Lane

    def matrix(self) -> Matrix:
        return quaternion_to_matrix([*(self.sine * entry for entry in self.w), self.cosine])


def half_angle(w: Vector) -> HalfAngle:
    # Shortening a vector whose square would overflow loses nothing: its angle is all rounding.
    limit = float(jnp.finfo(w[0].dtype).max) ** 0.25
    shorten = lax.stop_gradient(limit / jnp.maximum(largest(w), limit))
    w = [entry * shorten for entry in w]
    square = dot(w, w)
    near = square < math.pi**2
    angle = jnp.sqrt(jnp.where(near, 1, square))
    turns = lax.round(angle * (0.5 / math.pi), lax.RoundingMethod.TO_NEAREST_EVEN)
    rest = angle
    for piece in _TURN:
        rest = rest - turns * piece
    half = jnp.clip(rest / 2, -1.7, 1.7)
    half_square = jnp.where(near, square / 4, half * half)
    sine = sinc_of_root(half_square) * jnp.where(near, 0.5, half / angle)
    return HalfAngle(w, square, sine, series(half_square, lambda k: 1 / math.factorial(2 * k)))


def quaternion_to_matrix(q: Vector) -> Matrix:
    """The rotation of a quaternion of any moderate length."""
    x, y, z, w = q
    k = 2 / dot(q, q)
    return [
        [1 - k * (y * y + z * z), k * (x * y - z * w), k * (x * z + y * w)],
        [k * (x * y + z * w), 1 - k * (x * x + z * z), k * (y * z - x * w)],
        [k * (x * z - y * w), k * (y * z + x * w), 1 - k * (x * x + y * y)],
    ]


def matrix_to_quaternion(r: Matrix) -> list[Lane]:
    """The unit quaternion with ``w >= 0``: the longest row of ``4 q qᵀ``, which is linear in r."""
    one = one_or_nan(entry for row in r for entry in row)
    (a, b, c), (d, e, f), (g, h, i) = r
    a, e, i, wx, wy, wz = settle(one, a, e, i, h - f, c - g, d - b)
    xy, xz, yz = b + d, c + g, f + h
    outer = (
        (1 + a - e - i, xy, xz, wx),
        (xy, 1 - a + e - i, yz, wy),
        (xz, yz, 1 - a - e + i, wz),
        (wx, wy, wz, 1 + a + e + i),
    )
    q = [jnp.where(i < 0, jnp.where(a > e, x, y), jnp.where(a < -e, z, w)) for x, y, z, w in outer]
    inverse = lax.rsqrt(dot(q, q))
    inverse = jnp.where(q[3] < 0, -inverse, inverse)
    return [entry * inverse for entry in q]


def rotation_vector(r: Matrix) -> list[Lane]:
    """The logarithm of a rotation, of length π at most."""
    *v, w = matrix_to_quaternion(r)
    # Two halvings bring the tangent of the half angle within reach of the arctangent's series.
    first = 1 + w
    second = first + jnp.sqrt(2 * first)
    inverse = 1 / second
    ratio = 8 * inverse * arctan_of_root(dot(v, v) * inverse * inverse)
    return [entry * ratio for entry in v]
