"""The exponential and logarithm of matrices of any size."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from manijax._core.arrays import (
    AnyArray,
    frobenius,
    identity_like,
    matmul,
    nan_unless_finite,
    symmetric,
)
from manijax._core.primitive import Rule
from manijax._core.sharding import broadcast, spec_of, with_auto_axes
from manijax.geometry._spectral import Matrices, MatricesLike, compose, eigh

Coefficients = Float[Array, "*batch m"]
CoefficientsLike = Float[AnyArray, "*batch m"]


def expm(a: Matrices, orthogonal: bool = False) -> Matrices:
    """Scaling and squaring. If ``orthogonal``, ``a`` is skew and the result stays a rotation."""
    info = jnp.finfo(a.dtype)
    eye = identity_like(a)
    size = lax.stop_gradient(frobenius(a))[..., None, None]
    count = jnp.ceil(jnp.log2(jnp.maximum(size, 1)))
    small = a * jnp.exp2(-count / 2) * jnp.exp2(-count / 2)
    most = info.nmant + 9
    if not orthogonal:
        small = jnp.where(count > most, jnp.nan, small)

    def horner(x: Matrices, k: Array) -> tuple[Matrices, None]:
        return matmul(small, eye + x) / k, None

    # The identity is kept apart: adding it early would round small entries away.
    def square(x: Matrices, k: Array) -> tuple[Matrices, None]:
        y = 2 * x + matmul(x, x)
        if orthogonal:
            y = y - matmul(eye + y, y + y.mT + matmul(y.mT, y)) / 2
        return jnp.where(k < count, y, x), None

    def squarings(first: int, last: int, x: Matrices) -> Matrices:
        return lax.scan(square, x, jnp.arange(first, last, dtype=a.dtype))[0]

    degree = 11 if info.bits == 32 else 19
    x, _ = lax.scan(horner, jnp.zeros_like(a), jnp.arange(degree, 0, -1, dtype=a.dtype))
    rare = jax.checkpoint(functools.partial(squarings, 4, most))
    x = lax.cond(jnp.any(count > 4), rare, lambda x: x, squarings(0, 4, x))
    return nan_unless_finite(eye + x, 2, a)


def rough_logm(x: Matrices) -> Matrices:
    """A principal logarithm good enough to start Newton's method. Values only.

    Six square roots by the Denman–Beavers iteration, then a Padé approximant.
    """

    def iterate(_: int, pair: tuple[Matrices, Matrices]) -> tuple[Matrices, Matrices]:
        y, z = pair
        return (y + jnp.linalg.inv(z)) / 2, (z + jnp.linalg.inv(y)) / 2

    eye = identity_like(x)
    root = lax.fori_loop(0, 6, lambda _, y: lax.fori_loop(0, 20, iterate, (y, eye))[0], x)
    return 2**7 * jnp.linalg.solve(root + eye, root - eye)


def rotation_logm(r: Matrices) -> Matrices:
    """A shortest skew logarithm of a rotation, half turns included. Values only.

    In a plane turned by θ, the symmetric part of r is cos θ and the skew part is ``sin θ J``.
    Planes with θ near π are split off at a wide gap in cos θ, and get ``π J - (π - θ) J``.
    """
    n = r.shape[-1]
    info = jnp.finfo(r.dtype)
    cosines, q = eigh(symmetric(r))
    edges = jnp.full_like(cosines[..., :1], -0.9)
    ladder = jnp.sort(jnp.concatenate([edges, jnp.clip(cosines, -0.9, 0), 0 * edges], -1))
    widest = jnp.argmax(jnp.diff(ladder), -1, keepdims=True)
    split = jnp.take_along_axis(ladder[..., 1:] + ladder[..., :-1], widest, -1) / 2
    far = cosines < split
    angle = jnp.arccos(jnp.clip(jnp.where(far, -cosines, cosines), -1, 1))
    ratio = jnp.where(far, -1, 1) / jnp.sinc(angle / jnp.pi)
    skew = (r - r.mT) / 2

    # J is the polar factor of the skew part. At an exact half turn that is 0, and any J will do.
    both = far[..., :, None] & far[..., None, :]
    rank = jnp.cumsum(far, -1) - 1
    step = rank[..., :, None] - rank[..., None, :]
    pairs = jnp.where(rank[..., :, None] // 2 == rank[..., None, :] // 2, step, 0).astype(r.dtype)
    start = jnp.where(both, matmul(matmul(q.mT, skew), q) + info.eps * 0.618 * pairs, 0)

    def newton_schulz(_: int, j: Matrices) -> Matrices:
        j = 1.5 * j + matmul(j, matmul(j, j)) / 2
        return (j - j.mT) / 2

    j = lax.fori_loop(0, 3 * info.nmant + n, newton_schulz, (start - start.mT) / 2)
    return matmul(skew, compose(ratio, q)) + jnp.pi * matmul(matmul(q, j), q.mT)


def solve_exp_derivative(
    exp: Callable[[Coefficients], Matrices], c: Coefficients, change: Matrices
) -> Coefficients:
    """The change of ``c`` that moves ``exp(c)`` by ``change``, in the least-squares sense."""

    def column(direction: Float[Array, " m"]) -> Matrices:
        return jax.jvp(exp, (c,), (broadcast(c, direction)[1],))[1]

    jacobian = jax.vmap(column, out_axes=-1)(jnp.eye(c.shape[-1], dtype=c.dtype))
    entries = change.shape[-1] ** 2
    q, r = jnp.linalg.qr(jacobian.reshape(*c.shape[:-1], entries, c.shape[-1]))
    # The exponential is singular where two planes both turn by π; the nudge keeps that finite.
    r = r + jnp.finfo(c.dtype).eps ** 2 * identity_like(r)
    inverse = jax.scipy.linalg.solve_triangular(r, q.mT)
    return matmul(inverse, change.reshape(*c.shape[:-1], entries)[..., None])[..., 0]


def inverse_of(
    exp: Callable[[Coefficients], Matrices],
    value: Callable[[Matrices], Coefficients],
    m: int,
    x: MatricesLike,
) -> Coefficients:
    """``value(x)``, a logarithm of m coefficients, differentiated as the inverse of ``exp``."""
    rule = Rule(value, lambda c, _, tangents: solve_exp_derivative(exp, c, *tangents), shape=(m,))
    return with_auto_axes(rule, x, spec=spec_of(x)[:-2])
