"""The exponential, logarithm and square root of symmetric matrices, smooth at equal eigenvalues.

Each is ``f(a, values, q)``, given a decomposition of ``a`` that is not differentiated. In the
eigenbasis, a first derivative multiplies each entry by a divided difference of f, written so that
nothing cancels. That map has a derivative in turn, in terms of these functions, so every order is
right. ``values`` are those of the argument for `exp`, and those of the result for the others.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from manijax._core.arrays import matmul, symmetric
from manijax._core.primitive import Rule
from manijax.geometry import _lanes as lanes
from manijax.geometry._rodrigues import series
from manijax.geometry._spectral import Matrices, Values, compose

Differences = Callable[[Array, Array], Array]


def _exp_differences(x: Array, y: Array) -> Array:
    """``(exp x - exp y) / (x - y)``."""
    gap = jnp.abs(x - y)
    small = series(jnp.minimum(gap, 0.5), lambda k: 1 / math.factorial(k + 1), 8)
    return jnp.exp(jnp.maximum(x, y)) * jnp.where(gap < 0.5, small, (1 - jnp.exp(-gap)) / gap)


def _log_differences(x: Array, y: Array) -> Array:
    return 1 / _exp_differences(x, y)


def _sqrt_differences(x: Array, y: Array) -> Array:
    return jnp.where(x + y == 0, 0, 1 / (x + y))


def _weigh(
    differences: Differences, e: Matrices, _: Matrices, values: Values, q: Matrices
) -> Array:
    """The symmetric part of ``e``, with its entries in the eigenbasis times the differences."""
    n = q.shape[-1]
    if n > 3:
        weights = differences(values[..., :, None], values[..., None, :])
        return symmetric(matmul(matmul(q, matmul(matmul(q.mT, e), q) * weights), q.mT))
    spectrum = lanes.entries(values)
    vectors = lanes.rows(q)
    one = lanes.one_or_nan(spectrum)
    inner = lanes.congruent(lanes.transpose(vectors), lanes.rows(symmetric(e)))
    upper = {
        (i, j): lanes.settle(one, inner[i][j] * differences(spectrum[i], spectrum[j]))[0]
        for j in range(n)
        for i in range(j + 1)
    }
    inner = [[upper[min(i, j), max(i, j)] for j in range(n)] for i in range(n)]
    return lanes.pack(lanes.congruent(vectors, inner))


def _exp_curvature(e: Matrices, de: Matrices, a: Matrices, values: Values, q: Matrices) -> Array:
    """The second derivative of `exp` at ``a``: the change of ``∫ exp(sa) e exp((1 - s)a) ds``."""
    nodes, widths = np.polynomial.legendre.leggauss(16 if a.dtype == jnp.float32 else 40)
    shares = jnp.asarray((nodes + 1) / 2, a.dtype)
    weights = jnp.asarray(widths / 2, a.dtype)

    def slope(a: Matrices) -> Matrices:
        powers = jax.vmap(lambda s: exp(s * a, s * values, q))(shares)
        terms = matmul(matmul(powers, symmetric(e)[None]), powers[::-1])
        return jnp.sum(jnp.expand_dims(weights, range(1, terms.ndim)) * terms, 0)

    return jax.jvp(slope, (a,), (de,))[1]


# Each slope is ``slope(e, m, values, q)``, where m is the matrix that ``values`` belong to.
def _exp_slope_tangent(_: Matrices, primals: list[Array], tangents: list[Array]) -> Matrices:
    e, *point = primals
    de, da, *_rest = tangents
    return _exp_slope(de, *point) + _exp_curvature(e, da, *point)


def _log_slope_tangent(x: Matrices, primals: list[Array], tangents: list[Array]) -> Matrices:
    _, *point = primals
    de, dl, *_rest = tangents
    return _log_slope(de - _exp_curvature(x, dl, *point), *point)


def _sqrt_slope_tangent(x: Matrices, primals: list[Array], tangents: list[Array]) -> Matrices:
    _, *point = primals
    de, ds, *_rest = tangents
    return _sqrt_slope(de - matmul(ds, x) - matmul(x, ds), *point)


def _slope(differences: Differences, tangent: Callable[..., Array]) -> Rule:
    rule: Rule = Rule(
        functools.partial(_weigh, differences), tangent, transpose=lambda *given: rule(*given)
    )
    return rule


_exp_slope = _slope(_exp_differences, _exp_slope_tangent)
_log_slope = _slope(_log_differences, _log_slope_tangent)
_sqrt_slope = _slope(_sqrt_differences, _sqrt_slope_tangent)


def _of_result(slope: Rule) -> Rule:
    return Rule(
        lambda _, values, q: compose(values, q),
        lambda result, given, tangents: slope(tangents[0], result, *given[1:]),
    )


log = _of_result(_log_slope)
sqrt = _of_result(_sqrt_slope)
exp = Rule(
    lambda _, values, q: compose(jnp.exp(values), q),
    lambda _, given, tangents: _exp_slope(tangents[0], *given),
)
