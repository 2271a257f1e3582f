"""Expectation-maximisation (EM) for Student-t: one peak, or each of a mixture's many.

A step is a weighted linear regression of the rows' coordinates. It is done in each peak's own
units, so that a narrow peak is as well conditioned as a wide one. Rows lie on a last axis.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from manijax._core.arrays import symmetric
from manijax.density import student_t
from manijax.density.simple.whitening import Lanes, dot, exact_einsum

Moments = Float[Array, "k inputs+dim inputs+dim"]
Matrices = Float[Array, "k dim dim"]


class ScalePrior(NamedTuple):
    """What a peak with few rows falls back on.

    Attributes:
        floor: the least width along each coordinate.
        width: the widths of a peak with no rows.
        rows: the scale matrix is drawn toward its own diagonal, as if by this many rows.
    """

    floor: Float[ArrayLike, " dim"]
    width: Float[ArrayLike, "*#k dim"] = 0.0
    rows: float = 0.0


def expected_moments(
    inputs: Lanes, whitened: Lanes, counts: Float[Array, "k n"], freedom: Float[Array, " k"]
) -> Moments:
    """The E step: the sums of products of the regression's inputs and the whitened residuals."""
    square = dot(whitened, whitened)
    weights = counts * student_t.precision_weight(square, freedom[:, None], len(whitened))
    rows = jnp.stack(jnp.broadcast_arrays(*inputs, *whitened), 1)
    return exact_einsum("kin,kjn->kij", rows * weights[:, None], rows)


def regress(
    moments: Moments,
    scale: Matrices,
    penalty: Float[Array, "k inputs"],
    target: Float[Array, "k inputs dim"],
) -> tuple[Float[Array, "k inputs dim"], Matrices]:
    """The M step's ridge regression: its coefficients, and the scatter of what they leave.

    ``penalty`` draws each whitened coefficient toward its ``target``.
    """
    count = penalty.shape[-1]
    gram = moments[:, :count, :count]
    cross = moments[:, :count, count:]
    left = gram + penalty[..., None] * jnp.eye(count, dtype=gram.dtype)
    right = cross + penalty[..., None] * target
    coefficients = jnp.linalg.solve(left, right)
    fitted = exact_einsum("kij,kjd->kid", gram, coefficients)
    explained = exact_einsum("kid,kie->kde", coefficients, 2 * cross - fitted)
    scatter = unwhitened(moments[:, count:, count:] - explained, scale)
    return exact_einsum("kie,kde->kid", coefficients, scale), scatter


def unwhitened(scatter: Matrices, scale: Matrices) -> Matrices:
    return exact_einsum("kde,kef,kgf->kdg", scale, symmetric(scatter), scale)


def likeliest_scale(scatter: Matrices, rows: Float[Array, " k"], prior: ScalePrior) -> Matrices:
    """The M step's scale, as a Cholesky factor, from the scatter of so many rows."""
    eye = jnp.eye(scatter.shape[-1], dtype=scatter.dtype)
    diagonal = jnp.maximum(jnp.diagonal(scatter, axis1=1, axis2=2), 0)
    variances = (diagonal + jnp.square(prior.width)) / (rows[:, None] + 1)
    matrix = (scatter + prior.rows * eye * variances[:, None]) / (rows + prior.rows)[:, None, None]
    # The floor serves points that lie in a plane, or are too few to span the set.
    floor = jnp.square(prior.floor) + 1e-5 * variances
    return jnp.linalg.cholesky(matrix + eye * floor[:, None])
