"""The bell-shaped density of rotations, from its axes or from one matrix."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from manijax._core.arrays import expect, matmul
from manijax._core.sharding import broadcast, replicated
from manijax.density.base import as_points, as_queries
from manijax.density.batching import Batched, drawing, register, scoring, searching
from manijax.density.derivatives import increment
from manijax.density.simple.quadratic_form import Form, log_mean
from manijax.geometry import SO3, quaternion, so3
from manijax.geometry.protocols import Scalars

Rotations = Float[Array, "*batch 3 3"]
Matrices = Float[Array, "*batch 4 4"]


class Quadratic(Batched):
    """On SO(3), in proportion to the exponential of a quadratic form of the quaternion."""

    manifold: ClassVar[SO3] = SO3()
    reparameterised = True

    @abstractmethod
    def diagonalised(self) -> tuple[Matrices, Form]:
        """Orthonormal quaternions as columns, and the form along them."""

    @scoring
    def log_prob(self, x: Rotations) -> Scalars:
        axes, form = self.diagonalised()
        along = jnp.sum(quaternion.from_matrix(as_queries(SO3(), x))[..., None] * axes, -2)
        return -form.energy(along) - log_mean(form) - SO3().log_volume

    @drawing
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Rotations:
        """By rejection from an angular central Gaussian (Kent et al. 2018), with 100 tries."""
        axes, form = self.diagonalised()
        along = form.draw(key, (*shape, *self.batch_shape))
        return quaternion.to_matrix(jnp.sum(axes * along[..., None, :], -1))

    @searching()
    def statistics(self) -> tuple[Matrices, Matrices, Matrices, Scalars]:
        """The axes; along them, the form and the mean of ``q qᵀ``; and the peak's log-density."""
        axes, form = self.diagonalised()
        parts = axes, form.matrix(), form.moments(), -log_mean(form) - SO3().log_volume
        return tuple(broadcast(*parts, ndim=(2, 2, 2, 0)))  # type: ignore[return-value]


def _orthonormal(axes: Matrices) -> Matrices:
    done: list[Array] = []
    for column in jnp.unstack(axes, axis=-1):
        for earlier in done:
            column -= earlier * jnp.sum(earlier * column, -1, keepdims=True)
        done.append(column * lax.rsqrt(jnp.sum(column * column, -1, keepdims=True)))
    return jnp.stack(done, -1)


@register
@dataclass(frozen=True)
class Bingham(Quadratic):
    """On SO(3), in proportion to ``exp(-sum(concentrations * (q @ axes) ** 2))``.

    The columns of ``axes`` are orthonormal quaternions. Others are made so, from the first on.
    """

    axes: Matrices
    concentrations: Float[Array, "*batch 4"]

    @staticmethod
    @jax.jit
    @replicated
    def fit(rotations: Rotations) -> "Bingham":
        """The maximum-likelihood fit. Where the data has no spread, concentrations stop at 5e6."""
        q = quaternion.from_matrix(rotations).reshape(-1, 4)
        axes = jnp.linalg.eigh(matmul(q.T, q))[1][:, ::-1]
        moments = jnp.maximum(jnp.mean(jnp.square(matmul(q, axes)), 0), 1e-7)

        # A moment is near 1 / 2z, so this step is exact for a sharp density and safe for any.
        def match(_: int, z: Array) -> Array:
            z += 0.5 / moments + 0.5 / jax.grad(log_mean)(Form(z)).diagonal
            return z - z.min()

        return Bingham(axes, lax.fori_loop(0, 60, match, jnp.zeros_like(moments)))

    def parts(self) -> dict[str, int]:
        expect((4, 4), axes=self.axes)
        expect((4,), concentrations=self.concentrations)
        return {"axes": 2, "concentrations": 1}

    def diagonalised(self) -> tuple[Matrices, Form]:
        dtype = jnp.result_type(self.axes, self.concentrations, jnp.float32)
        z = jnp.asarray(self.concentrations, dtype)
        return _orthonormal(jnp.asarray(self.axes, dtype)), Form.of(z)

    @searching()
    def mode(self) -> Rotations:
        axes, form = self.diagonalised()
        return quaternion.to_matrix(jnp.sum(axes * form.least()[..., None, :], -1))


@Bingham.register
@register
@dataclass(frozen=True)
class MatrixFisher(Quadratic):
    """What `matrix_fisher` gives. It keeps ``f``, since where concentrations are equal, a
    `Bingham`'s axes have no derivative in that."""

    f: Float[ArrayLike, "*batch 3 3"]

    def parts(self) -> dict[str, int]:
        return {"f": 2}

    def _matrix(self) -> Matrices:
        """Its form of a quaternion is ``-trace(f.T @ r)``."""
        f = as_points(SO3(), self.f, "f")
        trace = jnp.trace(f, axis1=-2, axis2=-1)[..., None, None]
        skew = (f - f.mT)[..., (2, 0, 1), (1, 2, 0)][..., None]
        return -jnp.block([[f + f.mT - trace * jnp.eye(3, dtype=f.dtype), skew], [skew.mT, trace]])

    @property
    def axes(self) -> Matrices:
        return jnp.linalg.eigh(self._matrix())[1]

    @property
    def concentrations(self) -> Float[Array, "*batch 4"]:
        values = jnp.linalg.eigvalsh(self._matrix())
        return values - values[..., :1]

    def diagonalised(self) -> tuple[Matrices, Form]:
        matrix = self._matrix()
        finite = jnp.isfinite(matrix).all((-2, -1), keepdims=True)
        values, axes = jnp.linalg.eigh(lax.stop_gradient(jnp.where(finite, matrix, 0)))
        change = increment(matmul(axes.mT, matmul(matrix, axes)))
        values = jnp.where(finite[..., 0], values, jnp.nan)
        z = values + jnp.diagonal(change, axis1=-2, axis2=-1)
        return axes, Form.of(z, jnp.where(jnp.eye(4, dtype=bool), 0, change))

    @searching()
    def mode(self) -> Rotations:
        return so3.project(as_points(SO3(), self.f, "f"))


def matrix_fisher(f: Float[ArrayLike, "*batch 3 3"]) -> MatrixFisher:
    """The density in proportion to ``exp(trace(f.T @ r))``, which is a Bingham density."""
    return MatrixFisher(as_points(SO3(), f, "f"))
