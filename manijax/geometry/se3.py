"""Rigid motions, as 4×4 matrices. A twist is (translation, rotation)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, overload

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from manijax._core.arrays import AnyArray, expect, kernel, kernel_with, matmul, method, norm, scaled
from manijax._core.sharding import broadcast
from manijax.geometry import _fitting, _jacobians, _kinematics, _rigid, _rodrigues, _spline, so3
from manijax.geometry import _lanes as lanes
from manijax.geometry._fitting import Clouds
from manijax.geometry._lanes import Lane, Matrix, Vector
from manijax.geometry._rigid import Covariances, CovariancesLike
from manijax.geometry.charts.protocol import Chart, Entry, Spelling, Values
from manijax.geometry.coordinates.composite import Pose
from manijax.geometry.coordinates.protocol import LocalCoordinates
from manijax.geometry.protocols import Scalars, Step, Weights

__all__ = [
    "SE3",
    "adjoint",
    "align",
    "apply",
    "compose",
    "compose_with_covariance",
    "exp",
    "exp_step",
    "forward_kinematics",
    "from_parts",
    "interpolate",
    "inverse",
    "inverse_with_covariance",
    "left_jacobian",
    "left_jacobian_inverse",
    "log",
    "mean",
    "project",
    "right_jacobian",
    "right_jacobian_inverse",
    "spline",
]

Poses = Float[Array, "*batch 4 4"]
PosesLike = Float[AnyArray, "*batch 4 4"]
Twists = Float[Array, "*batch 6"]
TwistsLike = Float[AnyArray, "*batch 6"]
Jacobians = Float[Array, "*batch 6 6"]


def _exp_top_rows(twist: Vector, one: Lane) -> Matrix:
    half = _rodrigues.half_angle([entry * one for entry in twist[3:]])
    position = _rodrigues.twisted(twist[:3], half.w, half.first(), half.second())
    return [[*row, entry] for row, entry in zip(half.matrix(), position)]


@kernel
def from_parts(rotation: so3.RotationsLike, position: so3.VectorsLike) -> Poses:
    """The motion that turns by a rotation matrix, and then shifts by ``position``."""
    expect((3, 3), rotation=rotation)
    expect((3,), position=position)
    return _rigid.whole(_rigid.assemble(rotation, position))


@kernel
def project(u: PosesLike) -> Poses:
    """The nearest rigid motion: the nearest rotation, with the translation unchanged."""
    expect((4, 4), u=u)
    return _rigid.project(u)


@kernel
def inverse(t: PosesLike) -> Poses:
    """The motion that undoes ``t``."""
    expect((4, 4), t=t)
    return _rigid.inverse(t)


@kernel
def compose(a: PosesLike, b: PosesLike) -> Poses:
    """``a @ b``, at full precision on any device, and faster."""
    expect((4, 4), a=a, b=b)
    return _rigid.compose(a, b)


@kernel
def apply(t: PosesLike, points: so3.VectorsLike) -> so3.Vectors:
    """Turn and then shift each point. Batch axes broadcast, so one pose moves a whole cloud."""
    expect((4, 4), t=t)
    expect((3,), points=points)
    return _rigid.apply(t, points)


def forward_kinematics(
    local: Float[AnyArray, "*batch joints 4 4"], parents: Sequence[int] | Int[AnyArray, " joints"]
) -> Float[Array, "*batch joints 4 4"]:
    """Each joint's pose in the frame that the root's is given in, from each one's in its parent's.

    ``parents`` has each joint's parent, in any order, and -1 for a root. It is fixed when tracing.
    A chain of n links, ``range(-1, n - 1)``, takes log₂ n products of the whole array.
    A pose that is not finite spoils its own joint and those that hang from it.
    """
    expect(("joints", 4, 4), local=local)
    return _kinematics.accumulate(local, _kinematics.as_parents(parents, jnp.shape(local)[-3]))


@kernel
def exp(v: TwistsLike) -> Poses:
    """The motion after unit time at the twist ``v``."""
    expect((6,), v=v)
    twist = lanes.entries(v)
    one = lanes.one_or_nan(twist)
    return lanes.weave([*_exp_top_rows(twist, one), [one - 1, one - 1, one - 1, one]])


@kernel
def log(t: PosesLike) -> Twists:
    """The twist whose rotation part has length π at most."""
    expect((4, 4), t=t)
    m = lanes.rows(t)
    one = lanes.one_or_nan(entry for row in m for entry in row)
    w = _rodrigues.rotation_vector([[entry * one for entry in row[:3]] for row in m[:3]])
    square = lanes.dot(w, w)
    second = _rodrigues.sinc_less_cos(square) / _rodrigues.sinc_of_root(square / 4)
    return lanes.pack_vector([*_rodrigues.twisted([row[3] for row in m[:3]], w, -0.5, second), *w])


@kernel
def exp_step(t: PosesLike, v: TwistsLike, dt: Step = 1.0) -> Poses:
    """``exp(dt * v) @ t``: move at the twist ``v``, given in the world frame."""
    expect((4, 4), t=t)
    expect((6,), v=v)
    t, v = broadcast(t, scaled(dt, v), ndim=(2, 1))
    m = lanes.rows(t)
    twist = lanes.entries(v)
    one = lanes.one_or_nan([*twist, *(entry for row in m for entry in row)])
    top = lanes.multiply([lanes.settle(one, *row) for row in _exp_top_rows(twist, one)], m)
    return lanes.pack([*top, [entry * one for entry in m[3]]])


@kernel_with("screw")
def interpolate(a: PosesLike, b: PosesLike, t: Step, *, screw: bool = True) -> Poses:
    """Move at a steady twist from ``a`` at ``t = 0`` to ``b`` at ``t = 1``: ``a exp(t log a⁻¹b)``.

    The position follows a helix. With ``screw=False`` it follows a straight line, which is the
    shortest path by the distance of `SE3`. ``t`` broadcasts with the batch axes.
    """
    expect((4, 4), a=a, b=b)
    a, b = broadcast(a, b)
    start = a[..., :3, :3]
    shift = b[..., :3, 3] - a[..., :3, 3]
    if not screw:
        return from_parts(
            so3.interpolate(start, b[..., :3, :3], t), a[..., :3, 3] + scaled(t, shift)
        )
    # About a's position, so that a far origin costs no accuracy.
    w = so3.log(so3.compose(b[..., :3, :3], start.mT))
    velocity = so3.apply(so3.left_jacobian_inverse(w), shift)
    moved = so3.apply(so3.left_jacobian(scaled(t, w)), scaled(t, velocity))
    return from_parts(so3.exp_step(start, w, t), a[..., :3, 3] + moved)


def spline(
    times: _spline.Times, keyframes: Float[AnyArray, "n *batch 4 4"], at: _spline.Instants
) -> Poses:
    """A smooth curve through ``keyframes``: `so3.spline`, beside a cubic spline of positions."""
    expect((4, 4), keyframes=keyframes)
    keyframes = jnp.asarray(keyframes)
    positions = _spline.evaluate(_spline.flat, times, keyframes[..., :3, 3], 1, at)
    return from_parts(so3.spline(times, keyframes[..., :3, :3], at), positions)


@kernel_with("geodesic")
def mean(
    t: Float[AnyArray, "n *batch 4 4"], weights: Weights = None, *, geodesic: bool = False
) -> Poses:
    """`so3.mean` of the rotations, with the mean position, over the first axis."""
    expect((4, 4), t=t)
    position = _fitting.average(t[..., :3, 3], 1, weights)
    return from_parts(so3.mean(t[..., :3, :3], weights, geodesic=geodesic), position)


@overload
def align(
    a: Clouds, b: Clouds, weights: Weights = None, *, scale: Literal[False] = False
) -> Poses: ...
@overload
def align(
    a: Clouds, b: Clouds, weights: Weights = None, *, scale: Literal[True]
) -> tuple[Poses, Scalars]: ...
@kernel_with("scale")
def align(
    a: Clouds, b: Clouds, weights: Weights = None, *, scale: bool = False
) -> Poses | tuple[Poses, Scalars]:
    """The motion t that brings the points ``apply(t, b)`` nearest to ``a``, each (..., n, 3).

    It minimises the weighted sum of squared distances (Umeyama 1991), and ``weights`` has shape
    (..., n). With ``scale=True`` it gives ``(t, s)``, and fits ``apply(t, s * b)``. Subtract a
    far origin first: float32 holds a UTM northing only to half a metre.
    """
    a, b, shares = _fitting.paired(a, b, weights)
    a_centre = lanes.total(shares * a, -2)
    b_centre = lanes.total(shares * b, -2)
    centred = a - a_centre[..., None, :], b - b_centre[..., None, :]
    r, factor = _fitting.best_rotation(*centred, shares)
    turned = so3.apply(r, b_centre)
    t = from_parts(r, a_centre - (scaled(factor, turned) if scale else turned))
    return (t, factor) if scale else t


@kernel
def adjoint(t: PosesLike) -> Jacobians:
    """The A with ``t @ exp(v) == exp(A @ v) @ t``: it takes a body's twist to the world frame."""
    expect((4, 4), t=t)
    m = lanes.unweave(t)
    one = lanes.one_or_nan(entry for row in m for entry in row)
    *columns, position = ([entry * one for entry in column] for column in lanes.transpose(m[:3]))
    corner = lanes.transpose([lanes.cross(position, column) for column in columns])
    return lanes.weave(_jacobians.triangular(lanes.transpose(columns), corner))


