"""Angles between points of a compact set, in arithmetic that XLA vectorises.

Its own arctangent and its sums along a short axis run an item at a time on a CPU. Each function
has its derivative in closed form, since that of a series would be copied into every consumer.
"""

import jax.numpy as jnp

from manijax.geometry import _lanes as lanes
from manijax.geometry._lanes import Lane
from manijax.geometry._primitive import Rule
from manijax.geometry._rodrigues import arctan_of_root

# A fixed scale saves a pass over the data. In float32 it serves lengths from 1e-28 to 1e10.
_SCALE = 2.0**30


def _over(a: Lane, b: Lane) -> Lane:
    return a / jnp.where(b == 0, 1, b)


def _length(*v: Lane) -> Lane:
    scaled = [entry * _SCALE for entry in v]
    return jnp.sqrt(lanes.dot(scaled, scaled)) / _SCALE


def _length_tangent(size: Lane, primals: list[Lane], tangents: list[Lane]) -> Lane:
    return lanes.dot([_over(entry, size) for entry in primals], tangents)


# ``chord(*entries)`` is the length of a vector of moderate size, with gradient 0 at 0.
chord = Rule(_length, _length_tangent)


def _angle(sine: Lane, cosine: Lane) -> Lane:
    across = jnp.abs(cosine)
    t = _over(jnp.minimum(sine, across), jnp.maximum(sine, across))
    half = t / (1 + jnp.sqrt(1 + t * t))
    turn = 2 * half * arctan_of_root(half * half)
    turn = jnp.where(sine > across, jnp.pi / 2 - turn, turn)
    return jnp.where(cosine < 0, jnp.pi - turn, turn)


def _angle_tangent(_: Lane, primals: list[Lane], tangents: list[Lane]) -> Lane:
    (sine, cosine), square = primals, lanes.dot(primals, primals)
    return _over(cosine, square) * tangents[0] - _over(sine, square) * tangents[1]


# ``angle(sine, cosine)`` is ``arctan2``, for a sine that is not negative.
angle = Rule(_angle, _angle_tangent)
