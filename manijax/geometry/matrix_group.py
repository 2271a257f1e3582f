"""A matrix Lie group, given by a basis of its algebra."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import ArrayLike, Float, PRNGKeyArray

from manijax._core.arrays import (
    expect,
    expect_real,
    frobenius,
    identity_like,
    matmul,
    method,
    nan_unless_finite,
    norm,
    scaled,
)
from manijax._core.sharding import broadcast, spec_of, with_auto_axes
from manijax.geometry._matrix_functions import (
    Coefficients,
    CoefficientsLike,
    expm,
    inverse_of,
    rough_logm,
    solve_exp_derivative,
)
from manijax.geometry._spectral import Matrices, MatricesLike
from manijax.geometry.protocols import Scalars, Step


@jax.tree_util.register_static
@dataclass(frozen=True, init=False)
class MatrixGroup:
    """The group that the exponentials of ``basis``, of shape (m, n, n), generate.

    It has no ``project``, since no formula gives the nearest element of a general group: use it
    with exponential layers. ``log``, ``violation`` and ``distance`` (the length of
    ``log(x⁻¹ y)``) hold for elements that are one exponential, which in a non-compact group such
    as SL(2) is not all of them.
    """

    basis: tuple[tuple[tuple[float, ...], ...], ...]

    def __init__(self, basis: Float[ArrayLike, "m n n"]) -> None:
        expect_real(basis=basis)
        array = np.asarray(basis, np.float64)
        if array.ndim != 3 or array.shape[1] != array.shape[2] or not array.size:
            raise ValueError(f"basis must have shape (m, n, n), got {array.shape}")
        lengths = np.linalg.norm(array, axis=(1, 2), keepdims=True)
        unit = array / np.where(lengths == 0, 1, lengths)
        flat = unit.reshape(len(array), -1)
        if not np.isfinite(array).all() or np.linalg.matrix_rank(flat, 1e-6) < len(array):
            raise ValueError("the basis must be finite and linearly independent")
        brackets = (unit[:, None] @ unit - unit @ unit[:, None]).reshape(-1, flat.shape[1])
        if np.abs(brackets - brackets @ np.linalg.pinv(flat) @ flat).max() > 1e-5:
            raise ValueError("the basis must span a Lie algebra: its commutators leave its span")
        nested = tuple(tuple(map(tuple, matrix)) for matrix in array.tolist())
        object.__setattr__(self, "basis", nested)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.basis[0]),) * 2

    @property
    def algebra_dim(self) -> int:
        return len(self.basis)

    @method
    def hat(self, coefficients: CoefficientsLike) -> Matrices:
        """The element of the algebra with these coefficients."""
        expect((self.algebra_dim,), coefficients=coefficients)
        basis = jnp.asarray(self.basis, coefficients.dtype)
        return jnp.tensordot(coefficients, basis, 1, precision=lax.Precision.HIGHEST)

    def _vee(self, a: Matrices) -> Coefficients:
        dual = np.linalg.pinv(np.reshape(self.basis, (self.algebra_dim, -1)))
        dual = dual.reshape(*self.shape, -1).astype(a.dtype)
        return jnp.tensordot(a, dual, 2, precision=lax.Precision.HIGHEST)

    @method
    def exp(self, coefficients: CoefficientsLike) -> Matrices:
        """The matrix exponential of ``hat(coefficients)``."""
        basis = np.asarray(self.basis)
        return expm(self.hat(coefficients), orthogonal=np.array_equal(basis, -basis.mT))

    def _log_value(self, x: Matrices) -> Coefficients:
        # Square roots fail at a half turn, so a second start is taken a little way off.
        lengths = np.linalg.norm(self.basis, axis=(1, 2))
        aside = jnp.asarray(0.1 * np.cos(np.arange(self.algebra_dim)) / lengths, x.dtype)
        both = jnp.stack([x, x])
        starts = jnp.stack([x, matmul(*broadcast(self.exp(aside), x))])

        def newton(_: int, c: Coefficients) -> Coefficients:
            return c + solve_exp_derivative(self.exp, c, both - self.exp(c))

        c = lax.fori_loop(0, 5, newton, self._vee(rough_logm(starts)))
        error = jnp.nan_to_num(frobenius(self.exp(c) - both), nan=jnp.inf)
        good = error[0] <= jnp.maximum(error[1], 64 * jnp.finfo(x.dtype).eps * frobenius(x))
        return nan_unless_finite(jnp.where(good[..., None], c[0], c[1])[..., None], 2, x)[..., 0]

    @method
    def log(self, x: MatricesLike) -> Coefficients:
        """The coefficients of the principal logarithm."""
        expect(self.shape, x=x)
        return inverse_of(self.exp, self._log_value, self.algebra_dim, x)

    @method
    def exp_step(self, x: MatricesLike, coefficients: CoefficientsLike, dt: Step = 1.0) -> Matrices:
        expect(self.shape, x=x)
        step, x = broadcast(self.exp(scaled(dt, coefficients)), x)
        return nan_unless_finite(matmul(step, x), 2, x)

    @method
    def compose(self, a: MatricesLike, b: MatricesLike) -> Matrices:
        expect(self.shape, a=a, b=b)
        return matmul(*broadcast(a, b))

    @method
    def inverse(self, x: MatricesLike) -> Matrices:
        expect(self.shape, x=x)
        return with_auto_axes(jnp.linalg.inv, x, spec=spec_of(x))

    @method
    def project_tangent(self, x: MatricesLike, v: MatricesLike) -> Matrices:
        expect(self.shape, x=x, v=v)
        x, v = broadcast(x, v)
        basis = jnp.asarray(self.basis, x.dtype)
        span = jnp.einsum("mik,...kj->...ijm", basis, x, precision=lax.Precision.HIGHEST)
        flat = (*x.shape[:-2], x.shape[-1] ** 2)
        span = span.reshape(*flat, self.algebra_dim)
        q, _ = with_auto_axes(jnp.linalg.qr, span, spec=spec_of(x)[:-2])
        return matmul(q, matmul(q.mT, v.reshape(flat)[..., None]))[..., 0].reshape(v.shape)

    @method
    def violation(self, x: MatricesLike) -> Scalars:
        return frobenius(self.exp(self.log(x)) - x) / frobenius(x)

    @method
    def distance(self, x: MatricesLike, y: MatricesLike) -> Scalars:
        expect(self.shape, x=x, y=y)
        x, y = broadcast(x, y)
        change = with_auto_axes(jnp.linalg.solve, x, y - x, spec=spec_of(x))
        return norm(self.log(identity_like(x) + change))

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Matrices:
        """Exponentials of normal coefficients, with deviation 0.5 along unit basis matrices."""
        spread = jnp.asarray(0.5 / np.linalg.norm(self.basis, axis=(1, 2)))
        return self.exp(spread * jax.random.normal(key, (*shape, self.algebra_dim)))
