"""Angles, directions and rotations, which differ in little but two whole numbers."""

import math
from abc import abstractmethod

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from manijax._core.arrays import expect, matmul, norm
from manijax.density.local.protocol import Local, Vectors, total
from manijax.geometry import quaternion, so3, sphere
from manijax.geometry.protocols import Points, Scalars
from manijax.geometry.torus import wrap

# Opposite the centre, coordinates stop at twice the inverse of this.
_OPPOSITE = 1e-9
# A matrix that is off by more than this is a mistake, and no rounded rotation.
STRAY = 0.1


class _Round(Local):
    """For a uniform point at angle θ from the centre, ``t = sin²(θ/2)`` is Beta(dim/2, codim/2)."""

    codim: int
    log_volume: float
    # The log of the coordinates' volume over the set's, at the centre.
    log_stretch = 0.0

    @abstractmethod
    def haversine(self, x: Points, y: Points) -> Scalars:
        """``sin²(θ/2)``."""

    @abstractmethod
    def angle(self, x: Points, y: Points) -> Scalars:
        """θ."""

    def squares(self, x: Points, y: Points) -> Float[Array, "*batch 2"]:
        return jnp.square(self.angle(x, y))[..., None] * jnp.array([1, 0], x.dtype)

    def between(self, x: Points, y: Points, share: float) -> Points:
        v = self.offset(x, y)
        size = jnp.maximum(norm(v), _OPPOSITE)[..., None]
        return self.shift(x, v * (2 * jnp.tan(share * jnp.arctan(size / 2)) / size))

    def log_jacobian(self, v: Vectors) -> Scalars:
        square = sum(lane * lane for lane in jnp.unstack(v, axis=-1))
        return (self.dim + self.codim) / 2 * jnp.log(1 + square / 4) + self.log_stretch

    def energy(self, centre: Points, x: Points, width: Vectors) -> Scalars:
        return 2 * self.haversine(centre, x) / jnp.square(width.mean(-1))

    def _envelope(self, width: Vectors) -> tuple[float, float, Scalars, Scalars]:
        """The Beta's a and b; twice the concentration; and the factor on ``t / (1 - t)`` that
        brings the uniform law nearest to the kernel (Wood 1994)."""
        a, b, rate = self.dim / 2, self.codim / 2, 2 / jnp.square(width.mean(-1))
        linear = rate + b - a
        return a, b, rate, 2 * b / (linear + jnp.hypot(linear, 2 * math.sqrt(a * b)))

    def log_peak(self, width: Vectors) -> Scalars:
        # The trapezoid rule in the log-odds of t, around its peak, converges exponentially.
        a, b, rate, factor = self._envelope(width)
        step = 0.25 / math.sqrt(2 * min(a, b))
        middle = lax.stop_gradient(jnp.log(factor * a / b))[..., None]
        odds = middle + step * jnp.arange(-128, 129, dtype=rate.dtype)
        beta = a * jax.nn.log_sigmoid(odds) + b * jax.nn.log_sigmoid(-odds)
        mass = jax.nn.logsumexp(beta - rate[..., None] * jax.nn.sigmoid(odds), -1)
        log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
        return log_beta - self.log_volume - math.log(step) - mass

    def draw(self, key: PRNGKeyArray, width: Vectors) -> Vectors:
        """By rejection, with 100 tries, of which about half or more succeed."""
        a, b, rate, factor = self._envelope(width)
        best = factor * a / (b + factor * a)

        def attempt(state: tuple[Array, Vectors]) -> tuple[Array, Vectors]:
            count, v = state
            normal_key, test_key = jax.random.split(jax.random.fold_in(key, count))
            normal = jax.random.normal(normal_key, (*rate.shape, self.dim + self.codim), v.dtype)
            across = jnp.maximum(norm(normal[..., self.dim :]), _OPPOSITE)
            new = normal[..., : self.dim] * (2 * jnp.sqrt(factor) / across)[..., None]
            t = 1 / (1 + 4 / jnp.sum(new * new, -1))
            ratio = (factor + (1 - factor) * t) / (factor + (1 - factor) * best)
            log_chance = (a + b) * jnp.log(ratio) - rate * (t - best)
            accept = jnp.log(jax.random.uniform(test_key, t.shape)) < log_chance
            return count + 1, jnp.where(jnp.isnan(v) & accept[..., None], new, v)

        start = jnp.zeros((), int), jnp.full(width.shape, jnp.nan, rate.dtype)
        return lax.while_loop(lambda s: (s[0] < 100) & jnp.isnan(s[1]).any(), attempt, start)[1]


def _over(a: Array | float, b: Array) -> Array:
    return a / jnp.where(b < 0, jnp.minimum(b, -_OPPOSITE), jnp.maximum(b, _OPPOSITE))


def _sine(x: Array) -> Array:
    """Within a quarter turn of 0, by its series, which on a CPU is far faster than `jnp.sin`."""
    series = jnp.ones_like(x)
    for n in range(22 if x.dtype == jnp.float64 else 12, 0, -2):
        series = 1 - series * x * x * (1 / (n * (n + 1)))
    return x * series


