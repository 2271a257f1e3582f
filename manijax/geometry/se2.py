"""Rigid motions of the plane, as 3×3 matrices. A twist is (x, y, angle)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from manijax._core.arrays import (
    AnyArray,
    expect,
    kernel,
    kernel_with,
    method,
    nan_unless_finite,
    norm,
    orthonormality_error,
    scaled,
)
from manijax._core.sharding import broadcast
from manijax.geometry import _angles, _jacobians, _rigid, _rodrigues, so3
from manijax.geometry import _lanes as lanes
from manijax.geometry._lanes import Lane, Matrix
from manijax.geometry._rigid import Covariances, CovariancesLike
from manijax.geometry.protocols import Scalars, Step

__all__ = [
    "SE2",
    "adjoint",
    "apply",
    "compose",
    "compose_with_covariance",
    "exp",
    "exp_step",
    "from_parts",
    "interpolate",
    "inverse",
    "inverse_with_covariance",
    "left_jacobian",
    "left_jacobian_inverse",
    "log",
    "project",
    "right_jacobian",
    "right_jacobian_inverse",
]

Poses = Float[Array, "*batch 3 3"]
PosesLike = Float[AnyArray, "*batch 3 3"]
Twists = Float[Array, "*batch 3"]
TwistsLike = Float[AnyArray, "*batch 3"]
Jacobians = Float[Array, "*batch 3 3"]


def _pose(cos: Lane, sin: Lane, x: Lane, y: Lane) -> Poses:
    zero = jnp.zeros_like(cos)
    top = [[cos, -sin, x], [sin, cos, y]]
    return lanes.weave(lanes.whole([*top, [zero, zero, zero + 1]], top))


def _heading(m: Matrix) -> Lane:
    return _angles.angle(m[1][0] - m[0][1], m[0][0] + m[1][1])


@kernel
def from_parts(angle: Float[ArrayLike, "*batch"], position: Float[AnyArray, "*batch 2"]) -> Poses:
    """The motion that turns anticlockwise by ``angle``, and then shifts by ``position``."""
    expect((2,), position=position)
    angle, x, y = broadcast(angle, *lanes.entries(position))
    return _pose(_angles.cos(angle), _angles.sin(angle), x, y)


@kernel
def project(u: PosesLike) -> Poses:
    """The nearest rigid motion: the nearest rotation, with the translation unchanged."""
    expect((3, 3), u=u)
    return _rigid.project(u)


@kernel
def inverse(t: PosesLike) -> Poses:
    """The motion that undoes ``t``."""
    expect((3, 3), t=t)
    return _rigid.inverse(t)


def compose(a: PosesLike, b: PosesLike) -> Poses:
    """``a @ b``, at full precision on any device."""
    return so3.compose(a, b)


@kernel
def apply(t: PosesLike, points: Float[AnyArray, "*batch 2"]) -> Float[Array, "*batch 2"]:
    """Turn and then shift each point. Batch axes broadcast, so one pose moves a whole cloud."""
    expect((3, 3), t=t)
    expect((2,), points=points)
    return _rigid.apply(t, points)


@kernel
def exp(v: TwistsLike) -> Poses:
    """The motion after unit time at the twist ``v``."""
    expect((3,), v=v)
    x, y, turn = lanes.entries(v)
    half = _rodrigues.half_angle([turn])
    along = half.sinc()
    across = half.first() * half.w[0]
    return _pose(half.cos(), along * half.w[0], along * x - across * y, along * y + across * x)


@kernel
def log(t: PosesLike) -> Twists:
    """The twist whose angle lies in [-π, π]."""
    expect((3, 3), t=t)
    m = lanes.rows(t)
    (turn,) = lanes.settle(lanes.one_or_nan(entry for row in m for entry in row), _heading(m))
    x = m[0][2]
    y = m[1][2]
    half = turn / 2
    along = _rodrigues.cos_of_root(half * half) / _rodrigues.sinc_of_root(half * half)
    return lanes.pack_vector([along * x + half * y, along * y - half * x, turn])


@kernel
def exp_step(t: PosesLike, v: TwistsLike, dt: Step = 1.0) -> Poses:
    """``exp(dt * v) @ t``: move at the twist ``v``, given in the world frame."""
    expect((3, 3), t=t)
    return nan_unless_finite(compose(exp(scaled(dt, v)), t), 2, t)


@kernel_with("screw")
def interpolate(a: PosesLike, b: PosesLike, t: Step, *, screw: bool = True) -> Poses:
    """Move at a steady twist from ``a`` at ``t = 0`` to ``b`` at ``t = 1``: ``a exp(t log a⁻¹b)``.

    The position follows an arc. With ``screw=False`` it follows a straight line, which is the
    shortest path by the distance of `SE2`. ``t`` broadcasts with the batch axes.
    """
    step = compose(inverse(a), b)
    if screw:
        return compose(a, exp(scaled(t, log(step))))
    return compose(a, from_parts(t * log(step)[..., 2], scaled(t, step[..., :2, 2])))


@kernel
def adjoint(t: PosesLike) -> Jacobians:
    """The A with ``t @ exp(v) == exp(A @ v) @ t``: it takes a body's twist to the world frame."""
    expect((3, 3), t=t)
    m = lanes.unweave(t)
    (*first, x), (*second, y), last = m
    return lanes.weave(lanes.whole([[*first, y], [*second, -x], last], m))


