"""Unimodal densities with known values: baselines, and targets to test a model against.

Each object is one distribution, and a pytree: ``vmap`` over it for many.
"""

import functools
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import i0e
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from manijax._core.arrays import expect, matmul
from manijax.geometry import SO3, Sphere, quaternion, sphere
from manijax.geometry.protocols import Scalars

Rotations = Float[Array, "*batch 3 3"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class VonMisesFisher:
    """On S², in proportion to ``exp(concentration * mean · x)``."""

    mean: Float[ArrayLike, " 3"]
    concentration: Float[ArrayLike, ""]
    manifold: ClassVar[Sphere] = Sphere(3)
    batch_shape: ClassVar[tuple[int, ...]] = ()

    def _parameters(self) -> tuple[Array, Array]:
        mean = sphere.project(jnp.asarray(self.mean))
        expect((3,), mean=mean)
        k = jnp.asarray(self.concentration, mean.dtype)
        return mean, jnp.where(k < 0, jnp.nan, jnp.maximum(k, 1e-12))

    @jax.jit
    def log_prob(self, x: Float[Array, "*batch 3"]) -> Scalars:
        mean, k = self._parameters()
        square = jnp.sum(jnp.square(sphere.project(x) - mean), -1)
        return jnp.log(k / (-2 * jnp.pi * jnp.expm1(-2 * k))) - k * square / 2

    @functools.partial(jax.jit, static_argnames="shape")
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Float[Array, "*batch 3"]:
        mean, k = self._parameters()
        height_key, side_key = jax.random.split(key)
        drop = -jnp.log1p(jax.random.uniform(height_key, (*shape, 1)) * jnp.expm1(-2 * k)) / k
        side = sphere.project(jnp.cross(mean, jax.random.normal(side_key, (*shape, 3))))
        return (1 - drop) * mean + jnp.sqrt(jnp.maximum(drop * (2 - drop), 0)) * side

    def mode(self) -> Float[Array, " 3"]:
        return self._parameters()[0]


def _bessel(x: Array) -> Array:
    """``exp(-x) I₀(x)``. The derivative of ``i0e`` is wrong at 0, and cancels for large x."""
    small, large = jnp.minimum(x, 0.1), jnp.maximum(x, 100)
    near = jnp.exp(-small) * (1 + small**2 / 4 + small**4 / 64)
    far = (1 + (1 + 9 / 16 / large) / (8 * large)) * lax.rsqrt(2 * jnp.pi * large)
    return jnp.where(x < 0.1, near, jnp.where(x > 100, far, i0e(x)))


def _log_mean(z: Float[Array, " 4"]) -> Float[Array, ""]:
    """The log of the mean of ``exp(-z · q²)`` over the 3-sphere, for ascending z.

    The share t of q's square in its last two entries is uniform, and each pair's angle gives a
    Bessel function. The nodes crowd toward both ends, where a sharp density has all its mass.
    """
    nodes = jnp.linspace(-32, 32, 257, dtype=z.dtype)
    t, s = jax.nn.sigmoid(nodes), jax.nn.sigmoid(-nodes)
    pairs = _bessel(s * (z[1] - z[0]) / 2) * _bessel(t * (z[3] - z[2]) / 2)
    return jnp.log(jnp.sum(pairs * jnp.exp(-t * (z[2] - z[0])) * t * s) / 4) - z[0]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Bingham:
    """On SO(3), in proportion to ``exp(-sum(concentrations * (q @ axes) ** 2))``.

    The columns of ``axes`` are orthonormal quaternions.
    """

    axes: Float[Array, "4 4"]
    concentrations: Float[Array, " 4"]
    manifold: ClassVar[SO3] = SO3()
    batch_shape: ClassVar[tuple[int, ...]] = ()

    @staticmethod
    @jax.jit
    def fit(rotations: Rotations) -> "Bingham":
        """The maximum-likelihood fit. Where the data has no spread, concentrations stop at 5e6."""
        q = quaternion.from_matrix(rotations).reshape(-1, 4)
        axes = jnp.linalg.eigh(matmul(q.T, q))[1][:, ::-1]
        moments = jnp.maximum(jnp.mean(jnp.square(matmul(q, axes)), 0), 1e-7)

        # A moment is near 1 / 2z, so this step is exact for a sharp density and safe for any.
        def match(_: int, z: Array) -> Array:
            z += 0.5 / moments + 0.5 / jax.grad(_log_mean)(z)
            return z - z[0]

        return Bingham(axes, lax.fori_loop(0, 60, match, jnp.zeros_like(moments)))

    @jax.jit
    def log_prob(self, x: Rotations) -> Scalars:
        z = self.concentrations - self.concentrations.min()
        energy = jnp.sum(z * jnp.square(matmul(quaternion.from_matrix(x), self.axes)), -1)
        return -energy - _log_mean(jnp.sort(z)) - 2 * jnp.log(jnp.pi)

    @functools.partial(jax.jit, static_argnames="shape")
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Rotations:
        """By rejection from an angular central Gaussian (Kent et al. 2018), with 100 tries."""
        z = self.concentrations - self.concentrations.min()
        b = lax.fori_loop(0, 20, lambda _, b: b * jnp.sum(1 / (b + 2 * z)), jnp.ones_like(z[0]))

        def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
            count, q = state
            direction_key, test_key = jax.random.split(jax.random.fold_in(key, count))
            y = sphere.project(jax.random.normal(direction_key, q.shape) * lax.rsqrt(b + 2 * z))
            energy = jnp.sum(z * y * y, -1, keepdims=True)
            log_ratio = 2 - b / 2 - energy + 2 * jnp.log((b + 2 * energy) / 4)
            accept = jnp.log(jax.random.uniform(test_key, energy.shape)) < log_ratio
            return count + 1, jnp.where(jnp.isnan(q) & accept, y, q)

        start = jnp.zeros((), int), jnp.full((*shape, 4), jnp.nan)
        _, q = lax.while_loop(lambda s: (s[0] < 100) & jnp.isnan(s[1]).any(), attempt, start)
        return quaternion.to_matrix(matmul(q, self.axes.T))

    def mode(self) -> Float[Array, "3 3"]:
        return quaternion.to_matrix(self.axes[:, jnp.argmin(self.concentrations)])


@jax.jit
def matrix_fisher(f: Float[ArrayLike, "3 3"]) -> Bingham:
    """The density in proportion to ``exp(trace(f.T @ r))``, which is a Bingham density."""
    f = jnp.asarray(f, float)
    if f.shape != (3, 3):
        raise ValueError(f"f must have shape (3, 3), got {f.shape}")
    trace, skew = jnp.trace(f), jnp.stack([f[2, 1] - f[1, 2], f[0, 2] - f[2, 0], f[1, 0] - f[0, 1]])
    form = jnp.block([[f + f.T - trace * jnp.eye(3), skew[:, None]], [skew, trace]])
    values, axes = jnp.linalg.eigh(-form)
    return Bingham(axes, values - values[0])