def _jacobian(v: TwistsLike, inverse: bool) -> Jacobians:
    expect((6,), v=v)
    return lanes.pack(_jacobians.of_motion(lanes.entries(v), inverse))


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
    compose = staticmethod(compose)
    inverse = staticmethod(inverse)

    @method
    def project_tangent(self, x: PosesLike, v: PosesLike) -> Poses:
        expect(self.shape, x=x, v=v)
        return _rigid.project_tangent(x, v)

    @method
    def violation(self, x: PosesLike) -> Scalars:
        expect(self.shape, x=x)
        return jnp.maximum(so3.SO3().violation(x[..., :3, :3]), _rigid.last_row_error(x))

    @method
    def distance(self, x: PosesLike, y: PosesLike) -> Scalars:
        expect(self.shape, x=x, y=y)
        x, y = broadcast(x, y)
        angle = so3.distance(x[..., :3, :3], y[..., :3, :3])
        return norm(jnp.concatenate([angle[..., None], (x - y)[..., :3, 3]], -1))

    def turn_body(self, x: PosesLike, s: Float[AnyArray, "*batch 3 3"]) -> Poses:
        """The body turned by ``s`` about its own origin, as its symmetry acts."""
        return jnp.concatenate(broadcast(matmul(x[..., :3], s), x[..., 3:], ndim=2), -1)

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Poses:
        """Uniform rotations with standard normal positions."""
        turn, shift = jax.random.split(key)
        return _rigid.assemble(so3.SO3().sample(turn, shape), jax.random.normal(shift, (*shape, 3)))

    def coordinates(self) -> LocalCoordinates:
        return Pose(self, so3.SO3().coordinates())

    def chart(self) -> Chart:
        return PoseChart()


@dataclass(frozen=True)
class PoseChart(Chart):
    """A rigid motion's rotation, then its position."""

    @property
    def manifold(self) -> SE3:
        return SE3()

    @property
    def entries(self) -> tuple[Entry, ...]:
        return (*so3.SO3().chart().entries, "real", "real", "real")

    def spell(self, x: Poses) -> Spelling:
        expect((4, 4), x=x)
        turn = so3.SO3().chart().spell(x[..., :3, :3])
        return Spelling(jnp.concatenate([turn.values, x[..., :3, 3]], -1), turn.log_jacobian)

    def read(self, values: Values) -> Poses:
        return _rigid.assemble(so3.SO3().chart().read(values[..., :-3]), values[..., -3:])
