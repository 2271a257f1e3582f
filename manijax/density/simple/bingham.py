"""The bell-shaped density of rotations."""

import functools
from dataclasses import dataclass
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import i0e
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from manijax._core.arrays import expect, expect_real, matmul
from manijax.density.base import Density, Rows, as_queries, leading, pick
from manijax.geometry import SO3, quaternion, sphere
from manijax.geometry.protocols import Scalars

Rotations = Float[Array, "*batch 3 3"]


def _bessel(x: Array) -> Array:
    """``exp(-x) I₀(x)``. The derivative of ``i0e`` is wrong at 0, and cancels for large x."""
    small = jnp.minimum(x, 0.1)
    large = jnp.maximum(x, 100)
    near = jnp.exp(-small) * (1 + small**2 / 4 + small**4 / 64)
    far = (1 + (1 + 9 / 16 / large) / (8 * large)) * lax.rsqrt(2 * jnp.pi * large)
    return jnp.where(x < 0.1, near, jnp.where(x > 100, far, i0e(x)))


def _log_mean(z: Float[Array, " 4"]) -> Float[Array, ""]:
    """The log of the mean of ``exp(-z · q²)`` over the 3-sphere, for ascending z.

    The share t of q's square in its last two entries is uniform, and each pair's angle gives a
    Bessel function. The nodes crowd toward both ends, where a sharp density has all its mass.
    """
    nodes = jnp.linspace(-32, 32, 257, dtype=z.dtype)
    t = jax.nn.sigmoid(nodes)
    s = jax.nn.sigmoid(-nodes)
    pairs = _bessel(s * (z[1] - z[0]) / 2) * _bessel(t * (z[3] - z[2]) / 2)
    return jnp.log(jnp.sum(pairs * jnp.exp(-t * (z[2] - z[0])) * t * s) / 4) - z[0]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Bingham(Density):
    """On SO(3), in proportion to ``exp(-sum(concentrations * (q @ axes) ** 2))``.

    The columns of ``axes`` are orthonormal quaternions.
    """

    axes: Float[Array, "*batch 4 4"]
    concentrations: Float[Array, "*batch 4"]
    manifold: ClassVar[SO3] = SO3()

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

    @property
    def batch_shape(self) -> tuple[int, ...]:
        expect((4, 4), axes=self.axes)
        expect((4,), concentrations=self.concentrations)
        return jnp.broadcast_shapes(leading(self.axes, 2), leading(self.concentrations, 1))

    @jax.jit
    def log_prob(self, x: Rotations) -> Scalars:
        z = self.concentrations - self.concentrations.min(-1, keepdims=True)
        along = jnp.sum(quaternion.from_matrix(as_queries(SO3(), x))[..., None] * self.axes, -2)
        log_mean = jnp.vectorize(_log_mean, signature="(4)->()")(jnp.sort(z))
        return -jnp.sum(z * along * along, -1) - log_mean - 2 * jnp.log(jnp.pi)

    @functools.partial(jax.jit, static_argnames="shape")
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Rotations:
        """By rejection from an angular central Gaussian (Kent et al. 2018), with 100 tries."""
        z = self.concentrations - self.concentrations.min(-1, keepdims=True)
        z = z.astype(jnp.result_type(z, float))

        def improve(_: int, b: Array) -> Array:
            return b * jnp.sum(1 / (b + 2 * z), -1, keepdims=True)

        b = lax.fori_loop(0, 20, improve, jnp.ones_like(z[..., :1]))

        def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
            count, q = state
            direction_key, test_key = jax.random.split(jax.random.fold_in(key, count))
            y = sphere.project(jax.random.normal(direction_key, q.shape) * lax.rsqrt(b + 2 * z))
            energy = jnp.sum(z * y * y, -1, keepdims=True)
            log_ratio = 2 - b / 2 - energy + 2 * jnp.log((b + 2 * energy) / 4)
            accept = jnp.log(jax.random.uniform(test_key, energy.shape)) < log_ratio
            return count + 1, jnp.where(jnp.isnan(q) & accept, y, q)

        start = jnp.zeros((), int), jnp.full((*shape, *self.batch_shape, 4), jnp.nan)
        _, q = lax.while_loop(lambda s: (s[0] < 100) & jnp.isnan(s[1]).any(), attempt, start)
        return quaternion.to_matrix(jnp.sum(self.axes * q[..., None, :], -1))

    def mode(self) -> Rotations:
        least = jax.nn.one_hot(jnp.argmin(self.concentrations, -1), 4)
        return quaternion.to_matrix(jnp.sum(self.axes * least[..., None, :], -1))

    def take(self, rows: Rows) -> Self:
        batch = self.batch_shape
        return type(self)(
            pick(self.axes, 2, batch, rows), pick(self.concentrations, 1, batch, rows)
        )


@jax.jit
def matrix_fisher(f: Float[ArrayLike, "3 3"]) -> Bingham:
    """The density in proportion to ``exp(trace(f.T @ r))``, which is a Bingham density."""
    expect_real(f=f)
    f = jnp.asarray(f, float)
    if f.shape != (3, 3):
        raise ValueError(f"f must have shape (3, 3), got {f.shape}")
    trace = jnp.trace(f)
    skew = jnp.stack([f[2, 1] - f[1, 2], f[0, 2] - f[2, 0], f[1, 0] - f[0, 1]])
    form = jnp.block([[f + f.T - trace * jnp.eye(3), skew[:, None]], [skew, trace]])
    values, axes = jnp.linalg.eigh(-form)
    return Bingham(axes, values - values[0])
