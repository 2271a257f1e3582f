"""Rigid motions, as 4×4 matrices. A twist is (translation, rotation)."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from manijax._core.arrays import (
    expect,
    kernel,
    matmul,
    method,
    nan_unless_finite,
    norm,
    scaled,
)
from manijax.geometry import _lanes as lanes
from manijax.geometry import _rodrigues, so3
from manijax.geometry._lanes import Lane, Matrix, Vector
from manijax.geometry.protocols import Scalars, Step

__all__ = ["SE3", "compose", "exp", "exp_step", "inverse", "log", "project"]

Poses = Float[Array, "*batch 4 4"]
Twists = Float[Array, "*batch 6"]


def _assemble(
    rotation: Float[Array, "*batch 3 3"], position: Float[Array, "*batch 3"], corner: float = 1
) -> Poses:
    top = jnp.concatenate([rotation, position[..., None]], -1)
    last = jnp.broadcast_to(jnp.array([0, 0, 0, corner], top.dtype), (*top.shape[:-2], 1, 4))
    return jnp.concatenate([top, last], -2)


def _twisted(v: Vector, w: Vector, first: Lane | float, second: Lane) -> list[Lane]:
    """``(I + first hat(w) + second hat(w)²) v``."""
    once = lanes.cross(w, v)
    return [x + first * y + second * z for x, y, z in zip(v, once, lanes.cross(w, once))]


def _exp_top_rows(twist: Vector, one: Lane) -> Matrix:
    half = _rodrigues.half_angle([entry * one for entry in twist[3:]])
    near = half.square < 4
    # (θ - sin θ) / θ³, which cancels at small angles.
    cubic = jnp.where(
        near,
        _rodrigues.series(jnp.where(near, half.square, 0), lambda k: 1 / math.factorial(2 * k + 3)),
        (1 - 2 * half.sine * half.cosine) / jnp.where(near, 1, half.square),
    )
    position = _twisted(twist[:3], half.w, 2 * half.sine * half.sine, cubic)
    return [[*row, entry] for row, entry in zip(half.matrix(), position)]


@kernel
def project(u: Poses) -> Poses:
    """The nearest rigid motion: the nearest rotation, with the translation unchanged."""
    expect((4, 4), u=u)
    return nan_unless_finite(_assemble(so3.project(u[..., :3, :3]), u[..., :3, 3]), 2, u)


@kernel
def inverse(t: Poses) -> Poses:
    """The motion that undoes ``t``."""
    expect((4, 4), t=t)
    back = t[..., :3, :3].mT
    return nan_unless_finite(_assemble(back, -matmul(back, t[..., :3, 3:])[..., 0]), 2, t)


@kernel
def compose(a: Poses, b: Poses) -> Poses:
    """``a @ b``, at full precision on any device, and faster."""
    expect((4, 4), a=a, b=b)
    return lanes.pack(lanes.multiply(*map(lanes.rows, jnp.broadcast_arrays(a, b))))


@kernel
def exp(v: Twists) -> Poses:
    """The motion after unit time at the twist ``v``."""
    expect((6,), v=v)
    twist = lanes.entries(v)
    one = lanes.one_or_nan(twist)
    return lanes.pack([*_exp_top_rows(twist, one), [one - 1, one - 1, one - 1, one]])


@kernel
def log(t: Poses) -> Twists:
    """The twist whose rotation part has length π at most."""
    expect((4, 4), t=t)
    m = lanes.rows(t)
    one = lanes.one_or_nan(entry for row in m for entry in row)
    w = _rodrigues.rotation_vector([[entry * one for entry in row[:3]] for row in m[:3]])
    half_square = lanes.dot(w, w) / 4
    # (1 - h cot h) / θ² with h = θ / 2, as (sin h / h - cos h) / θ² over sin h / h.
    gap = _rodrigues.series(half_square, lambda k: (k + 1) / 2 / math.factorial(2 * k + 3))
    second = gap / _rodrigues.sinc_of_root(half_square)
    return lanes.pack_vector([*_twisted([row[3] for row in m[:3]], w, -0.5, second), *w])


@kernel
def exp_step(t: Poses, v: Twists, dt: Step = 1.0) -> Poses:
    """``exp(dt * v) @ t``: move at the twist ``v``, given in the world frame."""
    expect((4, 4), t=t)
    expect((6,), v=v)
    v = scaled(dt, v)
    batch = jnp.broadcast_shapes(t.shape[:-2], v.shape[:-1])
    m = lanes.rows(jnp.broadcast_to(t, (*batch, 4, 4)))
    twist = lanes.entries(jnp.broadcast_to(v, (*batch, 6)))
    one = lanes.one_or_nan([*twist, *(entry for row in m for entry in row)])
    top = lanes.multiply(_exp_top_rows(twist, one), m)
    return lanes.pack([*top, [entry * one for entry in m[3]]])


@dataclass(frozen=True)
class SE3:
    """Rigid motions as 4×4 matrices. The distance is ``hypot(angle, distance of positions)``."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (4, 4)

    @property
    def algebra_dim(self) -> int:
        return 6

    project = staticmethod(project)
    exp = staticmethod(exp)
    log = staticmethod(log)
    exp_step = staticmethod(exp_step)

    @method
    def project_tangent(self, x: Poses, v: Poses) -> Poses:
        expect(self.shape, x=x, v=v)
        x, v = jnp.broadcast_arrays(x, v)
        turn = so3.SO3().project_tangent(x[..., :3, :3], v[..., :3, :3])
        return _assemble(turn, v[..., :3, 3], corner=0)

    @method
    def violation(self, x: Poses) -> Scalars:
        expect(self.shape, x=x)
        frame = jnp.max(jnp.abs(x - _assemble(x[..., :3, :3], x[..., :3, 3])), (-2, -1))
        return jnp.maximum(so3.SO3().violation(x[..., :3, :3]), frame)

    @method
    def distance(self, x: Poses, y: Poses) -> Scalars:
        expect(self.shape, x=x, y=y)
        x, y = jnp.broadcast_arrays(x, y)
        angle = so3.distance(x[..., :3, :3], y[..., :3, :3])
        return norm(jnp.concatenate([angle[..., None], (x - y)[..., :3, 3]], -1))

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Poses:
        """Uniform rotations with standard normal positions."""
        turn, shift = jax.random.split(key)
        return _assemble(so3.SO3().sample(turn, shape), jax.random.normal(shift, (*shape, 3)))
