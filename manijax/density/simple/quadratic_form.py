"""The law ``exp(-yᵀ B y)`` on the 3-sphere, for a diagonal B, with derivatives in all of B."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.nn import log_sigmoid, sigmoid
from jax.scipy.special import i0e
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from manijax._core.primitive import Rule
from manijax._core.sharding import broadcast, varying_as
from manijax.density.derivatives import implicit, increment, tilted_beta_shift, undifferentiable
from manijax.geometry import sphere
from manijax.geometry.protocols import Scalars

Vectors = Float[Array, "*batch 4"]
Matrices = Float[Array, "*batch 4 4"]


class Form(NamedTuple):
    """The matrix B.

    Attributes:
        diagonal: its least entry is 0.
        coupling: the other entries, if they have derivatives. Their values are 0.
    """

    diagonal: Vectors
    coupling: Matrices | None = None

    @staticmethod
    def of(diagonal: Vectors, coupling: Matrices | None = None) -> "Form":
        """Less a multiple of the identity, which changes nothing on the sphere."""
        least = Form(diagonal).least()
        lowest = jnp.where(least, diagonal, 0).sum(-1, keepdims=True)
        return Form(jnp.where(least, 0 * lax.stop_gradient(lowest), diagonal - lowest), coupling)

    def least(self) -> Bool[Array, "*batch 4"]:
        return jnp.argmin(self.diagonal, -1, keepdims=True) == jnp.arange(4)

    def matrix(self) -> Matrices:
        diagonal = self.diagonal[..., None] * jnp.eye(4, dtype=self.diagonal.dtype)
        return diagonal if self.coupling is None else diagonal + self.coupling

    def energy(self, y: Vectors) -> Scalars:
        pulled = self.diagonal * y
        if self.coupling is not None:
            pulled += jnp.sum(self.coupling * y[..., None, :], -1)
        return jnp.sum(pulled * y, -1)

    def moments(self) -> Matrices:
        """The mean of ``y yᵀ``."""
        slopes = jax.grad(lambda form: -log_mean(Form.of(*form)).sum())(self)
        coupling = None if self.coupling is None else (slopes.coupling + slopes.coupling.mT) / 2
        return Form(slopes.diagonal + self.least(), coupling).matrix()

    def draw(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Vectors:
        """Reparameterised samples. ``shape`` includes the batch."""
        y = _rejection(key, lax.stop_gradient(self.diagonal), shape)
        y = _following_diagonal(y, self.diagonal)
        if self.coupling is None:
            return y
        return _following_coupling(*broadcast(y, self.diagonal, self.coupling, ndim=(1, 1, 2)))


def _contour(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The upper half of the nodes and weights on Talbot's contour (Trefethen et al. 2006)."""
    angles = (np.arange(count // 2) + 0.5) * (2 * np.pi / count)
    turn = 0.6407 * angles
    nodes = count * (0.5017 * angles / np.tan(turn) - 0.6122 + 0.2645j * angles)
    slopes = 0.5017 * (1 / np.tan(turn) - turn / np.sin(turn) ** 2) + 0.2645j
    return nodes, 2 * np.exp(nodes) * slopes


def _coupled_determinant(coupling: Matrices, inverses: list[Array]) -> Array:
    """``det(I + diag(inverses) @ coupling)``, for a symmetric matrix with 0 on its diagonal."""
    e = {
        (i, j): coupling[..., i, j, None] * inverses[i]
        for i, j in itertools.permutations(range(4), 2)
    }
    pairs = sum(e[i, j] * e[j, i] for i, j in itertools.combinations(range(4), 2))
    triples = sum(e[i, j] * e[j, k] * e[k, i] for i, j, k in itertools.combinations(range(4), 3))
    orders = (1, 2, 3), (2, 3, 1), (3, 1, 2)
    swaps = sum(e[0, i] * e[i, 0] * e[j, k] * e[k, j] for i, j, k in orders)
    cycles = sum(e[0, i] * e[i, j] * e[j, k] * e[k, 0] for i, j, k in orders)
    return jnp.asarray(1 - pairs + 2 * triples + swaps - 2 * cycles)


def log_mean(form: Form) -> Scalars:
    """The log of the mean of ``exp(-yᵀ B y)`` over the sphere.

    The mean is the inverse Laplace transform of ``det(s I + B)^(-1/2)`` at 1 (Kume and Wood 2005).
    A determinant is smooth in B, whichever eigenvalues are equal.
    """
    dtype = jnp.result_type(form.diagonal, jnp.complex64)
    nodes, weights = (a.astype(dtype) for a in _contour(20 if dtype == jnp.complex64 else 32))
    sizes = lax.stop_gradient(1 + form.diagonal)
    shifted = form.diagonal[..., None] + nodes
    terms = weights
    for factor in jnp.unstack(lax.rsqrt(shifted / sizes[..., None]), axis=-2):
        terms = terms * factor
    if form.coupling is not None:
        inverses = list(jnp.unstack(1 / shifted, axis=-2))
        terms = terms * lax.rsqrt(_coupled_determinant(form.coupling, inverses))
    return jnp.log(terms.imag.sum(-1)) - jnp.log(sizes).sum(-1) / 2


def _rejection(key: PRNGKeyArray, z: Vectors, shape: tuple[int, ...]) -> Vectors:
    def improve(_: int, b: Array) -> Array:
        return b * jnp.sum(1 / (b + 2 * z), -1, keepdims=True)

    b = lax.fori_loop(0, 20, improve, jnp.ones_like(z[..., :1]))

    def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
        count, q = state
        direction_key, test_key = jax.random.split(jax.random.fold_in(key, count))
        normal = jax.random.normal(direction_key, q.shape, q.dtype)
        y = sphere.project(normal * lax.rsqrt(b + 2 * z))
        energy = jnp.sum(z * y * y, -1, keepdims=True)
        log_ratio = 2 - b / 2 - energy + 2 * jnp.log((b + 2 * energy) / 4)
        accept = jnp.log(jax.random.uniform(test_key, energy.shape)) < log_ratio
        return count + 1, jnp.where(jnp.isnan(q) & accept, y, q)

    start = varying_as((jnp.zeros((), int), jnp.full((*shape, 4), jnp.nan, z.dtype)), key, z)
    return lax.while_loop(lambda s: (s[0] < 100) & jnp.isnan(s[1]).any(), attempt, start)[1]


def _log_circle_mean(a: Array, b: Array) -> Array:
    """The log of the mean of ``exp(-a cos² φ - b sin² φ)``.

    The derivative of ``i0e`` is wrong at 0, and cancels far from it.
    """
    low = jnp.where(a < b, a, b)
    x = (jnp.where(a < b, b, a) - low) / 2
    small = jnp.where(x < 0.1, x, 0)
    large = jnp.where(x > 100, x, 100)
    near = small**2 / 4 - small**4 / 64 - small
    far = (1 + 0.5 / large) / (8 * large) - jnp.log(2 * jnp.pi * large) / 2
    return jnp.where(x < 0.1, near, jnp.where(x > 100, far, jnp.log(i0e(x)))) - low


def _shares(u: Array, *z: Array) -> Array:
    """Of the log-odds of the share of y's square in its last two entries, which is uniform."""
    first = _log_circle_mean(sigmoid(-u) * z[0], sigmoid(-u) * z[1])
    second = _log_circle_mean(sigmoid(u) * z[2], sigmoid(u) * z[3])
    return log_sigmoid(u) + log_sigmoid(-u) + first + second


_shares_shift = implicit(_shares, lambda *_: 1.0)


def _following_diagonal(y: Vectors, diagonal: Vectors) -> Vectors:
    """With implicit derivatives: of the two pairs' shares, and given those, of each one's angle."""
    z = jnp.unstack(diagonal, axis=-1)
    squares = jnp.unstack(jnp.log(y * y + 1e-30), axis=-1)
    odds = jnp.logaddexp(*squares[2:]) - jnp.logaddexp(*squares[:2])
    odds += _shares_shift(odds, *z)
    moved = []
    for k, share in ((0, log_sigmoid(-odds)), (2, log_sigmoid(odds))):
        own = squares[k + 1] - squares[k]
        own += tilted_beta_shift(own, 0.5, jnp.exp(share) * (z[k + 1] - z[k]))
        moved += [share + log_sigmoid(-own), share + log_sigmoid(own)]
    return y * jnp.exp(increment(jnp.stack(moved, -1)) / 2)


def _coupling_tangent(y: Vectors, given: list[Array], tangents: list[Array]) -> Vectors:
    """An entry of the coupling turns samples in its own plane, at a rate that solves the
    continuity equation on each circle. Of the solutions, this one stays bounded at equal entries.
    """
    message = "samples of matrix_fisher have no second derivative: pass pathwise=False to "
    message += "density.expectation, or use a Bingham"
    y, z = (undifferentiable(a, [y], message) for a in (y, given[1]))
    gap = z[..., :, None] - z[..., None, :]
    upper = jnp.where(jnp.tri(4, dtype=bool), -1e-6, 1e-6).astype(z.dtype)
    gap = jnp.where(jnp.abs(gap) < 1e-6, upper, gap)
    row = jnp.square(y)[..., :, None]
    column = row.mT
    exponent = -jnp.abs(gap) * jnp.where(gap > 0, column, row)
    exponent -= jnp.log1p(jnp.expm1(-jnp.abs(gap) * (row + column)) / 2)
    return tangents[0] - jnp.sum(jnp.expm1(exponent) / gap * y[..., :, None] * tangents[2], -2)


_following_coupling = Rule(lambda y, *_: y, _coupling_tangent)