class Angle(_Round):
    """One angle."""

    shape, lengths, codim, log_volume = (), (False,), 1, math.log(2 * math.pi)

    def origin(self, dtype: DTypeLike) -> Points:
        return jnp.zeros((), dtype)

    def difference(self, x: Points, y: Points) -> Points:
        return wrap(y - x)

    def angle(self, x: Points, y: Points) -> Scalars:
        return jnp.abs(wrap(y - x))

    def haversine(self, x: Points, y: Points) -> Scalars:
        return jnp.square(self._half_turn(x, y)[0])

    def _half_turn(self, x: Points, y: Points) -> tuple[Scalars, Scalars]:
        """The sine and cosine of half the difference, the short way round."""
        half = (y - x) / 2
        half -= jnp.pi * jnp.round(half / jnp.pi)
        return _sine(half), _sine(jnp.pi / 2 - jnp.abs(half))

    def offset(self, centre: Points, x: Points) -> Vectors:
        return 2 * _over(*self._half_turn(centre, x))[..., None]

    def shift(self, centre: Points, v: Vectors) -> Points:
        return wrap(centre + 2 * jnp.arctan(v[..., 0] / 2))


class Rotation(_Round):
    """A rotation. Its coordinates lie along the axis of the turn, in the centre's body frame."""

    shape, lengths, codim = (3, 3), (False,) * 3, 1
    log_volume, log_stretch = 2 * math.log(math.pi), math.log(8)

    def origin(self, dtype: DTypeLike) -> Points:
        return jnp.eye(3, dtype=dtype)

    def angle(self, x: Points, y: Points) -> Scalars:
        return so3.distance(x, y)

    def strays(self, x: Points) -> Bool[Array, "*batch"]:
        return so3.SO3().violation(x) > STRAY

    def haversine(self, x: Points, y: Points) -> Scalars:
        # Entry by entry, since XLA sums short axes an item at a time.
        first, *rest = (jnp.square(x[..., i, j] - y[..., i, j]) for i in range(3) for j in range(3))
        return sum(rest, first) / 8

    def offset(self, centre: Points, x: Points) -> Vectors:
        # Each side is taken apart before they broadcast, so that XLA works along the batch.
        a, b, c, d = jnp.unstack(quaternion.from_matrix(centre), axis=-1)
        i, j, k, w = jnp.unstack(quaternion.from_matrix(x), axis=-1)
        across = (
            d * i - a * w - b * k + c * j,
            d * j - b * w - c * i + a * k,
            d * k - c * w - a * j + b * i,
        )
        factor = _over(2, d * w + a * i + b * j + c * k)
        return jnp.stack([factor * lane for lane in across], -1)

    def shift(self, centre: Points, v: Vectors) -> Points:
        turn = jnp.concatenate([v / 2, jnp.ones_like(v[..., :1])], -1)
        return quaternion.to_matrix(quaternion.multiply(quaternion.from_matrix(centre), turn))


class Direction(_Round):
    """A unit vector. Its coordinates are stereographic, on axes that follow from the centre."""

    def __init__(self, d: int) -> None:
        self.shape, self.lengths, self.codim = (d,), (False,) * (d - 1), d - 1
        self.log_volume = math.log(2) + d / 2 * math.log(math.pi) - math.lgamma(d / 2)

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return self.shape * 2

    def origin(self, dtype: DTypeLike) -> Points:
        return jnp.zeros(self.shape, dtype).at[-1].set(1)

    def angle(self, x: Points, y: Points) -> Scalars:
        return sphere.distance(x, y)

    def strays(self, x: Points) -> Bool[Array, "*batch"]:
        return jnp.all(x == 0, -1)

    def haversine(self, x: Points, y: Points) -> Scalars:
        return total(jnp.square(sphere.project(x) - sphere.project(y))) / 4

    def _mirrored(self, centre: Points, u: Points) -> Points:
        """``u`` in the mirror that takes the centre to the last axis, or to its opposite."""
        normal = centre + jnp.where(centre[..., -1:] < 0, -1, 1) * self.origin(centre.dtype)
        along = total(u * normal)[..., None] / (1 + jnp.abs(centre[..., -1:]))
        return u - along * normal

    def offset(self, centre: Points, x: Points) -> Vectors:
        centre, x = sphere.project(centre), sphere.project(x)
        across = self._mirrored(centre, x - centre)[..., :-1]
        far = jnp.maximum(total(jnp.square(x + centre)), _OPPOSITE**2)[..., None]
        # Opposite the centre nothing is across, and yet the coordinates must be large.
        way = across + 1e-12
        way *= lax.rsqrt(jnp.maximum(total(way * way), 1e-25))[..., None]
        return jnp.where(far > 0.01, 4 * across / far, jnp.sqrt(16 / jnp.minimum(far, 1) - 4) * way)

    def shift(self, centre: Points, v: Vectors) -> Points:
        centre = sphere.project(centre)
        across = self._mirrored(centre, jnp.concatenate([v, 0 * v[..., :1]], -1))
        return sphere.project(across + (1 - jnp.sum(v * v, -1, keepdims=True) / 4) * centre)

    # A sphere is no group, so its frames are rotations. Scaling a vector's other entries moves
    # each hemisphere within itself.
    def _factors(self, scale: Vectors) -> Points:
        expect((self.dim,), scale=scale)
        return jnp.concatenate([scale, jnp.ones_like(scale[..., :1])], -1)

    def place(self, x: Points, frame: Array, scale: Vectors) -> Points:
        return sphere.project(matmul(frame, (x * self._factors(scale))[..., None])[..., 0])

    def unplace(self, x: Points, frame: Array, scale: Vectors) -> tuple[Points, Scalars]:
        vector = matmul(frame.mT, sphere.project(x)[..., None])[..., 0] / self._factors(scale)
        gain = -jnp.log(scale).sum(-1) - self.shape[0] * jnp.log(norm(vector))
        return sphere.project(vector), gain
