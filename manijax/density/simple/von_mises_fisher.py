"""The bell-shaped density of directions."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from manijax._core.arrays import expect, norm
from manijax.density.base import as_points, as_queries, leading
from manijax.density.batching import Batched, drawing, register, scoring, searching
from manijax.density.derivatives import tilted_beta_shift
from manijax.geometry import Sphere, coordinates_of, sphere
from manijax.geometry.coordinates.round import Direction
from manijax.geometry.protocols import Scalars

Directions = Float[Array, "*batch d"]


@register
@dataclass(frozen=True)
class VonMisesFisher(Batched):
    """On a sphere of any dimension, in proportion to ``exp(concentration * mean · x)``."""

    mean: Float[ArrayLike, "*batch d"]
    concentration: Float[ArrayLike, "*batch"]

    reparameterised = True

    @staticmethod
    @jax.jit
    def fit(directions: Directions) -> "VonMisesFisher":
        """The maximum-likelihood fit. Where the data has no spread, concentration stops at 1e12."""
        expect(("d",), directions=directions)
        x = sphere.project(directions).reshape(-1, jnp.shape(directions)[-1])
        mean = sphere.project(x.mean(0))
        local: Any = coordinates_of(Sphere(x.shape[1]))
        drop = jnp.mean(jnp.square(norm(x - mean))) / 2

        # The slope of the log-peak in the concentration is the mean of 1 - cos, and falls with it.
        def halve(_: int, ends: Array) -> Array:
            middle = ends.mean()
            slope = jax.grad(local.log_peak_at)
            return ends.at[(slope(jnp.exp(middle)) < drop).astype(int)].set(middle)

        ends = lax.fori_loop(0, 26, halve, jnp.log(jnp.array([1e-6, 1e12], x.dtype)))
        return VonMisesFisher(mean, jnp.exp(ends.mean()) + 0 * drop)

    @property
    def manifold(self) -> Sphere:
        return Sphere(leading(self.mean)[-1])

    def parts(self) -> dict[str, int]:
        return {"mean": 1, "concentration": 0}

    def _parameters(self) -> tuple[Directions, Scalars]:
        mean = sphere.project(as_points(self.manifold, self.mean))
        k = jnp.asarray(self.concentration, mean.dtype)
        return mean, jnp.where(k < 0, jnp.nan, k)

    @scoring
    def log_prob(self, x: Directions) -> Scalars:
        mean, k = self._parameters()
        local = Direction(self.manifold)
        return local.log_peak_at(k) - 2 * k * local.haversine(mean, as_queries(self.manifold, x))

    def _offsets(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "*batch dim"]:
        """The local coordinates of samples, with no derivative."""
        mean, k = lax.stop_gradient(self._parameters())
        local = Direction(self.manifold)
        k = jnp.maximum(k, 1e-12)[..., None]
        if local.dim != 2:
            return local.draw(key, jnp.broadcast_to(lax.rsqrt(k), (*shape, local.dim)))
        # On S² the height has a closed form, so nothing is rejected.
        height_key, side_key = jax.random.split(key)
        uniform = jax.random.uniform(height_key, (*shape, 1), k.dtype)
        drop = -jnp.log1p(uniform * jnp.expm1(-2 * k)) / k
        side = jnp.cross(mean, jax.random.normal(side_key, (*shape, 3), k.dtype))
        return local.offset(mean, side) * jnp.sqrt(drop / jnp.maximum(2 - drop, 1e-9))

    @drawing
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Directions:
        mean, k = self._parameters()
        local = Direction(self.manifold)
        v = self._offsets(key, (*shape, *self.batch_shape))
        odds = jnp.log(jnp.sum(v * v, -1) / 4 + 1e-30)
        shift = tilted_beta_shift(odds, local.dim / 2, 2 * k)
        return local.shift(mean, v * jnp.exp(shift / 2)[..., None])

    @searching()
    def mode(self) -> Directions:
        return jnp.broadcast_to(self._parameters()[0], (*self.batch_shape, *self.manifold.shape))

    @searching()
    def statistics(self) -> tuple[Directions, Scalars, Scalars, Scalars]:
        """The mode, the concentration, the mean of 1 - cos, and the peak's log-density."""
        k = jnp.broadcast_to(self._parameters()[1], self.batch_shape)
        log_peak, drop = jax.jvp(Direction(self.manifold).log_peak_at, (k,), (jnp.ones_like(k),))
        return self.mode(), k, drop, log_peak
