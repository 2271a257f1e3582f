"""The positive part of a symmetric matrix, differentiable to any order at equal eigenvalues.

The eigendecomposition is taken once, without a gradient, and handed to `positive_part`, whose
derivative is the solution X of ``|A| X + X |A| = A₊ dA + dA A₊``. In the eigenbasis that is the
matrix of divided differences of ``max(λ, 0)``.
"""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from manijax._core.arrays import AnyArray, expect, identity_like, matmul, symmetric, unit_scale
from manijax._core.primitive import Rule
from manijax.geometry import _closed_form
from manijax.geometry import _lanes as lanes

Matrices = Float[Array, "*batch n n"]
MatricesLike = Float[AnyArray, "*batch n n"]
Values = Float[Array, "*batch n"]
Shift = Float[Array, "*batch 1"]


def _small_eigh(a: Matrices, graded: bool) -> Float[Array, "*batch n+1 n"]:
    m = lanes.rows(a)
    one = lanes.one_or_nan(entry for row in m for entry in row)
    values, vectors = _closed_form.eigh(m, one)
    if graded:
        settled = [lanes.settle(one, *v) for v in vectors]
        wide = jax.tree.map(lambda lane: lane.astype(float), (m, settled, one))
        sharp = _closed_form.sharpen(*wide)
        values, vectors = jax.tree.map(lambda lane: lane.astype(a.dtype), sharp)
    return lanes.pack([lanes.settle(one, *row) for row in (values, *lanes.transpose(vectors))])


def lapack_eigh(a: Matrices) -> tuple[Values, Matrices]:
    finite = jnp.all(jnp.isfinite(a), (-2, -1), keepdims=True)
    values, q = jnp.linalg.eigh(jnp.where(finite, a, 0), symmetrize_input=False)
    return jnp.where(finite[..., 0], values, jnp.nan), q


def _wide_eigh(a: Matrices) -> Float[Array, "*batch n+1 n"]:
    values, q = lapack_eigh(a.astype(float))
    return jnp.concatenate([values[..., None, :], q], -2).astype(a.dtype)


def scaled_symmetric(
    u: MatricesLike, name: str = "u"
) -> tuple[Matrices, Float[Array, "*batch 1 1"]]:
    """The symmetric part of a square matrix times its `unit_scale`, and that scale."""
    expect(("n", "n"), **{name: u})
    expect((u.shape[-1],) * 2, **{name: u})
    a = symmetric(u)
    scale = unit_scale(jnp.max(jnp.abs(a), (-2, -1), keepdims=True))
    return a * scale, scale


def eigh(a: Matrices, graded: bool = False) -> tuple[Values, Matrices]:
    """Eigenvalues, in no order, and eigenvectors as columns. Entries must be of order 1 at most.

    If ``graded``, the small eigenvalues keep their digits, by float64 where the device has it.
    """
    a = lax.stop_gradient(a)
    n = a.shape[-1]
    if n <= 3 or graded:
        value = functools.partial(_small_eigh, graded=graded) if n <= 3 else _wide_eigh
        both = Rule(value, shape=(n + 1, n), lanes=n <= 3, x64=graded)(a)
        return both[..., 0, :], both[..., 1:, :]
    values, q = lapack_eigh(a)
    # One Newton step: cuSOLVER's vectors are less orthogonal than float32 allows.
    return values, q - matmul(q, matmul(q.mT, q) - identity_like(q)) / 2


def lowest_eigenvalue(a: Matrices) -> Float[Array, "*batch"]:
    """The least of the Rayleigh quotients, which unlike `eigh` have a first derivative."""
    _, q = eigh(a)
    return jnp.sum(q * matmul(a, q), -2).min(-1)


def compose(values: Values, q: Matrices) -> Matrices:
    """``q @ diag(values) @ q.T``, exactly symmetric."""
    n = q.shape[-1]
    if n > 3:
        return symmetric(matmul(q * values[..., None, :], q.mT))
    vectors = lanes.rows(q)
    weights = lanes.entries(values)
    weighted = [[x * w for x, w in zip(row, weights)] for row in vectors]
    upper = {(i, j): lanes.dot(weighted[i], vectors[j]) for j in range(n) for i in range(j + 1)}
    return lanes.pack([[upper[min(i, j), max(i, j)] for j in range(n)] for i in range(n)])


# ``with_value(x, value)`` is ``value``, with the derivatives of ``x``.
with_value = Rule(lambda _, value: value, lambda _, __, tangents: tangents[0])


def _positive_part_tangent(result: Matrices, primals: list[Array], tangents: list[Array]) -> Array:
    a, values, q = primals

    def in_basis(x: Matrices) -> Matrices:
        return matmul(matmul(q.mT, x), q)

    def diagonal(x: Matrices, eigenvalues: Values) -> Matrices:
        # Exactly diagonal, or its rounding would be divided by small eigenvalues.
        return with_value(in_basis(x), eigenvalues[..., None] * identity_like(a))

    size = jnp.abs(values)
    plus = diagonal(result, jnp.maximum(values, 0))
    absolute = diagonal(2 * result - a, size)
    sums = size[..., :, None] + size[..., None, :]
    weights = jnp.where(sums > jnp.finfo(a.dtype).eps ** 2, 1 / sums, 0)
    da = in_basis(tangents[0])
    x = lax.custom_linear_solve(
        lambda x: matmul(absolute, x) + matmul(x, absolute),
        matmul(plus, da) + matmul(da, plus),
        lambda _, b: b * weights,
        symmetric=True,
    )
    return matmul(matmul(q, x), q.mT)


# ``positive_part(a, values, q)`` is ``a``, so decomposed, with negative eigenvalues set to 0.
positive_part = Rule(
    lambda _, values, q: compose(jnp.maximum(values, 0), q), _positive_part_tangent
)


def trace(a: MatricesLike) -> Shift:
    """The trace, with an axis kept."""
    return functools.reduce(
        jnp.add, (jnp.asarray(a)[..., i, i : i + 1] for i in range(a.shape[-1]))
    )


def shifted_positive_part(
    a: Matrices, values: Values, q: Matrices, shift: Shift, base: Shift, slope: int
) -> tuple[Matrices, Shift]:
    """``(a + t I)₊`` and t, where t = ``shift`` solves ``trace (a + t I)₊ = base + slope t``."""

    def part(a: Matrices, t: Shift, shifted: Values, q: Matrices) -> Matrices:
        return positive_part(a + t[..., None] * identity_like(a), shifted, q)

    def implicit(t: Shift, primals: list[Array], tangents: list[Array]) -> Shift:
        a, base, _, shifted, q = primals

        def excess(a: Matrices, base: Shift, t: Shift) -> Shift:
            return trace(part(a, t, shifted, q)) - base - slope * t

        pushed = jax.jvp(lambda a, base: excess(a, base, t), (a, base), tuple(tangents[:2]))[1]
        return -pushed / jax.jvp(lambda t: excess(a, base, t), (t,), (jnp.ones_like(t),))[1]

    shifted = lax.stop_gradient(values + shift)
    t = Rule(lambda *given: given[2], implicit, shape=(1,))(a, base, shift, shifted, q)
    return part(a, t, shifted, q), t
