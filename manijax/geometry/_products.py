"""Products of many small matrices, written out, with derivatives that are such products too.

Past 3×3, XLA's batched product takes a microsecond an item on a CPU. So would the automatic
derivative of a product that is written out, since it reduces along short axes.
"""

import functools

import jax.numpy as jnp
from jaxtyping import Array, Float

from manijax._core.arrays import AnyArray
from manijax._core.primitive import Rule
from manijax._core.sharding import broadcast
from manijax.geometry import _lanes as lanes


def _value(a: Array, b: Array) -> Array:
    if a.shape[-1] > lanes.UNROLLED:
        return jnp.sum(a[..., None] * b[..., None, :, :], -2)
    terms = (a[..., :, k, None] * b[..., None, k, :] for k in range(a.shape[-1]))
    return functools.reduce(jnp.add, terms)


def _tangent(_: Array, primals: list[Array], tangents: list[Array]) -> Array:
    return product(tangents[0], primals[1]) + product(tangents[1].mT, primals[0].mT).mT


def _transpose(cotangent: Array, b: Array) -> Array:
    return product(cotangent, b.mT)


def product(a: Float[AnyArray, "*batch n k"], b: Float[AnyArray, "*batch k m"]) -> Array:
    """``a @ b``, for equal batch axes."""
    return Rule(_value, _tangent, (a.shape[-2], b.shape[-1]), transpose=_transpose)(a, b)


def transformed(m: Float[AnyArray, "*#batch n k"], v: Float[AnyArray, "*#batch k"]) -> Array:
    """``m @ v`` for vectors, and all NaN for an item that is not finite."""
    m, column = broadcast(m, v[..., None], ndim=2)
    result = product(m, column)[..., 0]
    return result + lanes.zero_or_nan([lanes.entries(result)])[..., None]
