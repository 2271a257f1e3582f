"""The multivariate Student-t of plain residuals. `StudentT` puts it on a set.

``square`` is a residual's squared Mahalanobis distance, and ``freedom`` the degrees of freedom.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import betainc, gammaln
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from manijax._core.arrays import expect_real
from manijax._core.sharding import varying_as
from manijax.density.derivatives import implicit
from manijax.geometry.protocols import Scalars

__all__ = ["log_density", "mass_within", "precision_weight"]

# Beyond this many scales a square would overflow, so the coordinates are shrunk first.
_FAR = 1e17
_SHRINK = 1e-10


def _log_gamma_ratio(a: Scalars, step: float) -> Scalars:
    """``log Γ(a + step) - log Γ(a)``. For large a the two would cancel, so Stirling's serves."""
    small = jnp.where(a < 50, a, 50)
    large = jnp.where(a < 50, 50, a)
    far = (large - 0.5) * jnp.log1p(step / large) + step * (jnp.log(large + step) - 1)
    far -= step / (12 * large * (large + step))
    return jnp.where(a < 50, gammaln(small + step) - gammaln(small), far)


def log_density(square: ArrayLike, freedom: ArrayLike, dim: int) -> Scalars:
    """The log-density in ``dim`` dimensions at unit scale, where the log-determinant is 0."""
    expect_real(square=square, freedom=freedom)
    freedom = jnp.asarray(freedom)
    peak = _log_gamma_ratio(freedom / 2, dim / 2) - dim / 2 * jnp.log(freedom * jnp.pi)
    return peak - (freedom + dim) / 2 * jnp.log1p(square / freedom)


def mass_within(square: ArrayLike, freedom: ArrayLike, dim: int) -> Scalars:
    """The mass of the ellipsoid that reaches a residual."""
    expect_real(square=square, freedom=freedom)
    return betainc(dim / 2, freedom / 2, 1 / (1 + freedom / square))


def log_density_at(whitened: list[Array], freedom: ArrayLike) -> Scalars:
    """`log_density` of residuals in units of the scale, one array a coordinate, however far out."""
    dim = len(whitened)
    largest = functools.reduce(jnp.maximum, map(jnp.abs, whitened))
    shrink = jnp.ones_like(largest)
    log_shrink = jnp.zeros_like(largest)
    # Two steps reach the largest float32.
    for steps in (1, 2):
        is_far = largest > _FAR / _SHRINK ** (steps - 1)
        shrink = jnp.where(is_far, _SHRINK**steps, shrink)
        log_shrink = jnp.where(is_far, steps * math.log(_SHRINK), log_shrink)
    square = functools.reduce(jnp.add, (jnp.square(shrink * lane) for lane in whitened))
    correction = jnp.add(freedom, dim) * log_shrink
    return log_density(square, freedom, dim) + correction


def precision_weight(square: Any, freedom: Any, dim: int) -> Any:
    """How much a residual counts in a step of expectation-maximisation: less, the farther out."""
    expect_real(square=square, freedom=freedom)
    return (freedom + dim) / (freedom + square)


def _log_precision(u: Array, freedom: Array) -> Array:
    u = jnp.minimum(u, 30)
    return freedom / 2 * (u - jnp.expm1(u))


_precision_shift = implicit(_log_precision, lambda n: jnp.maximum(2 / n, jnp.sqrt(2 / n)))


def draw_precision(key: PRNGKeyArray, freedom: Scalars) -> Scalars:
    """A chi-square over its degrees of freedom, with its derivative in those."""
    precision = _draw_precision(key, lax.stop_gradient(freedom))
    return precision * jnp.exp(_precision_shift(jnp.log(precision), freedom))


def _draw_precision(key: PRNGKeyArray, freedom: Scalars) -> Scalars:
    """By the method of Marsaglia and Tsang (2000).

    JAX's own gamma draws an item at a time on a CPU. This tries all at once, and 95% succeed.
    """
    boost_key, key = jax.random.split(key)
    d = freedom / 2 + 2 / 3

    def attempt(state: tuple[Array, Scalars]) -> tuple[Array, Scalars]:
        count, found = state
        normal_key, test_key = jax.random.split(jax.random.fold_in(key, count))
        z = jax.random.normal(normal_key, d.shape, d.dtype)
        step = z * lax.rsqrt(9 * d)
        log_chance = z * z / 2 + d * (3 * jnp.log1p(step) - step * (3 + step * (3 + step)))
        accept = jnp.log(jax.random.uniform(test_key, d.shape)) < log_chance
        return count + 1, jnp.where(jnp.isnan(found) & accept, d * (1 + step) ** 3, found)

    def unfinished(state: tuple[Array, Scalars]) -> Array:
        count, found = state
        return (count < 30) & jnp.isnan(found).any()

    start = varying_as((jnp.zeros((), int), jnp.full_like(d, jnp.nan)), key)
    _, gamma = lax.while_loop(unfinished, attempt, start)
    boost = (1 - jax.random.uniform(boost_key, d.shape, d.dtype)) ** (2 / freedom)
    return jnp.maximum(gamma * boost * 2 / freedom, 1e-20)
