"""Symmetric positive definite matrices: covariances, inertias, diffusion tensors.

Every function reads the symmetric part of its argument. The n(n + 1)/2 algebra coordinates are
the upper triangle by rows, with entries off the diagonal times √2, which keeps lengths.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from manijax._core.arrays import (
    AnyArray,
    at_least,
    expect,
    frobenius,
    identity_like,
    kernel,
    matmul,
    method,
    nan_unless_finite,
    scaled,
    symmetric,
)
from manijax._core.sharding import broadcast, spec_of, with_auto_axes
from manijax.geometry import _affine
from manijax.geometry import _eigenfunctions as functions
from manijax.geometry import _spectral as spectral
from manijax.geometry._spectral import Matrices, MatricesLike
from manijax.geometry.protocols import Scalars, Step
from manijax.geometry.retraction import Retraction

__all__ = ["SPD", "distance", "exp", "exp_step", "log", "log_euclidean_distance", "project", "sqrt"]


@kernel
def project(u: MatricesLike, floor: Step = 1e-6) -> Matrices:
    """Raise each eigenvalue to at least ``floor`` times the Frobenius norm. Zero gives ``I``.

    The set is open, so a matrix outside it has no nearest point without such a floor.
    """
    a, scale = spectral.scaled_symmetric(u)
    size = frobenius(a)[..., None, None]
    eye = identity_like(a)
    least = jnp.where(size == 0, 1, jnp.asarray(floor, a.dtype)[..., None, None] * size)
    lack = least * eye - a
    # Adding only what is lacking leaves every digit of a matrix that lacks nothing.
    return (a + spectral.positive_part(lack, *spectral.eigh(lack))) / scale


@kernel
def exp(s: MatricesLike) -> Matrices:
    """The matrix exponential of a symmetric matrix."""
    a, scale = spectral.scaled_symmetric(s, "s")
    values, q = spectral.eigh(a)
    return functions.exp(symmetric(s), values / scale[..., 0], q)


def _positive(values: spectral.Values) -> spectral.Values:
    return jnp.where(values > 0, values, jnp.nan)


@kernel
def log(x: MatricesLike) -> Matrices:
    """The symmetric matrix logarithm. It is NaN where an eigenvalue is not positive."""
    a, scale = spectral.scaled_symmetric(x, "x")
    values, q = spectral.eigh(a, graded=True)
    return functions.log(a, jnp.log(_positive(values)), q) - jnp.log(scale) * identity_like(a)


@kernel
def sqrt(x: MatricesLike) -> Matrices:
    """The symmetric square root, also of a singular matrix. An indefinite one gives NaN."""
    a, scale = spectral.scaled_symmetric(x, "x")
    values, q = spectral.eigh(a, graded=True)
    rounding = 4 * a.shape[-1] * jnp.finfo(a.dtype).eps * values.max(-1, keepdims=True)
    roots = jnp.sqrt(jnp.where(values < -rounding, jnp.nan, jnp.maximum(values, 0)))
    return functions.sqrt(a, roots, q) * lax.rsqrt(scale)


@kernel
def distance(x: MatricesLike, y: MatricesLike) -> Scalars:
    """The affine-invariant distance, ``|log(x^-½ y x^-½)|``: no change of basis alters it."""
    expect(("n", "n"), x=x)
    expect((x.shape[-1],) * 2, x=x, y=y)
    x, y = broadcast(x, y)
    return with_auto_axes(_affine.distance, x, y, spec=spec_of(x)[:-2])


@kernel
def log_euclidean_distance(x: MatricesLike, y: MatricesLike) -> Scalars:
    """``|log x - log y|``, in the Frobenius norm."""
    expect(x.shape[-2:], y=y)
    logs = log(jnp.concatenate([u[None] for u in broadcast(x, y)]))
    return frobenius(logs[0] - logs[1])


def _hat(c: Float[Array, "*batch m"], n: int) -> Matrices:
    place = np.zeros((n, n), int)
    place[np.triu_indices(n)] = np.arange(c.shape[-1])
    weights = np.where(np.eye(n), 1, 1 / math.sqrt(2)).astype(c.dtype)
    return jnp.multiply(*broadcast(c[..., np.maximum(place, place.T)], weights))


@kernel
def exp_step(x: MatricesLike, c: Float[AnyArray, "*batch m"], dt: Step = 1.0) -> Matrices:
    """``g @ x @ g``, with g the exponential of half the symmetric matrix of ``dt * c``."""
    expect(("n", "n"), x=x)
    n = x.shape[-1]
    expect((n, n), x=x)
    expect((n * (n + 1) // 2,), c=c)
    g, x = broadcast(exp(_hat(scaled(dt, c) / 2, n)), x)
    return nan_unless_finite(symmetric(matmul(matmul(g, x), g)), 2, x)


@jax.tree_util.register_static
@dataclass(frozen=True)
class SPD:
    """Symmetric positive definite n×n matrices, with the affine-invariant or log-Euclidean metric.

    ``project`` raises each eigenvalue to at least ``floor`` times the matrix's Frobenius norm.
    """

    n: int
    metric: Literal["affine", "log_euclidean"] = "affine"
    floor: float = 1e-6
    # The singular matrices are no part of the set, so every symmetric matrix is a tangent.
    is_open: ClassVar[bool] = True

    def __post_init__(self) -> None:
        at_least(1, n=self.n)
        if self.metric not in ("affine", "log_euclidean"):
            raise ValueError(f"metric must be 'affine' or 'log_euclidean', got {self.metric!r}")
        if not 0 < self.floor < self.n**-0.5:
            raise ValueError(f"floor must lie between 0 and 1/√n, got {self.floor}")

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.n, self.n)

    @property
    def algebra_dim(self) -> int:
        return self.n * (self.n + 1) // 2

    def project(self, u: MatricesLike) -> Matrices:
        expect(self.shape, u=u)
        return project(u, self.floor)

    def exp_step(
        self, x: MatricesLike, coefficients: Float[AnyArray, "*batch m"], dt: Step = 1.0
    ) -> Matrices:
        expect(self.shape, x=x)
        return exp_step(x, coefficients, dt)

    @method
    def project_tangent(self, x: MatricesLike, v: MatricesLike) -> Matrices:
        expect(self.shape, x=x, v=v)
        return symmetric(broadcast(x, v)[1])

    @method
    def violation(self, x: MatricesLike) -> Scalars:
        expect(self.shape, x=x)
        a, scale = spectral.scaled_symmetric(x)
        size = frobenius(x * scale)
        worst = jnp.maximum(
            -spectral.lowest_eigenvalue(a), jnp.abs((x - x.mT) * scale).max((-2, -1))
        )
        return jnp.where(size == 0, 1, worst / jnp.where(size == 0, 1, size))

    def distance(self, x: MatricesLike, y: MatricesLike) -> Scalars:
        expect(self.shape, x=x)
        return (distance if self.metric == "affine" else log_euclidean_distance)(x, y)

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Matrices:
        """Exponentials of normal symmetric matrices, with eigenvalues of order 1."""
        c = jax.random.normal(key, (*shape, self.algebra_dim)) / math.sqrt(self.n)
        return exp(_hat(c, self.n))

    def retraction(self) -> Retraction:
        return _Whitened()


class _Whitened(Retraction):
    """Follow the affine-invariant geodesic ``L exp(direction) Lᵀ`` from ``x = L Lᵀ``."""

    def descent(self, x: Array, gradient: Array) -> Array:
        root = jnp.linalg.cholesky(x)
        return -symmetric(matmul(matmul(root.mT, gradient), root))

    def square(self, direction: Array) -> Array:
        return jnp.sum(direction**2, (-2, -1), keepdims=True)

    def change(self, x: Array, direction: Array) -> Array:
        root = jnp.linalg.cholesky(x)
        return symmetric(matmul(matmul(root, exp(direction)), root.mT)) - x
