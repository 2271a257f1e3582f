"""Cubic curves through keyframes, with continuous velocity and acceleration.

Between two keyframes, the offset from the first is a cubic in time. The velocity at each inner
keyframe is the one that makes the accelerations on its two sides agree. At each end, and beyond
it, the velocity is the mean one of the nearest span. For rotations the offset is a rotation
vector, and the curve is that of SciPy's ``RotationSpline``.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from manijax._core.arrays import AnyArray, expect_real, kernel, nan_unless_finite
from manijax._core.sharding import spec_of, with_auto_axes
from manijax.geometry._rodrigues import half_angle_of
from manijax.geometry.protocols import PointsLike

Times = Float[ArrayLike, " n"]
Instants = Float[ArrayLike, "*instants"]
Spans = Float[Array, "spans *batch d"]
Jacobians = tuple[Float[Array, "spans *batch 3 3"], Float[Array, "spans *batch 3 3"]]
Curve = Callable[..., Array]


def _locate(times: Times, at: Instants) -> tuple[AnyArray, AnyArray, AnyArray]:
    """The spans' relative lengths, and for each instant its span and its share of that span.

    Known times stay on the host, since float32 holds a time since 1970 only to two minutes.
    """

    def library(*values: Any) -> Any:
        traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))
        return jnp if traced else np

    xp = library(times)
    knots = xp.asarray(times)
    good = xp.all(xp.isfinite(knots)) & xp.all(knots[1:] > knots[:-1])
    if xp is np and not good:
        raise ValueError("times must be finite, and must increase")
    steps = xp.diff(knots)
    steps = xp.where(good, steps / steps.mean(), np.nan)
    if xp is np and library(at) is jnp:
        rounding = knots.astype(jax.dtypes.canonicalize_dtype(knots.dtype)) - knots
        if np.abs(rounding).max() > np.diff(knots).mean() / 10:
            raise ValueError(
                "these times are too large for the 32 bits of a traced `at`: "
                "subtract the first time from both, outside `jit`"
            )
    xp = library(times, at)
    knots = xp.asarray(knots)
    instants = xp.asarray(at)
    span = xp.searchsorted(knots[1:-1], instants, side="right")
    # The larger less the smaller, since times may be unsigned integers.
    start = knots[span]
    length = xp.diff(knots)[span]
    before = instants < start
    apart = xp.where(before, start, instants) - xp.where(before, instants, start)
    return steps, span, xp.where(before, -(apart / length), apart / length)


def evaluate(curve: Curve, times: Times, keyframes: PointsLike, ndim: int, at: Instants) -> Array:
    """Call ``curve(keyframes, steps, span, share)``, for keyframes of ``ndim`` axes each."""
    keyframes = jnp.asarray(keyframes)
    count = np.shape(times)
    if keyframes.ndim <= ndim or count != keyframes.shape[:1] or len(keyframes) < 2:
        raise ValueError(
            "a spline needs two or more times, and as many keyframes along a first axis, "
            f"got shapes {count} and {keyframes.shape}"
        )
    expect_real(times=times, at=at)

    def read(times: Times, keyframes: Array, at: Instants) -> Array:
        return curve(keyframes, *_locate(times, at)).astype(jnp.result_type(keyframes, float))

    spec = spec_of(at) if isinstance(at, jax.Array) else (None,) * np.ndim(at)
    return with_auto_axes(read, times, keyframes, at, spec=spec + spec_of(keyframes)[1:])


def _times(m: Array, v: Spans) -> Spans:
    return jnp.sum(m * v[..., None, :], -1)


def _swerve(turns: Spans) -> Callable[[Spans], Spans]:
    """The angular acceleration when a rotation vector passes ``turns`` at a steady velocity."""

    def coefficients(square: Array) -> tuple[Array, Array]:
        half = half_angle_of(square)
        return half.first(), half.second()

    square = jnp.sum(turns * turns, -1, keepdims=True)
    (_, second), slopes = jax.jvp(coefficients, (square,), (jnp.ones_like(square),))

    def swerve(v: Spans) -> Spans:
        once = jnp.cross(turns, v)
        growth = 2 * jnp.sum(turns * v, -1, keepdims=True)
        return jnp.cross(growth * slopes[1] * turns + second * v, once) - growth * slopes[0] * once

    return swerve


def _slopes(moves: Spans, steps: Array, jacobians: Jacobians | None) -> tuple[Spans, Spans]:
    """The offset's derivative by the share, at the start and at the end of each span."""
    h = steps.reshape(-1, *[1] * (moves.ndim - 1))
    mean = moves / h
    swerve = _swerve(moves) if jacobians else jnp.zeros_like
    top = 8 * lax.stop_gradient(jnp.max(jnp.abs(mean), (0, -1), keepdims=True))

    def at_far_ends(rates: Array) -> tuple[Spans, Spans]:
        if jacobians is None:
            return rates[:-1], rates[1:]
        return _times(jacobians[0], rates[:-1]), _times(jacobians[1], rates[1:])

    def improve(rates: Array, _: None) -> tuple[Array, None]:
        leaving, arriving = at_far_ends(rates)
        behind = (6 * mean - 2 * leaving) / h - swerve(arriving)
        ahead = (6 * mean - 2 * arriving) / h
        inner = (behind[:-1] + ahead[1:]) / (4 / h[:-1] + 4 / h[1:])
        # For keyframes that turn wildly the rounds may not settle. The bound keeps them finite.
        inner = jnp.where(jnp.abs(inner) > top, jnp.sign(inner) * top, inner)
        return jnp.concatenate([mean[:1], inner, mean[-1:]]), None

    # The equations are diagonally dominant, so a round gains about a bit.
    rounds = 2 * jnp.finfo(moves.dtype).bits
    rates, _ = lax.scan(improve, jnp.concatenate([mean, mean[-1:]]), length=rounds)
    return h * rates[:-1], h * at_far_ends(rates)[1]


def offsets(
    moves: Spans, steps: Array, span: Array, share: Array, jacobians: Jacobians | None = None
) -> Float[Array, "*instants_and_batch d"]:
    """Each instant's offset from the keyframe that starts its span.

    For rotations, ``jacobians`` are the right Jacobians of ``moves``, and their inverses.
    """
    start, end = _slopes(moves, steps, jacobians)
    u = share.reshape(*share.shape, *[1] * (moves.ndim - 1))
    # Not a clip, whose derivative is halved at a keyframe.
    inside = jnp.where(u < 0, 0, jnp.where(u > 1, 1, u))
    bulge = (1 - inside) * (start - moves)[span] - inside * (end - moves)[span]
    return u * moves[span] + inside * (1 - inside) * bulge


@kernel
def flat(keyframes: Array, steps: Array, span: Array, share: Array) -> Array:
    """The curve through vectors."""
    span = span.astype(int)
    points = keyframes[span] + offsets(jnp.diff(keyframes, axis=0), steps, span, share)
    return nan_unless_finite(points, 1, points)
