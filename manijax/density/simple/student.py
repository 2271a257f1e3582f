"""A single peak of any shape, with heavy tails, on any set."""

import functools
from dataclasses import dataclass, field
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import gammaln
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from manijax._core.arrays import expect, matmul, norm
from manijax.density.base import Density, Rows, as_points, as_queries, leading, pick
from manijax.density.local import Local, local_for
from manijax.density.local.protocol import total
from manijax.density.simple.spread import as_sample, usual_offsets
from manijax.geometry.protocols import Points, Scalars

_FREEDOMS = (1, 2, 4, 8, 32, 1000)


def _log_gamma_ratio(a: Scalars, step: float) -> Scalars:
    """``log Γ(a + step) - log Γ(a)``. For large a the two would cancel, so Stirling's serves."""
    small, large = jnp.minimum(a, 50), jnp.maximum(a, 50)
    far = (large - 0.5) * jnp.log1p(step / large) + step * (jnp.log(large + step) - 1)
    far -= step / (12 * large * (large + step))
    return jnp.where(a < 50, gammaln(small + step) - gammaln(small), far)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class StudentT(Density):
    """A multivariate Student-t in coordinates around ``centre``. It is exact on the set.

    A length is its own coordinate. A turn by θ about an axis has the coordinates
    ``2 tan(θ/2) * axis``, which near the centre is the rotation vector. On SO(3) and SE(3) they are
    those of ``inverse(centre) @ x``: in the centre's body frame, and translation first. The
    coordinates grow without bound opposite the centre, so the density suits spreads of up to about
    a radian. With many angles and few degrees of freedom, it has a spike of tiny mass there.

    Attributes:
        scale: any invertible matrix with ``scale @ scale.T`` the scale matrix, such as its
            Cholesky factor. The coordinates' covariance is that times ``freedom / (freedom - 2)``.
        freedom: the degrees of freedom. Fewer make heavier tails, and many a Gaussian.
    """

    centre: Points
    scale: Float[ArrayLike, "*batch dim dim"]
    freedom: Float[ArrayLike, "*batch"]
    manifold: Any = field(metadata={"static": True})

    @staticmethod
    @functools.partial(jax.jit, static_argnames="manifold")
    def fit(points: Points, manifold: Any, freedom: float | None = None) -> "StudentT":
        """By expectation-maximisation. Without ``freedom``, the likeliest of a few is taken."""
        x, local = as_sample(manifold, points), local_for(manifold)
        unit = usual_offsets(local, x)
        some = x[:: len(x) // 64 + 1]
        start = some[jnp.argmin(jnp.sqrt(local.energy(some[:, None], some, unit)).sum(1))]

        def fitted(freedom: Scalars) -> tuple[StudentT, Scalars]:
            def improve(_: int, state: tuple[Points, Array]) -> tuple[Points, Array]:
                centre, factor = state
                v = local.offset(centre, x) / unit
                z = matmul(v, jnp.linalg.inv(factor).T)
                trust = 1 / (freedom + jnp.sum(z * z, -1, keepdims=True))
                trust /= trust.sum()
                moments = matmul(v.T, trust * v)
                # The floor serves points that lie in a plane, or are too few to span the set.
                moments += jnp.diag(1e-5 * jnp.diag(moments) + 1e-10)
                return local.shift(centre, unit * (trust * v).sum(0)), jnp.linalg.cholesky(moments)

            first = start, jnp.eye(local.dim, dtype=x.dtype)
            centre, factor = lax.fori_loop(0, 50, improve, first)
            found = StudentT(centre, unit[:, None] * factor, freedom, manifold)
            return found, found.log_prob(x).mean()

        tried = jnp.asarray(_FREEDOMS if freedom is None else [freedom], x.dtype)
        each, scores = lax.map(fitted, tried)
        return each.take(jnp.argmax(scores))

    @property
    def _local(self) -> Local:
        local = local_for(self.manifold)
        expect(local.shape, centre=self.centre)
        expect((local.dim, local.dim), scale=self.scale)  # type: ignore[arg-type]
        return local

    @property
    def batch_shape(self) -> tuple[int, ...]:
        centres = leading(self.centre, len(self._local.shape))
        return jnp.broadcast_shapes(centres, leading(self.scale, 2), leading(self.freedom))

    def _parameters(self) -> tuple[Points, Array, Scalars]:
        centre = as_points(self.manifold, self.centre, "centre")
        scale, freedom = (jnp.asarray(a, centre.dtype) for a in (self.scale, self.freedom))
        return centre, scale, jnp.where(freedom > 0, jnp.minimum(freedom, 1e8), jnp.nan)

    @jax.jit
    def log_prob(self, x: Points) -> Scalars:
        local, (centre, scale, freedom) = self._local, self._parameters()
        v = local.offset(centre, as_queries(self.manifold, x))
        # Rows in different units are evened out first.
        unit = norm(scale)
        even = scale / unit[..., None]
        whiten = jnp.linalg.inv(even) / (jnp.sqrt(freedom)[..., None, None] * unit[..., None, :])
        z = [total(whiten[..., i, :] * v) for i in range(local.dim)]
        # Far out, the squares would overflow.
        size = lax.stop_gradient(jnp.maximum(sum(map(jnp.abs, z)) / 1e9, 1))
        fall = jnp.log1p(sum(jnp.square(one / size) for one in z)) + 2 * jnp.log(size)
        half = local.dim / 2
        peak = _log_gamma_ratio(freedom / 2, half) - half * jnp.log(freedom * jnp.pi)
        peak -= jnp.linalg.slogdet(even)[1] + jnp.log(unit).sum(-1)
        return peak - (freedom / 2 + half) * fall + local.log_jacobian(v)

    @functools.partial(jax.jit, static_argnames="shape")
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Points:
        local, (centre, scale, freedom) = self._local, self._parameters()
        shape, (normal_key, size_key) = (*shape, *self.batch_shape), jax.random.split(key)
        z = jax.random.normal(normal_key, (*shape, 1, local.dim), centre.dtype)
        size = lax.rsqrt(_mean_square(size_key, jnp.broadcast_to(freedom, shape)))
        return local.shift(centre, jnp.sum(scale * z, -1) * size[..., None])

    def mode(self) -> Points:
        """The centre."""
        return jnp.broadcast_to(self._parameters()[0], (*self.batch_shape, *self.manifold.shape))

    def take(self, rows: Rows) -> Self:
        parts = (self.centre, len(self.manifold.shape)), (self.scale, 2), (self.freedom, 0)
        centre, scale, freedom = (pick(a, ndim, self.batch_shape, rows) for a, ndim in parts)
        return type(self)(centre, scale, freedom, self.manifold)


def _mean_square(key: PRNGKeyArray, freedom: Scalars) -> Scalars:
    """A chi-square over its degrees of freedom, by the method of Marsaglia and Tsang (2000).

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

    start = jnp.zeros((), int), jnp.full_like(d, jnp.nan)
    gamma = lax.while_loop(lambda s: (s[0] < 30) & jnp.isnan(s[1]).any(), attempt, start)[1]
    boost = (1 - jax.random.uniform(boost_key, d.shape, d.dtype)) ** (2 / freedom)
    return jnp.maximum(gamma * boost * 2 / freedom, 1e-20)
