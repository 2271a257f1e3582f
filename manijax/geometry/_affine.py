"""The affine-invariant distance of positive definite matrices, and its derivatives.

The eigenvalues of ``x⁻¹ y`` spread as widely as those of x and y together, so they are found in
float64 where the device has it. If that leaves no digits to spare, each is taken again as a
Rayleigh quotient, whose error is the square of its vector's.

With ``Vᵀ x V = I`` and ``Vᵀ y V = exp(diag l)``, the distance is ``|l|``, and half its square falls
with x at the rate ``V diag(l) Vᵀ``.
"""

import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from manijax._core.arrays import identity_like, matmul, norm, unit_scale
from manijax._core.primitive import Rule
from manijax.geometry import _closed_form
from manijax.geometry import _eigenfunctions as functions
from manijax.geometry import _lanes as lanes
from manijax.geometry._angles import chord
from manijax.geometry._spectral import Matrices, compose, lapack_eigh
from manijax.geometry.protocols import Scalars

Decomposition = Float[Array, "*batch n+1 n"]


class _Units(NamedTuple):
    """What brings x and y near 1. Its methods take lanes, or arrays once it is `expanded`."""

    x_scale: Array
    y_scale: Array
    # Close matrices are subtracted first, so that their distance keeps its digits.
    near: Array

    @classmethod
    def of(cls, x: Matrices, y: Matrices) -> "_Units":
        first = [x[..., i, i] for i in range(x.shape[-1])]
        second = [y[..., i, i] for i in range(x.shape[-1])]
        near = lanes.largest((q - p) / p for p, q in zip(first, second)) < 0.5
        x_scale = unit_scale(lanes.largest(first))
        return cls(x_scale, jnp.where(near, x_scale, unit_scale(lanes.largest(second))), near)

    def expanded(self) -> "_Units":
        return _Units(*(part[..., None] for part in self))

    def widened(self, x: Array, x_mirror: Array, y: Array, y_mirror: Array) -> tuple[Array, Array]:
        """The symmetric parts in these units, the second less the first if they are near."""
        a = (x.astype(float) / 2 + x_mirror / 2) * self.x_scale
        b = (y.astype(float) / 2 + y_mirror / 2) * self.y_scale
        return a, jnp.where(self.near, b - a, b)

    def log(self, value: Array) -> Array:
        """l, from an eigenvalue of the pair that `widened` gives."""
        dtype = self.x_scale.dtype
        subtracted = self.near.astype(value.dtype)
        ratio = (value + subtracted).astype(dtype)
        lost = (value - (ratio.astype(value.dtype) - subtracted)).astype(dtype)
        offset = jnp.log(self.x_scale) - jnp.log(self.y_scale)
        return jnp.log(jnp.where(ratio > 0, ratio, jnp.nan)) + lost / ratio + offset


def _small(x: Matrices, y: Matrices) -> tuple[Scalars, Decomposition]:
    """The distance; and l, above V."""
    units = _Units.of(x, y)
    first = lanes.rows(x)
    second = lanes.rows(y)
    axes = range(len(first))
    upper = {
        (i, j): units.widened(first[i][j], first[j][i], second[i][j], second[j][i])
        for i, j in itertools.combinations_with_replacement(axes, 2)
    }
    a = [[upper[min(i, j), max(i, j)][0] for j in axes] for i in axes]
    b = [[upper[min(i, j), max(i, j)][1] for j in axes] for i in axes]
    back = lanes.inverse_cholesky(a)
    ratio = lanes.congruent(back, b)
    scale = lanes.scale_of(ratio)
    one = lanes.one_or_nan([units.x_scale]).astype(float)
    m = [lanes.settle(one, *(entry * scale for entry in row)) for row in ratio]
    rough = [lanes.settle(one, *v) for v in _closed_form.eigh(m, one)[1]]
    values, vectors = _closed_form.sharpen(m, rough, one)
    values = [value / scale for value in values]
    basis = lanes.multiply(vectors, back)
    if x.dtype == one.dtype:
        values = [lanes.dot(v, lanes.apply(b, v)) for v in basis]
    root = lax.rsqrt(units.x_scale)
    columns = [[entry.astype(x.dtype) / root for entry in v] for v in basis]
    logs = [units.log(value) for value in values]
    return chord(*logs), lanes.pack([logs, *lanes.transpose(columns)])


def _large(x: Matrices, y: Matrices) -> tuple[Scalars, Decomposition]:
    """`_small`, by LAPACK."""
    units = _Units.of(x, y).expanded().expanded()
    a, b = units.widened(x, x.mT, y, y.mT)
    back = solve_triangular(jnp.linalg.cholesky(a), identity_like(a), lower=True)
    values, q = lapack_eigh(matmul(matmul(back, b), back.mT))
    basis = matmul(back.mT, q)
    if x.dtype == a.dtype:
        values = jnp.sum(basis * matmul(b, basis), -2)
    logs = units.log(values[..., None, :])
    basis = basis.astype(x.dtype) * jnp.sqrt(units.x_scale)
    return norm(logs[..., 0, :]), jnp.concatenate([logs, basis], -2)


def _part(index: int, x: Matrices, y: Matrices) -> Array:
    return (_small if x.shape[-1] <= 3 else _large)(x, y)[index]


def _pull_tangent(_: Matrices, primals: list[Array], tangents: list[Array]) -> Matrices:
    """In the basis V, x is the identity and y is diagonal, whatever their condition."""
    x, y, logs, basis = primals
    eye = identity_like(x)
    zeros = jnp.zeros_like(logs)

    def pull(x: Matrices, y: Matrices) -> Matrices:
        log_x = functions.log(matmul(matmul(basis.mT, x), basis), zeros, eye)
        back = matmul(basis, functions.exp(-log_x / 2, zeros, eye))
        log_ratio = functions.log(matmul(matmul(back.mT, y), back), logs, eye)
        return matmul(matmul(back, log_ratio), back.mT)

    return jax.jvp(pull, (x, y), tuple(tangents[:2]))[1]


# ``_pull(x, y, l, V)`` is ``V diag(l) Vᵀ``.
_pull = Rule(lambda _, __, logs, basis: compose(logs, basis), _pull_tangent)


def _distance_tangent(size: Scalars, primals: list[Array], tangents: list[Array]) -> Scalars:
    x, y = primals
    n = x.shape[-1]
    decomposed = Rule(functools.partial(_part, 1), shape=(n + 1, n), lanes=n <= 3, x64=True)
    both = decomposed(*lax.stop_gradient(primals))
    logs = both[..., 0, :]
    basis = both[..., 1:, :]
    on_x = _pull(x, y, logs, basis)
    on_y = _pull(y, x, -logs, basis * jnp.exp(-logs / 2)[..., None, :])
    fall = jnp.sum(on_x * tangents[0] + on_y * tangents[1], (-2, -1))
    return fall * jnp.where(size == 0, 0, -1 / jnp.where(size == 0, 1, size))


def distance(x: Matrices, y: Matrices) -> Scalars:
    """For equal batch axes."""
    value = functools.partial(_part, 0)
    return Rule(value, _distance_tangent, shape=(), lanes=x.shape[-1] <= 3, x64=True)(x, y)
