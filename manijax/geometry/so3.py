"""Rotations in space, as 3×3 matrices. Algebra coordinates are rotation vectors."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from manijax._core.arrays import (
    expect,
    frame_tangent,
    kernel,
    method,
    orthonormality_error,
    scaled,
)
from manijax.geometry import _lanes as lanes
from manijax.geometry import _rodrigues, quaternion
from manijax.geometry._angles import angle, chord
from manijax.geometry._polar import polar
from manijax.geometry.protocols import Scalars, Step

__all__ = ["SO3", "distance", "exp", "exp_step", "hat", "log", "project"]

Rotations = Float[Array, "*batch 3 3"]
Vectors = Float[Array, "*batch 3"]


@kernel
def project(u: Rotations) -> Rotations:
    """The rotation nearest to any matrix, ``U diag(1, 1, det U Vᵀ) Vᵀ``; one of them in a tie."""
    expect((3, 3), u=u)
    return polar(u, True)


@kernel
def hat(w: Vectors) -> Rotations:
    """The skew matrix with ``hat(w) @ x == cross(w, x)``."""
    expect((3,), w=w)
    x, y, z = lanes.entries(w)
    zero = jnp.zeros_like(x)
    return lanes.pack([[zero, -z, y], [z, zero, -x], [-y, x, zero]])


@kernel
def exp(w: Vectors) -> Rotations:
    """The rotation about ``w`` by its length in radians."""
    expect((3,), w=w)
    return lanes.pack(_rodrigues.half_angle(lanes.entries(w)).matrix())


@kernel
def log(r: Rotations) -> Vectors:
    """The rotation vector, of length π at most. A half turn has two, and gives either."""
    expect((3, 3), r=r)
    return lanes.pack_vector(_rodrigues.rotation_vector(lanes.rows(r)))


def rotate(x: Float[Array, "*batch 3 p"], w: Vectors) -> Float[Array, "*batch 3 p"]:
    """``exp(w) @ x``."""
    x = jnp.broadcast_to(x, (*jnp.broadcast_shapes(x.shape[:-2], w.shape[:-1]), *x.shape[-2:]))
    columns = lanes.rows(x)
    one = lanes.one_or_nan(entry for row in columns for entry in row)
    w = jnp.broadcast_to(w, (*one.shape, 3))
    turn = _rodrigues.half_angle([entry * one for entry in lanes.entries(w)]).matrix()
    return lanes.pack(lanes.multiply(turn, columns))


@kernel
def exp_step(r: Rotations, w: Vectors, dt: Step = 1.0) -> Rotations:
    """``exp(dt * w) @ r``: turn at angular velocity ``w``, given in the world frame."""
    expect((3, 3), r=r)
    expect((3,), w=w)
    return rotate(r, scaled(dt, w))


@kernel
def distance(x: Rotations, y: Rotations) -> Scalars:
    """The angle of the rotation between two rotations, in radians."""
    expect((3, 3), x=x, y=y)
    a, b = map(lanes.rows, jnp.broadcast_arrays(x, y))
    # xᵀ y - I, in the form that is exact for equal rotations and accurate for close ones.
    d = lanes.multiply(lanes.transpose(a), [[q - p for p, q in zip(*two)] for two in zip(a, b)])
    sine = chord(d[2][1] - d[1][2], d[0][2] - d[2][0], d[1][0] - d[0][1])
    return angle(sine, 2 + d[0][0] + d[1][1] + d[2][2])


@dataclass(frozen=True)
class SO3:
    """Rotations as 3×3 matrices, with the angle in radians as the distance."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (3, 3)

    @property
    def algebra_dim(self) -> int:
        return 3

    project = staticmethod(project)
    exp = staticmethod(exp)
    log = staticmethod(log)
    exp_step = staticmethod(exp_step)
    distance = staticmethod(distance)

    @method
    def project_tangent(self, x: Rotations, v: Rotations) -> Rotations:
        expect(self.shape, x=x, v=v)
        return frame_tangent(x, v)

    @method
    def violation(self, x: Rotations) -> Scalars:
        expect(self.shape, x=x)
        a, b, c = lanes.rows(x)
        return jnp.maximum(orthonormality_error(x), jnp.abs(lanes.dot(a, lanes.cross(b, c)) - 1))

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Rotations:
        """Uniform rotations."""
        return quaternion.to_matrix(jax.random.normal(key, (*shape, 4)))
