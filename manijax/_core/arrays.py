"""What every function of arrays does with its arguments: shapes, precision, scale and NaN."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from manijax._core.sharding import Function, broadcast, spec_of

# What a public function takes. What it returns is always JAX's.
AnyArray = Array | np.ndarray


def kernel_with(*options: str) -> Callable[[Function], Function]:
    """`kernel` for a function whose named arguments are hashable options, and not arrays."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def in_working_precision(*args: Any, **kwargs: Any) -> Any:
            call = signature.bind(*args, **kwargs)
            arrays = {
                name: jnp.asarray(value)
                for name, value in call.arguments.items()
                if name not in options and value is not None
            }
            expect_real(**arrays)
            dtype = jnp.result_type(*arrays.values(), float)
            working = jnp.promote_types(dtype, jnp.float32)
            call.arguments.update({name: a.astype(working) for name, a in arrays.items()})
            return jax.tree.map(lambda a: a.astype(dtype), function(*call.args, **call.kwargs))

        return cast(Function, jax.jit(in_working_precision, static_argnames=options))

    return decorate


def kernel(function: Function) -> Function:
    """Jit a function of arrays. It runs in float32 at least and returns its arguments' dtype."""
    return kernel_with()(function)


def method(function: Function) -> Function:
    """`kernel` for a method of a hashable object."""
    return kernel_with("self")(function)


def expect_real(**arrays: Any) -> None:
    """Raise if an array is complex, since a cast would drop its imaginary part."""
    for name, array in arrays.items():
        if jnp.iscomplexobj(array):
            raise TypeError(f"{name} must be real, got complex numbers")


def expect(shape: tuple[int | str, ...], **arrays: AnyArray) -> None:
    """Raise unless each array is real and ends in ``shape``. A string stands for any length."""
    expect_real(**arrays)
    for name, array in arrays.items():
        tail = jnp.shape(array)[max(jnp.ndim(array) - len(shape), 0) :]
        fits = all(n > 0 if isinstance(want, str) else n == want for n, want in zip(tail, shape))
        if len(tail) != len(shape) or not fits:
            wanted = ", ".join(map(str, ("...", *shape)))
            raise ValueError(f"{name} must have shape ({wanted}), got {jnp.shape(array)}")


def at_least(least: int, **sizes: int) -> None:
    """Raise unless each size is a whole number, ``least`` or more."""
    for name, size in sizes.items():
        if not hasattr(size, "__index__") or size < least:
            raise ValueError(f"{name} must be an integer of at least {least}, got {size!r}")


def scaled(dt: ArrayLike, c: Float[AnyArray, "*batch m"]) -> Float[Array, "*batch m"]:
    """``dt * c``, with one step size for all items or one for each."""
    return jnp.asarray(dt, c.dtype)[..., None] * c


def unit_scale(largest: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    """The power of two that brings a magnitude near 1. It is 1 for 0, and NaN if not finite.

    Multiplying by it is exact, and keeps squares from overflowing or vanishing.
    """
    largest = lax.stop_gradient(largest)
    info = jnp.finfo(largest.dtype)
    bits = lax.bitcast_convert_type(largest, jnp.dtype(f"int{info.bits}"))
    power = lax.bitcast_convert_type((bits >> info.nmant) << info.nmant, largest.dtype)
    power = jnp.where(power < info.tiny, 1, jnp.minimum(power, 1 / info.tiny))
    return 1 / jnp.where(jnp.isfinite(largest), power, jnp.nan)


def norm(u: Float[AnyArray, "*batch d"]) -> Float[Array, "*batch"]:
    """The length of a vector at any scale, with gradient 0 at 0."""
    scale = unit_scale(jnp.max(jnp.abs(u), -1))
    square = jnp.sum(jnp.square(u * scale[..., None]), -1)
    return jnp.where(square == 0, 0, jnp.sqrt(jnp.where(square == 0, 1, square))) / scale


def frobenius(u: Float[AnyArray, "*batch n m"]) -> Float[Array, "*batch"]:
    """`norm` of a matrix's entries."""
    return norm(u.reshape(*u.shape[:-2], u.shape[-2] * u.shape[-1]))


def nan_unless_finite(result: AnyArray, ndim: int, *inputs: AnyArray) -> Array:
    """Make a whole item NaN where an input, of items with ``ndim`` axes, is not finite."""
    for u in inputs:
        finite = jnp.all(jnp.isfinite(u), tuple(range(-ndim, 0)), keepdims=True)
        result = jnp.where(finite, result, jnp.nan)
    return jnp.asarray(result)


def matmul(a: Float[AnyArray, "*#batch n k"], b: Float[AnyArray, "*#batch k m"]) -> Array:
    """A product that TF32 never touches."""
    if any(spec_of(a) + spec_of(b)):
        a, b = broadcast(a, b, ndim=2)
    return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)


def symmetric(u: Float[AnyArray, "*batch n n"]) -> Float[Array, "*batch n n"]:
    """The symmetric part."""
    return jnp.add(u / 2, u.mT / 2)


def identity_like(u: Float[AnyArray, "*batch n m"]) -> Float[Array, "*batch m m"]:
    """Identity matrices with the batch axes, dtype and column count of ``u``."""
    return broadcast(u, jnp.eye(u.shape[-1], dtype=u.dtype), ndim=2)[1]


def orthonormality_error(x: Float[AnyArray, "*batch d p"]) -> Float[Array, "*batch"]:
    """The largest entry of ``|x.T @ x - I|``."""
    return jnp.max(jnp.abs(matmul(x.mT, x) - identity_like(x)), (-2, -1))


def frame_tangent(x: Float[AnyArray, "*batch d p"], v: Float[AnyArray, "*batch d p"]) -> Array:
    """The part of ``v`` that keeps the columns of ``x`` orthonormal."""
    return jnp.subtract(v, matmul(x, symmetric(matmul(x.mT, v))))
