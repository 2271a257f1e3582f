"""The bell-shaped density of directions."""

import functools
from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from manijax._core.arrays import expect, expect_real, norm
from manijax.density.base import Density, Rows, as_points, as_queries, leading, pick
from manijax.geometry import Sphere, coordinates_of, sphere
from manijax.geometry.protocols import Scalars

Directions = Float[Array, "*batch d"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class VonMisesFisher(Density):
    """On a sphere of any dimension, in proportion to ``exp(concentration * mean · x)``."""

    mean: Float[ArrayLike, "*batch d"]
    concentration: Float[ArrayLike, "*batch"]

    @staticmethod
    @jax.jit
    def fit(directions: Directions) -> "VonMisesFisher":
        """The maximum-likelihood fit. Where the data has no spread, concentration stops at 1e12."""
        expect(("d",), directions=directions)
        x = sphere.project(directions).reshape(-1, jnp.shape(directions)[-1])
        mean = sphere.project(x.mean(0))
        local = coordinates_of(Sphere(x.shape[1]))
        drop = jnp.mean(jnp.square(norm(x - mean))) / 2

        # The slope of the log-peak in the concentration is the mean of 1 - cos, and falls with it.
        def halve(_: int, ends: Array) -> Array:
            middle = ends.mean()
            slope = jax.grad(lambda k: local.log_peak(jnp.full(local.dim, k**-0.5)))
            return ends.at[(slope(jnp.exp(middle)) < drop).astype(int)].set(middle)

        ends = lax.fori_loop(0, 26, halve, jnp.log(jnp.array([1e-6, 1e12], x.dtype)))
        return VonMisesFisher(mean, jnp.exp(ends.mean()) + 0 * drop)

    @property
    def manifold(self) -> Sphere:
        return Sphere(leading(self.mean)[-1])

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return jnp.broadcast_shapes(leading(self.mean, 1), leading(self.concentration))

    def _parameters(self) -> tuple[Directions, Scalars, Array]:
        """The mean, the concentration, and the same as a kernel's width."""
        mean = sphere.project(as_points(self.manifold, self.mean))
        expect_real(concentration=self.concentration)
        k = jnp.asarray(self.concentration, mean.dtype)
        k = jnp.where(k < 0, jnp.nan, jnp.maximum(k, 1e-12))
        return mean, k, lax.rsqrt(k)[..., None]

    @jax.jit
    def log_prob(self, x: Directions) -> Scalars:
        mean, _, width = self._parameters()
        local = coordinates_of(self.manifold)
        return local.log_peak(width) - local.energy(mean, as_queries(self.manifold, x), width)

    @functools.partial(jax.jit, static_argnames="shape")
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Directions:
        mean, k, width = self._parameters()
        local = coordinates_of(self.manifold)
        shape = (*shape, *self.batch_shape)
        if local.dim != 2:
            return local.shift(mean, local.draw(key, jnp.broadcast_to(width, (*shape, local.dim))))
        # On S² the height has a closed form, so nothing is rejected.
        height_key, side_key = jax.random.split(key)
        k = k[..., None]
        drop = -jnp.log1p(jax.random.uniform(height_key, (*shape, 1)) * jnp.expm1(-2 * k)) / k
        side = sphere.project(jnp.cross(mean, jax.random.normal(side_key, (*shape, 3))))
        return (1 - drop) * mean + jnp.sqrt(jnp.maximum(drop * (2 - drop), 0)) * side

    def mode(self) -> Directions:
        return jnp.broadcast_to(self._parameters()[0], (*self.batch_shape, *self.manifold.shape))

    def take(self, rows: Rows) -> Self:
        batch = self.batch_shape
        return type(self)(pick(self.mean, 1, batch, rows), pick(self.concentration, 0, batch, rows))
