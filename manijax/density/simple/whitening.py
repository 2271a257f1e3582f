"""Coordinates in units of a scale matrix.

They come as lanes: a list with one array for each coordinate. XLA then works along the batch,
which on a CPU is several times as fast as along a short last axis.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from manijax._core.arrays import norm
from manijax.geometry.protocols import Scalars

Lanes = list[Scalars]
_UNROLLED = 16

exact_einsum = functools.partial(jnp.einsum, precision="highest")


class Whitening(NamedTuple):
    """The inverse of a scale, and the logarithm of the scale's determinant."""

    inverse: Float[Array, "*batch dim dim"]
    log_determinant: Scalars

    @staticmethod
    def of(scale: Float[Array, "*batch dim dim"]) -> "Whitening":
        # Rows in different units are evened out first.
        unit = norm(scale)
        even = scale / unit[..., None]
        log_determinant = jnp.linalg.slogdet(even)[1] + jnp.log(unit).sum(-1)
        return Whitening(jnp.linalg.inv(even) / unit[..., None, :], log_determinant)

    def __call__(self, v: Lanes) -> Lanes:
        if len(v) > _UNROLLED:
            return lanes(exact_einsum("...ij,...j->...i", self.inverse, jnp.stack(v, -1)))
        rows = jnp.unstack(self.inverse, axis=-2)
        return [dot(lanes(row), v) for row in rows]


def lanes(v: Float[Array, "*batch dim"]) -> Lanes:
    return list(jnp.unstack(v, axis=-1))


def dot(a: Lanes, b: Lanes) -> Scalars:
    return functools.reduce(jnp.add, map(jnp.multiply, a, b))
