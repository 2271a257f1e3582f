"""Rotations in any dimension, as n×n matrices.

The n(n - 1)/2 algebra coordinates are the rotation vector for n = 3. Otherwise there is one for
each plane (i, j), i < j, in lexicographic order, and it turns axis i toward axis j.
"""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from manijax._core.arrays import (
    AnyArray,
    at_least,
    expect,
    frame_tangent,
    identity_like,
    kernel,
    matmul,
    method,
    nan_unless_finite,
    norm,
    orthonormality_error,
    scaled,
)
from manijax._core.sharding import broadcast, spec_of, with_auto_axes
from manijax.geometry import _lanes as lanes
from manijax.geometry import quaternion, so3
from manijax.geometry._matrix_functions import (
    Coefficients,
    CoefficientsLike,
    expm,
    inverse_of,
    rotation_logm,
)
from manijax.geometry._polar import polar
from manijax.geometry._spectral import Matrices, MatricesLike
from manijax.geometry.protocols import Scalars, Step

__all__ = ["SO", "exp", "exp_step", "hat", "log", "project"]


def algebra_dim(n: int) -> int:
    return n * (n - 1) // 2


def _size(**named: MatricesLike) -> int:
    expect(("n", "n"), **named)
    (array,) = named.values()
    expect((max(array.shape[-1], 2),) * 2, **named)
    return array.shape[-1]


def _vee(a: Matrices) -> Coefficients:
    i, j = np.triu_indices(a.shape[-1], 1)
    return (a[..., j, i] - a[..., i, j]) / 2


@kernel
def project(u: MatricesLike) -> Matrices:
    """The nearest rotation."""
    _size(u=u)
    return polar(u, True)


@kernel
def hat(c: CoefficientsLike) -> Matrices:
    """The skew matrix with coordinates ``c``."""
    expect(("n(n-1)/2",), c=c)
    n = (1 + math.isqrt(1 + 8 * c.shape[-1])) // 2
    if algebra_dim(n) != c.shape[-1]:
        raise ValueError(f"c must have shape (..., n(n-1)/2), got {c.shape}")
    if n == 3:
        return so3.hat(c)
    i, j = np.triu_indices(n, 1)
    c, zeros = broadcast(c, jnp.zeros((n, n), c.dtype), ndim=(1, 2))
    lower = with_auto_axes(lambda m, c: m.at[..., j, i].set(c), zeros, c, spec=spec_of(zeros))
    return lower - lower.mT


def _two_sided_exp(c: CoefficientsLike) -> Matrices:
    """A rotation of 4-space takes a quaternion x to ``p x q``, for two unit quaternions."""
    xy, xz, xw, yz, yw, zw = lanes.entries(c)
    p = quaternion.exp(lanes.pack_vector([yz - xw, -xz - yw, xy - zw]))
    q = quaternion.exp(lanes.pack_vector([-yz - xw, xz - yw, -xy - zw]))
    axes = identity_like(p[..., None, :])
    turned = quaternion.multiply(quaternion.multiply(p[..., None, :], axes), q[..., None, :])
    return turned.mT


@kernel
def exp(c: CoefficientsLike) -> Matrices:
    """The matrix exponential of ``hat(c)``."""
    a = hat(c)
    if a.shape[-1] == 2:
        return jnp.cos(c)[..., None] * identity_like(a) + hat(jnp.sin(c))
    if a.shape[-1] == 4:
        return _two_sided_exp(c)
    return so3.exp(c) if a.shape[-1] == 3 else expm(a, orthogonal=True)


@kernel
def log(r: MatricesLike) -> Coefficients:
    """The shortest coordinates whose exponential is ``r``; one set of them at a half turn."""
    n = _size(r=r)
    if n == 2:
        angle = jnp.arctan2(r[..., 1, :1] - r[..., 0, 1:], r[..., 0, :1] + r[..., 1, 1:])
        return nan_unless_finite(angle[..., None], 2, r)[..., 0]
    if n == 3:
        return so3.log(r)
    return inverse_of(exp, lambda r: _vee(rotation_logm(r)), algebra_dim(n), r)


def rotate(x: Float[AnyArray, "*batch n p"], c: CoefficientsLike) -> Float[Array, "*batch n p"]:
    """``exp(c) @ x``."""
    n = x.shape[-2]
    expect((algebra_dim(n),), coefficients=c)
    if n == 3:
        return so3.rotate(x, c)
    x, turn = broadcast(x, exp(c) if n > 1 else identity_like(c[..., None]), ndim=2)
    return nan_unless_finite(matmul(turn, x), 2, x)


@kernel
def exp_step(r: MatricesLike, c: CoefficientsLike, dt: Step = 1.0) -> Matrices:
    """``exp(dt * c) @ r``."""
    _size(r=r)
    return rotate(r, scaled(dt, c))


@jax.tree_util.register_static
@dataclass(frozen=True)
class SO:
    """Rotations of n-space. The distance is the root of the sum of the planes' squared angles."""

    n: int

    def __post_init__(self) -> None:
        at_least(2, n=self.n)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.n, self.n)

    @property
    def algebra_dim(self) -> int:
        return algebra_dim(self.n)

    def project(self, u: MatricesLike) -> Matrices:
        expect(self.shape, u=u)
        return project(u)

    def exp(self, coefficients: CoefficientsLike) -> Matrices:
        expect((self.algebra_dim,), coefficients=coefficients)
        return exp(coefficients)

    def log(self, x: MatricesLike) -> Coefficients:
        expect(self.shape, x=x)
        return log(x)

    def exp_step(self, x: MatricesLike, coefficients: CoefficientsLike, dt: Step = 1.0) -> Matrices:
        expect(self.shape, x=x)
        return exp_step(x, coefficients, dt)

    @method
    def compose(self, a: MatricesLike, b: MatricesLike) -> Matrices:
        expect(self.shape, a=a, b=b)
        return matmul(*broadcast(a, b))

    @method
    def inverse(self, x: MatricesLike) -> Matrices:
        expect(self.shape, x=x)
        return jnp.asarray(x).mT

    @method
    def project_tangent(self, x: MatricesLike, v: MatricesLike) -> Matrices:
        expect(self.shape, x=x, v=v)
        return frame_tangent(x, v)

    @method
    def violation(self, x: MatricesLike) -> Scalars:
        expect(self.shape, x=x)
        sign, _ = jnp.linalg.slogdet(jax.lax.stop_gradient(x))
        return jnp.maximum(orthonormality_error(x), 1 - sign)

    @method
    def distance(self, x: MatricesLike, y: MatricesLike) -> Scalars:
        expect(self.shape, x=x, y=y)
        x, y = broadcast(x, y)
        return norm(log(identity_like(x) + matmul(x.mT, y - x)))

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Matrices:
        """Uniform rotations."""
        return project(jax.random.normal(key, (*shape, *self.shape)))
