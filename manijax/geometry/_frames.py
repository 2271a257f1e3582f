"""Rotations made from two vectors of any length, on lanes."""

import jax.numpy as jnp
from jax import lax

from manijax._core.arrays import unit_scale
from manijax.geometry._closed_form import complete
from manijax.geometry._lanes import Lane, Matrix, Vector, cross, dot, largest, one_or_nan, settle
from manijax.geometry._rodrigues import quaternion_to_matrix


def _direction(v: Vector, one: Lane) -> list[Lane]:
    """``v / |v|`` at any scale, or the first axis."""
    size = largest(v)
    x, *rest = (entry * unit_scale(size) for entry in v)
    v = [jnp.where(size < jnp.finfo(size.dtype).tiny, 1, x), *rest]
    length = jnp.sqrt(dot(v, v)) * one
    return lax.optimization_barrier([entry / length for entry in v])


def gram_schmidt(a: Vector, b: Vector) -> Matrix:
    """Three right-handed axes: the first along ``a``, and the second in its plane with ``b``."""
    one = one_or_nan([*a, *b])
    x = _direction(a, one)
    scale = unit_scale(largest(b))
    # A cross product with x is perpendicular to it, whatever rounding did to the other factor.
    y = cross(settle(one, *cross(x, [entry * scale for entry in b])), x)
    parallel = dot(y, y) < (4 * jnp.finfo(one.dtype).eps) ** 2
    y = settle(one, *(jnp.where(parallel, spare, entry) for spare, entry in zip(complete(x)[1], y)))
    length = jnp.sqrt(dot(y, y))
    y = [entry / length for entry in y]
    return [x, y, cross(x, y)]


def shortest_turn(start: Vector, end: Vector) -> Matrix:
    """The least rotation that takes one direction to another; one of them, if they are opposite."""
    one = one_or_nan([*start, *end])
    a = _direction(start, one)
    b = _direction(end, one)
    # The quaternion is (a × b, 1 + a · b), written in the sum, where nothing cancels.
    middle = settle(one, *(x + y for x, y in zip(a, b)))
    *axis, w = settle(one, *cross(a, middle), dot(middle, middle) / 2)
    opposite = dot(middle, middle) < (4 * jnp.finfo(one.dtype).eps) ** 2
    axis = [jnp.where(opposite, spare, entry) for spare, entry in zip(complete(a)[1], axis)]
    return quaternion_to_matrix([*axis, w])
