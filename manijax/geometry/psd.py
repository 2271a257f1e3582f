"""Positive semidefinite matrices with a given trace: normalised covariances, density matrices."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from manijax._core.arrays import (
    at_least,
    expect,
    frobenius,
    identity_like,
    kernel,
    matmul,
    method,
    symmetric,
)
from manijax._core.sharding import broadcast
from manijax.geometry import _spectral as spectral
from manijax.geometry._spectral import Matrices, MatricesLike
from manijax.geometry.protocols import Scalars, Step

__all__ = ["TracePSD", "project", "project_nearest"]


def _wanted_trace(trace: Step, like: Matrices) -> Float[Array, "*batch 1 1"]:
    trace = jnp.asarray(trace, like.dtype)[..., None, None]
    return jnp.where(trace > 0, trace, jnp.nan)


def _sums_from_the_top(
    values: Float[Array, "*batch n"],
) -> tuple[Float[Array, "*batch n"], Float[Array, "*batch n"]]:
    """For each value, the sum and the count of those that are at least as large."""
    above = values[..., None, :] >= values[..., :, None]
    return jnp.sum(jnp.where(above, values[..., None, :], 0), -1), above.sum(-1, values.dtype)


@kernel
def project(u: MatricesLike, trace: Step = 1.0) -> Matrices:
    """Symmetrise, set negative eigenvalues to 0, and rescale to ``trace``: the paper's map.

    It ignores the scale of ``u``. With no positive eigenvalue, it gives ``trace * I / n``.
    A trace that is not positive gives NaN.
    """
    a, _ = spectral.scaled_symmetric(u)
    values, q = spectral.eigh(a)
    none = jnp.all(values <= jnp.finfo(a.dtype).eps, -1)[..., None, None]
    part = jnp.where(none, identity_like(a), spectral.positive_part(a, values, q))
    return part / spectral.trace(part)[..., None] * _wanted_trace(trace, a)


@kernel
def project_nearest(u: MatricesLike, trace: Step = 1.0) -> Matrices:
    """The point nearest in Frobenius norm: the eigenvalues are projected onto the simplex."""
    a, scale = spectral.scaled_symmetric(u)
    wanted = _wanted_trace(trace, a)
    values, q = spectral.eigh(a)
    # Measured from the largest, in units of the trace, so that nothing cancels at any scale.
    values = (values - values.max(-1, keepdims=True)) / scale[..., 0]
    values = jnp.maximum(
        lax.stop_gradient(values / wanted[..., 0]), -(jnp.finfo(a.dtype).max ** 0.5)
    )
    sums, counts = _sums_from_the_top(values)
    shift = jnp.min((1 - sums) / counts, -1, keepdims=True)
    q, shift = broadcast(q, shift, ndim=(2, 1))
    a = symmetric(u) / wanted
    part, _ = spectral.shifted_positive_part(a, values, q, shift, jnp.ones_like(shift), 0)
    return part * wanted


@jax.tree_util.register_static
@dataclass(frozen=True)
class TracePSD:
    """Symmetric positive semidefinite n×n matrices of a given trace, with the Frobenius distance.

    The singular matrices are its boundary. ``project`` is the paper's clip-and-rescale map, or
    the nearest point if ``nearest``.
    """

    n: int
    trace: float = 1.0
    nearest: bool = False

    def __post_init__(self) -> None:
        at_least(1, n=self.n)
        if not 0 < self.trace < float("inf"):
            raise ValueError(f"trace must be positive and finite, got {self.trace}")

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.n, self.n)

    def project(self, u: MatricesLike) -> Matrices:
        expect(self.shape, u=u)
        return (project_nearest if self.nearest else project)(u, self.trace)

    @method
    def project_tangent(self, x: MatricesLike, v: MatricesLike) -> Matrices:
        """The nearest traceless symmetric matrix that is PSD on the null space of ``x``."""
        expect(self.shape, x=x, v=v)
        x, v = broadcast(x / self.trace, v)
        v, scale = spectral.scaled_symmetric(v)
        eye = identity_like(v)

        values, q = spectral.eigh(symmetric(x))
        null = values < 8 * jnp.finfo(x.dtype).eps
        onto_null = spectral.compose(null + 0 * values, q)
        pseudo_inverse = spectral.compose(jnp.where(null, 0, 1 / values), q)
        turn = symmetric(matmul(matmul(onto_null, symmetric(x)), pseudo_inverse))
        onto_null = spectral.with_value(-2 * turn, onto_null)

        # The result is v - t I + (t I - v)₊, the last on the null space alone, at trace 0.
        # Off the null space, the eigenvalues are pushed too low for any t to make them positive.
        bound = lax.stop_gradient(2 * frobenius(v) + 1)[..., None, None]
        outward = -symmetric(matmul(matmul(onto_null, v), onto_null)) - bound * (eye - onto_null)
        values, q = spectral.eigh(outward)
        sums, counts = _sums_from_the_top(values)
        total = spectral.trace(v)
        roots = jnp.where(counts < self.n, (total + sums) / (self.n - counts), -jnp.inf)
        shift = jnp.maximum(total / self.n, roots.max(-1, keepdims=True))
        part, t = spectral.shifted_positive_part(outward, values, q, shift, -total, self.n)
        return (v - t[..., None] * eye + part) / scale

    @method
    def violation(self, x: MatricesLike) -> Scalars:
        expect(self.shape, x=x)
        x = x / self.trace
        a, scale = spectral.scaled_symmetric(x)
        lowest = spectral.lowest_eigenvalue(a) / scale[..., 0, 0]
        negative = jnp.maximum(-lowest, jnp.abs(spectral.trace(x)[..., 0] - 1))
        return jnp.maximum(negative, jnp.max(jnp.abs(x - x.mT), (-2, -1)))

    @method
    def distance(self, x: MatricesLike, y: MatricesLike) -> Scalars:
        expect(self.shape, x=x, y=y)
        return frobenius(x - y)

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Matrices:
        """Uniform on the set: a normalised Wishart matrix with n + 1 degrees of freedom."""
        g = jax.random.normal(key, (*shape, self.n, self.n + 1))
        w = symmetric(matmul(g, g.mT))
        return self.trace * w / spectral.trace(w)[..., None]
