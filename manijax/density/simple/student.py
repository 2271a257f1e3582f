"""A single peak of any shape, with heavy tails, on any set."""

import functools
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from manijax._core.arrays import expect, expect_real
from manijax._core.sharding import replicated
from manijax.density import student_t
from manijax.density.base import as_points, as_queries
from manijax.density.batching import (
    Batched,
    drawing,
    register,
    scoring,
    searching,
)
from manijax.density.simple import student_em
from manijax.density.simple.spread import as_sample, as_weights, medoid, usual_offsets
from manijax.density.simple.whitening import Lanes, Whitening, dot, lanes
from manijax.geometry import LocalCoordinates, coordinates_of
from manijax.geometry.protocols import Points, Scalars

_FREEDOMS = (1, 2, 4, 8, 32, 1000)


@register
@dataclass(frozen=True)
class StudentT(Batched):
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
        diagonal: whether ``scale`` holds only that matrix's diagonal, which is much faster.
    """

    centre: Points
    scale: Float[ArrayLike, "*batch dim dim"] | Float[ArrayLike, "*batch dim"]
    freedom: Float[ArrayLike, "*batch"]
    manifold: Any = field(metadata={"static": True})
    diagonal: bool = field(default=False, metadata={"static": True})

    reparameterised = True

    @staticmethod
    @functools.partial(jax.jit, static_argnames=("manifold", "steps"))
    @replicated
    def fit(
        points: Points,
        manifold: Any,
        freedom: ArrayLike | tuple[float, ...] | None = None,
        *,
        weights: Float[ArrayLike, " n"] | None = None,
        centre: Points | None = None,
        steps: int = 50,
    ) -> "StudentT":
        """By expectation-maximisation. The scale is a Cholesky factor.

        Args:
            freedom: the degrees of freedom, or several to take the likeliest of. By default, a few.
            weights: how much each point counts.
            centre: if it is known, as zero is for residuals. It is then kept.
        """
        x = as_sample(manifold, points)
        expect_real(freedom=jnp.asarray(1 if freedom is None else freedom))
        counts = as_weights(weights, x)
        freedoms = jnp.asarray(_FREEDOMS if freedom is None else freedom, x.dtype).ravel()
        each = _fit_each(x, counts, freedoms, manifold, centre, steps)
        scores = jnp.sum(each.log_prob(x[:, None]) * counts[:, None], 0)
        return each.take(jnp.argmax(scores))

    @property
    def _scale_axes(self) -> int:
        return 1 if self.diagonal else 2

    @property
    def _local(self) -> LocalCoordinates:
        local = coordinates_of(self.manifold)
        expect(local.shape, centre=self.centre)
        expect((local.dim,) * self._scale_axes, scale=self.scale)  # type: ignore[arg-type]
        return local

    def parts(self) -> dict[str, int]:
        return {"centre": len(self._local.shape), "scale": self._scale_axes, "freedom": 0}

    def _parameters(self) -> tuple[Points, Array, Scalars]:
        centre = as_points(self.manifold, self.centre, "centre")
        scale = jnp.asarray(self.scale, centre.dtype)
        freedom = jnp.asarray(self.freedom, centre.dtype)
        return centre, scale, jnp.where(freedom > 0, jnp.minimum(freedom, 1e8), jnp.nan)

    def _whitened(self, v: Lanes, scale: Array) -> tuple[Lanes, Scalars]:
        """Coordinates in units of the scale, and the logarithm of its determinant."""
        if not self.diagonal:
            whitening = Whitening.of(scale)
            return whitening(v), whitening.log_determinant
        widths = lanes(scale)
        log_determinant = functools.reduce(jnp.add, (jnp.log(jnp.abs(one)) for one in widths))
        return [lane * (1 / width) for lane, width in zip(v, widths)], log_determinant

    @scoring
    def squared_distance(self, x: Points) -> Scalars:
        """The squared Mahalanobis distance. Over the dimension, a sample's follows an F law."""
        centre, scale, _ = self._parameters()
        v = self._local.offset(centre, as_queries(self.manifold, x))
        z, _ = self._whitened(lanes(v), scale)
        return dot(z, z)

    @scoring
    def log_prob(self, x: Points) -> Scalars:
        local = self._local
        centre, scale, freedom = self._parameters()
        v = local.offset(centre, as_queries(self.manifold, x))
        z, log_determinant = self._whitened(lanes(v), scale)
        return student_t.log_density_at(z, freedom) - log_determinant + local.log_jacobian(v)

    @drawing
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Points:
        local = self._local
        centre, scale, freedom = self._parameters()
        shape = (*shape, *self.batch_shape)
        normal_key, size_key = jax.random.split(key)
        z = jax.random.normal(normal_key, (*shape, local.dim), centre.dtype)
        v = scale * z if self.diagonal else jnp.sum(scale * z[..., None, :], -1)
        precision = student_t.draw_precision(size_key, jnp.broadcast_to(freedom, shape))
        return local.shift(centre, v * lax.rsqrt(precision)[..., None])

    @searching()
    def mode(self) -> Points:
        """The centre."""
        return jnp.broadcast_to(self._parameters()[0], (*self.batch_shape, *self.manifold.shape))

    @searching()
    def statistics(self) -> tuple[Scalars, Scalars]:
        """The degrees of freedom, and the peak's log-density."""
        log_peak = self.log_prob(self.mode())
        return jnp.broadcast_to(self._parameters()[2], log_peak.shape), log_peak


def _fit_each(
    x: Points,
    counts: Float[Array, " n"],
    freedoms: Float[Array, " k"],
    manifold: Any,
    known_centre: Points | None,
    steps: int,
) -> StudentT:
    """One fit for each of the degrees of freedom."""
    local = coordinates_of(manifold)
    unit = usual_offsets(local, x)
    prior = student_em.ScalePrior(floor=1e-5)
    ones = jnp.ones_like(counts)
    no_penalty = jnp.zeros((len(freedoms), 1), x.dtype)

    def improve(_: int, state: tuple[Points, Array]) -> tuple[Points, Array]:
        """The scale is in units of ``unit``, so that no square of it overflows."""
        centre, scale = state
        v = local.offset(centre[:, None], x) / unit
        z = Whitening.of(scale[:, None])(lanes(v))
        moments = student_em.expected_moments([ones], z, counts, freedoms)
        # Dividing by the weights' sum has the same fixed point as by the rows', and gets there
        # sooner (Kent, Tyler and Vardi 1994).
        rows = moments[:, 0, 0]
        if known_centre is None:
            step, scatter = student_em.regress(moments, scale, no_penalty, no_penalty[..., None])
            centre = local.shift(centre, unit * step[:, 0])
        else:
            scatter = student_em.unwhitened(moments[:, 1:, 1:], scale)
        return centre, student_em.likeliest_scale(scatter, rows, prior)

    if known_centre is None:
        start = medoid(local, x, counts, unit)
    else:
        start = as_points(manifold, known_centre, "centre").astype(x.dtype)
    centres = jnp.broadcast_to(start, (len(freedoms), *local.shape))
    scales = jnp.tile(jnp.eye(local.dim, dtype=x.dtype), (len(freedoms), 1, 1))
    centres, scales = lax.fori_loop(0, steps, improve, (centres, scales))
    return StudentT(centres, unit[:, None] * scales, freedoms, manifold)
