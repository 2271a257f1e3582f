"""Geodesics and geodesic means on a sphere. With quaternions they serve SO(3) as well."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from manijax._core.arrays import AnyArray, identity_like
from manijax._core.primitive import Rule
from manijax._core.sharding import broadcast, spec_of, with_auto_axes
from manijax.geometry import _lanes as lanes
from manijax.geometry._rodrigues import arc_over_sine, half_angle_of

Vectors = Float[Array, "*batch d"]
Numbers = Float[Array, "*batch 1"]
Sets = Float[Array, "*batch n d"]
Shares = Float[Array, "*batch n 1"]
# Each step gains a fixed factor, which is poor only for points spread all over the sphere.
_MOST_STEPS = 1000


def _dot(a: Vectors, b: Vectors) -> Numbers:
    if a.shape[-1] > lanes.SHORT:
        return jnp.sum(a * b, -1, keepdims=True)
    return lanes.dot(lanes.entries(a), lanes.entries(b))[..., None]


def _unit(u: Vectors) -> Vectors:
    return u * lax.rsqrt(_dot(u, u))


def _perpendicular(x: Vectors) -> Vectors:
    """The first or the second axis, less its part along ``x``, at unit length."""
    axis = lax.broadcasted_iota(jnp.int32, x.shape, x.ndim - 1)
    first = jnp.abs(x[..., :1]) < jnp.abs(x[..., 1:2])
    along = jnp.where(first, x[..., :1], x[..., 1:2])
    return ((axis == jnp.where(first, 0, 1)) - along * x) * lax.rsqrt(1 - along * along)


def _arc(x: Vectors, y: Vectors) -> tuple[Vectors, Numbers, Numbers]:
    """A tangent at x toward y, its squared length, and the angle over its length.

    If the points are opposite, it is any tangent.
    """
    cosine = _dot(x, y)
    one = lanes.one_or_nan([cosine])
    (cosine,) = lanes.settle(one, cosine)
    far = cosine < 0
    # From the nearer of x and -x, so that nothing cancels.
    chord = y - jnp.where(far, -x, x)
    across = chord - _dot(chord, x) * x
    (square,) = lanes.settle(one, _dot(across, across))
    near = arc_over_sine(square, jnp.where(far, -cosine, cosine))
    opposite = far & (square < (4 * jnp.finfo(x.dtype).eps) ** 2)
    across = jnp.where(opposite, _perpendicular(lax.stop_gradient(x)), across)
    square = jnp.where(opposite, 1, square)
    # Past a quarter turn the angle is π less the one that `near` measures.
    beyond = jnp.pi / jnp.sqrt(jnp.where(far, square, 1)) - jnp.where(opposite, 0, near)
    return across, square, lanes.settle(one, jnp.where(far, beyond, near))[0]


def between(x: Vectors, y: Vectors, t: Numbers) -> Vectors:
    """The point a share ``t`` of the way from ``x`` to ``y``."""
    across, square, ratio = _arc(x, y)
    half = half_angle_of(square * (t * ratio) ** 2)
    return half.cos() * x + half.sinc() * t * ratio * across


def _pull(m: Vectors, x: Sets, shares: Shares, signless: bool) -> Vectors:
    """The weighted mean of the velocities from ``m`` to the points: 0 at their mean."""
    m, x = broadcast(m[..., None, :], x)
    if signless:
        x = x / jnp.where(_dot(m, x) < 0, -jnp.ones_like(shares), 1)
    across, _, ratio = _arc(m, x)
    return lanes.total(shares * ratio * across, -2)


def _descend(start: Vectors, x: Sets, shares: Shares, signless: bool) -> Vectors:
    eps = jnp.finfo(x.dtype).eps

    def step(state: tuple[Vectors, Array, int]) -> tuple[Vectors, Array, int]:
        m, moving, count = state
        v = _pull(m, x, shares, signless)
        half = half_angle_of(_dot(v, v))
        moved = jnp.where(moving, _unit(half.cos() * m + half.sinc() * v), m)
        return moved, moving & (half.square > (4 * eps) ** 2), count + 1

    first = start, jnp.ones_like(start[..., :1], bool), 0
    return lax.while_loop(lambda s: s[1].any() & (s[2] < _MOST_STEPS), step, first)[0]


def _implicit(m: Vectors, primals: list[Array], tangents: list[Array], signless: bool) -> Vectors:
    """The move of the mean that keeps `_pull` at 0."""
    _, x, shares = primals
    eye = identity_like(m[..., None, :])

    def stiffness(direction: Vectors) -> Vectors:
        along = _dot(direction, m) * m
        pushed = jax.jvp(lambda m: _pull(m, x, shares, signless), (m,), (direction - along,))[1]
        # The last term keeps the derivative finite where the mean is not unique.
        return along - pushed + 4 * jnp.finfo(m.dtype).eps * direction

    inverse = jnp.linalg.inv(jax.vmap(stiffness, -1, -1)(eye))
    force = jax.jvp(lambda x, w: _pull(m, x, w, signless), (x, shares), tuple(tangents[1:]))[1]
    return jnp.sum(inverse * force[..., None, :], -1)


def mean(
    start: Vectors,
    x: Float[AnyArray, "n *batch d"],
    shares: Float[Array, "n *#batch"],
    signless: bool,
) -> Vectors:
    """The nearest minimum, from ``start``, of the weighted sum of squared angles to the points.

    If ``signless``, a point and its opposite are the same, as quaternions are.
    """
    rule = Rule(
        functools.partial(_descend, signless=signless),
        functools.partial(_implicit, signless=signless),
    )
    x, shares = broadcast(x, shares[..., None], ndim=1)
    sets = jnp.moveaxis(x, 0, -2), jnp.moveaxis(shares, 0, -2)
    return with_auto_axes(rule, lax.stop_gradient(start), *sets, spec=spec_of(start))