def _jacobian(v: TwistsLike, inverse: bool) -> Jacobians:
    expect((3,), v=v)
    return lanes.weave(_jacobians.of_plane_motion(lanes.entries(v), inverse))


@kernel
def left_jacobian(v: TwistsLike) -> Jacobians:
    """The J with ``exp(v + d) ≈ exp(J @ d) @ exp(v)`` for a small d."""
    return _jacobian(v, False)


@kernel
def right_jacobian(v: TwistsLike) -> Jacobians:
    """The J with ``exp(v + d) ≈ exp(v) @ exp(J @ d)`` for a small d."""
    return _jacobian(-v, False)


@kernel
def left_jacobian_inverse(v: TwistsLike) -> Jacobians:
    """The inverse of `left_jacobian`. There is none at one or more whole turns."""
    return _jacobian(v, True)


@kernel
def right_jacobian_inverse(v: TwistsLike) -> Jacobians:
    """The inverse of `right_jacobian`. There is none at one or more whole turns."""
    return _jacobian(-v, True)


@kernel_with("body")
def compose_with_covariance(
    a: PosesLike,
    a_covariance: CovariancesLike,
    b: PosesLike,
    b_covariance: CovariancesLike,
    *,
    body: bool = False,
) -> tuple[Poses, Covariances]:
    """``a @ b`` and its covariance to first order, for independent errors.

    A covariance is that of the twist e in ``exp(e) @ pose``, or in ``pose @ exp(e)`` if ``body``.
    """
    covariance = _rigid.covariance_of_product(adjoint, a, a_covariance, b, b_covariance, body)
    return compose(a, b), covariance


@kernel_with("body")
def inverse_with_covariance(
    t: PosesLike, covariance: CovariancesLike, *, body: bool = False
) -> tuple[Poses, Covariances]:
    """The inverse and its covariance, in the convention of `compose_with_covariance`."""
    return inverse(t), _rigid.covariance_of_inverse(adjoint, t, covariance, body)


@jax.tree_util.register_static
@dataclass(frozen=True)
class SE2:
    """Planar motions as 3×3 matrices. The distance is ``hypot(angle, distance of positions)``."""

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
    compose = staticmethod(compose)
    inverse = staticmethod(inverse)

    @method
    def project_tangent(self, x: PosesLike, v: PosesLike) -> Poses:
        expect(self.shape, x=x, v=v)
        return _rigid.project_tangent(x, v)

    @method
    def violation(self, x: PosesLike) -> Scalars:
        expect(self.shape, x=x)
        (a, b), (c, d) = lanes.rows(x[..., :2, :2])
        turn = jnp.maximum(orthonormality_error(x[..., :2, :2]), jnp.abs(a * d - b * c - 1))
        return jnp.maximum(turn, _rigid.last_row_error(x))

    @method
    def distance(self, x: PosesLike, y: PosesLike) -> Scalars:
        expect(self.shape, x=x, y=y)
        x, y = broadcast(x, y)
        cos, sin, *_ = lanes.entries(x[..., 0])
        dcos, dsin, *_ = lanes.entries((y - x)[..., 0])
        turn = _angles.angle(cos * dsin - sin * dcos, 1 + cos * dcos + sin * dsin)
        return norm(jnp.concatenate([turn[..., None], (y - x)[..., :2, 2]], -1))

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Poses:
        """Uniform headings with standard normal positions."""
        turn, shift = jax.random.split(key)
        heading = jax.random.uniform(turn, shape, minval=-jnp.pi, maxval=jnp.pi)
        return from_parts(heading, jax.random.normal(shift, (*shape, 2)))
