"""Euler angles on lanes.

Renaming and mirroring axes turns each of the 24 sequences into ``Rx Ry Rz`` or ``Rx Ry Rx``, and
turns about fixed axes are turns about the body's own, transposed and backward.
"""

import re
from typing import NamedTuple

import jax.numpy as jnp

from manijax.geometry._angles import angle, chord, cos, sin
from manijax.geometry._lanes import Lane, Matrix, Vector, one_or_nan, settle, transpose


class Axes(NamedTuple):
    """A sequence. ``order`` is its first two axes and then the other one."""

    order: tuple[int, int, int]
    sign: int
    repeats: bool
    fixed: bool

    def mirrored(self, m: Matrix) -> Matrix:
        m = [
            [-e if self.sign < 0 and (i == 2) != (j == 2) else e for j, e in enumerate(row)]
            for i, row in enumerate(m)
        ]
        return transpose(m) if self.fixed else m


def parse(sequence: str, least: int) -> Axes:
    """Read a sequence of ``least`` to 3 letters."""
    pattern = f"[xyz]{{{least},3}}|[XYZ]{{{least},3}}"
    valid = isinstance(sequence, str) and re.fullmatch(pattern, sequence)
    if not valid or re.search(r"(.)\1", sequence):
        raise ValueError(
            f"sequence must be {'1 to ' * (least < 3)}3 letters of 'XYZ' (the body's own axes) or "
            f"of 'xyz' (fixed axes), with no two alike in a row, got {sequence!r}"
        )
    i, *others = ("xyz".index(letter) for letter in sequence.lower())
    j = others[0] if others else (i + 1) % 3
    fixed = sequence.islower()
    sign = 1 if (j == (i + 1) % 3) != fixed else -1
    return Axes((i, j, 3 - i - j), sign, others[1:] == [i], fixed)


def to_matrix(axes: Axes, angles: Vector) -> Matrix:
    angles = [*angles, *[jnp.zeros_like(angles[0])] * (3 - len(angles))]
    ca, cb, cc = map(cos, angles)
    sa, sb, sc = map(sin, angles)
    x = [cb, sa * sb, -ca * sb]
    y = [0 * ca, ca, sa]
    z = [sb, -sa * cb, ca * cb]

    def turned(u: Vector, v: Vector, sine: Lane) -> list[Vector]:
        return [
            [cc * p + sine * q for p, q in zip(u, v)],
            [cc * q - sine * p for p, q in zip(u, v)],
        ]

    columns = [x, *turned(y, z, sc)] if axes.repeats else [*turned(x, y, axes.sign * sc), z]
    m = axes.mirrored(transpose(columns))
    place = [axes.order.index(axis) for axis in range(3)]
    return [[m[i][j] for j in place] for i in place]


def from_matrix(axes: Axes, r: Matrix) -> list[Lane]:
    """The first angle is found from what the third leaves, so it makes up for the third's error."""
    one = one_or_nan(entry for row in r for entry in row)
    top, middle, bottom = axes.mirrored([[r[i][j] for j in axes.order] for i in axes.order])
    # The third turn mixes the column of y with one other.
    other, along = (2, 0) if axes.repeats else (0, 2)
    sine, cosine, height = settle(one, top[1] if axes.repeats else -top[1], top[other], top[along])
    size = chord(sine, cosine)
    locked = size < 4 * jnp.finfo(size.dtype).eps
    sine = jnp.where(locked, 0, sine)
    cosine = jnp.where(locked, 1, cosine)
    mix = -sine if axes.repeats else sine
    first = angle(*settle(one, *(cosine * row[1] + mix * row[other] for row in (bottom, middle))))
    if axes.repeats:
        return [first, angle(size, height), angle(sine, cosine)]
    return [first, angle(height, size), angle(axes.sign * sine, cosine)]
