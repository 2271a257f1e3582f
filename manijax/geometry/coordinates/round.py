"""Angles, directions and rotations, which differ in little but two whole numbers.

Their kernel is ``exp((cos θ - 1) / width²)`` for a turn by θ. A rotation or a direction takes its
widths' mean.
"""

import functools
import math
from abc import abstractmethod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from manijax._core.arrays import expect, matmul, norm
from manijax._core.sharding import varying_as
from manijax.geometry import _lanes as lanes
from manijax.geometry import quaternion
from manijax.geometry._angles import wrap
from manijax.geometry.coordinates.protocol import (
    CoordinateBlock,
    HasCoordinates,
    HostPoints,
    LocalCoordinates,
    Vectors,
)
from manijax.geometry.protocols import Points, Scalars

# Opposite the centre, coordinates stop at twice the inverse of this.
_OPPOSITE = 1e-9
# A matrix that is off by more than this is a mistake, and no rounded rotation.
STRAY = 0.1


class _Envelope(NamedTuple):
    """Twice a kernel's concentration, and the factor on ``t / (1 - t)`` that brings the uniform
    law nearest to it (Wood 1994)."""

    rate: Scalars
    factor: Scalars


def _dot(a: Vectors, b: Vectors) -> Scalars:
    return lanes.total(a * b, -1)


def _over(a: Array | float, b: Array) -> Array:
    return a / jnp.where(b < 0, jnp.minimum(b, -_OPPOSITE), jnp.maximum(b, _OPPOSITE))


def _sine(x: Array) -> Array:
    """Within a quarter turn of 0, by its series, which on a CPU is far faster than `jnp.sin`."""
    series = jnp.ones_like(x)
    for n in range(22 if x.dtype == jnp.float64 else 12, 0, -2):
        series = 1 - series * x * x * (1 / (n * (n + 1)))
    return x * series


class _Round(LocalCoordinates):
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

    def difference(self, x: Points, y: Points) -> Points:
        return y - x

    def log_jacobian(self, v: Vectors) -> Scalars:
        entries = lanes.entries(v)
        stretch = jnp.log(1 + lanes.dot(entries, entries) / 4)
        return (self.dim + self.codim) / 2 * stretch + self.log_stretch

    def energy(self, centre: Points, x: Points, width: Vectors) -> Scalars:
        return 2 * self.haversine(centre, x) / jnp.square(width.mean(-1))

    @property
    def _beta(self) -> tuple[float, float]:
        return self.dim / 2, self.codim / 2

    def _envelope(self, concentration: Scalars) -> _Envelope:
        a, b = self._beta
        rate = 2 * concentration
        linear = rate + b - a
        return _Envelope(rate, 2 * b / (linear + jnp.hypot(linear, 2 * math.sqrt(a * b))))

    def log_peak(self, width: Vectors) -> Scalars:
        return self.log_peak_at(1 / jnp.square(width.mean(-1)))

    def log_peak_at(self, concentration: Scalars) -> Scalars:
        """`log_peak`, from the inverse square of the width. It is smooth at 0."""
        # The trapezoid rule in the log-odds of t, around its peak, converges exponentially.
        a, b = self._beta
        rate, factor = self._envelope(concentration)
        step = 0.25 / math.sqrt(2 * min(a, b))
        middle = lax.stop_gradient(jnp.log(factor * a / b))[..., None]
        odds = middle + step * jnp.arange(-128, 129, dtype=rate.dtype)
        beta = a * jax.nn.log_sigmoid(odds) + b * jax.nn.log_sigmoid(-odds)
        mass = jax.nn.logsumexp(beta - rate[..., None] * jax.nn.sigmoid(odds), -1)
        log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
        return log_beta - self.log_volume - math.log(step) - mass

    def draw(self, key: PRNGKeyArray, width: Vectors) -> Vectors:
        """By rejection, with 100 tries, of which about half or more succeed."""
        a, b = self._beta
        rate, factor = self._envelope(1 / jnp.square(width.mean(-1)))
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

        def unfinished(state: tuple[Array, Vectors]) -> Array:
            count, v = state
            return (count < 100) & jnp.isnan(v).any()

        blank = jnp.full(width.shape, jnp.nan, rate.dtype)
        start = varying_as((jnp.zeros((), int), blank), key, width)
        return lax.while_loop(unfinished, attempt, start)[1]


class Angle(_Round):
    """One angle."""

    shape = ()
    lengths = (False,)
    codim = 1
    log_volume = math.log(2 * math.pi)

    def origin(self, dtype: DTypeLike) -> Points:
        return jnp.zeros((), dtype)

    def difference(self, x: Points, y: Points) -> Points:
        return wrap(y - x)

    def embed(self, x: Points) -> Float[Array, "*batch 2"]:
        return jnp.stack([jnp.cos(x), jnp.sin(x)], -1)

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

    def blocks(self, x: HostPoints) -> list[CoordinateBlock]:
        return [CoordinateBlock(1, np.c_[np.cos(x), np.sin(x)], x[:, None], is_round=True)]


class UnitVectors(_Round):
    """Of a set whose points are unit vectors of ``dim + 1`` entries, as the sheeted charts need.

    Attributes:
        signed: whether a vector's opposite is another point.
    """

    signed: bool

    def __init__(self, space: Any, dim: int) -> None:
        self.space = space
        self.shape = space.shape
        self.lengths = (False,) * dim
        self.log_volume = space.log_volume

    @abstractmethod
    def to_unit(self, x: Points) -> Float[Array, "*batch d"]:
        """A point's vector."""

    @abstractmethod
    def from_unit(self, vector: Float[Array, "*batch d"]) -> Points:
        """The point of a vector of any length."""

    def angle(self, x: Points, y: Points) -> Scalars:
        return self.space.distance(x, y)


class Rotation(UnitVectors):
    """A rotation. Its coordinates lie along the axis of the turn, in the centre's body frame."""

    signed = False
    codim = 1
    log_stretch = math.log(8)

    def __init__(self, space: Any) -> None:
        super().__init__(space, 3)

    def to_unit(self, x: Points) -> Float[Array, "*batch 4"]:
        expect(self.shape, x=x)
        return quaternion.from_matrix(x)

    def from_unit(self, vector: Float[Array, "*batch 4"]) -> Points:
        return quaternion.to_matrix(vector)

    def origin(self, dtype: DTypeLike) -> Points:
        return jnp.eye(3, dtype=dtype)

    def strays(self, x: Points) -> Bool[Array, "*batch"]:
        return self.space.violation(x) > STRAY

    def haversine(self, x: Points, y: Points) -> Scalars:
        # Entry by entry, since XLA sums short axes an item at a time.
        squares = (jnp.square(x[..., i, j] - y[..., i, j]) for i in range(3) for j in range(3))
        return functools.reduce(jnp.add, squares) / 8

    def offset(self, centre: Points, x: Points) -> Vectors:
        # Each side is taken apart before they broadcast, so that XLA works along the batch.
        *a, s = lanes.entries(self.to_unit(centre))
        *b, t = lanes.entries(self.to_unit(x))
        factor = _over(2, s * t + lanes.dot(a, b))
        across = [s * j - t * i - k for i, j, k in zip(a, b, lanes.cross(a, b))]
        return lanes.pack_vector([factor * lane for lane in across])

    def shift(self, centre: Points, v: Vectors) -> Points:
        turn = jnp.concatenate([v / 2, jnp.ones_like(v[..., :1])], -1)
        return self.from_unit(quaternion.multiply(self.to_unit(centre), turn))

    def blocks(self, x: HostPoints) -> list[CoordinateBlock]:
        euler = np.c_[
            np.arctan2(np.hypot(x[:, 0, 2], x[:, 1, 2]), x[:, 2, 2]),
            np.arctan2(x[:, 0, 2], x[:, 1, 2]),
            np.arctan2(x[:, 2, 0], x[:, 2, 1]),
        ]
        return [CoordinateBlock(3, x.reshape(-1, 9) / np.sqrt(2), euler, is_round=True)]


class Direction(UnitVectors):
    """A unit vector. Its coordinates are stereographic, on axes that follow from the centre."""

    signed = True

    def __init__(self, space: Any) -> None:
        super().__init__(space, space.d - 1)
        self.codim = self.dim

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return self.shape * 2

    def to_unit(self, x: Points) -> Points:
        expect(self.shape, x=x)
        return self.space.project(x)

    def from_unit(self, vector: Points) -> Points:
        return self.space.project(vector)

    def origin(self, dtype: DTypeLike) -> Points:
        return jnp.zeros(self.shape, dtype).at[-1].set(1)

    def strays(self, x: Points) -> Bool[Array, "*batch"]:
        return jnp.all(x == 0, -1)

    def haversine(self, x: Points, y: Points) -> Scalars:
        chord = self.to_unit(x) - self.to_unit(y)
        return _dot(chord, chord) / 4

    def _mirrored(self, centre: Points, u: Points) -> Points:
        """``u`` in the mirror that takes the centre to the last axis, or to its opposite."""
        normal = centre + jnp.where(centre[..., -1:] < 0, -1, 1) * self.origin(centre.dtype)
        along = _dot(u, normal)[..., None] / (1 + jnp.abs(centre[..., -1:]))
        return u - along * normal

    def offset(self, centre: Points, x: Points) -> Vectors:
        centre = self.to_unit(centre)
        x = self.to_unit(x)
        across = self._mirrored(centre, x - centre)[..., :-1]
        far = jnp.maximum(_dot(x + centre, x + centre), _OPPOSITE**2)[..., None]
        # Opposite the centre nothing is across, and yet the coordinates must be large.
        way = jnp.where(far > 0.01, 1, across + 1e-12)
        way *= lax.rsqrt(jnp.maximum(_dot(way, way), 1e-25))[..., None]
        return jnp.where(far > 0.01, 4 * across / far, jnp.sqrt(16 / jnp.minimum(far, 1) - 4) * way)

    def shift(self, centre: Points, v: Vectors) -> Points:
        centre = self.to_unit(centre)
        across = self._mirrored(centre, jnp.concatenate([v, 0 * v[..., :1]], -1))
        return self.from_unit(across + (1 - jnp.sum(v * v, -1, keepdims=True) / 4) * centre)

    # A sphere is no group, so its frames are rotations. Scaling a vector's other entries moves
    # each hemisphere within itself.
    def _factors(self, scale: Vectors) -> Points:
        expect((self.dim,), scale=scale)
        return jnp.concatenate([scale, jnp.ones_like(scale[..., :1])], -1)

    def place(self, x: Points, frame: Array, scale: Vectors) -> Points:
        return self.from_unit(matmul(frame, (x * self._factors(scale))[..., None])[..., 0])

    def unplace(self, x: Points, frame: Array, scale: Vectors) -> tuple[Points, Scalars]:
        vector = matmul(frame.mT, self.to_unit(x)[..., None])[..., 0] / self._factors(scale)
        gain = -jnp.log(scale).sum(-1) - self.shape[0] * jnp.log(norm(vector))
        return self.from_unit(vector), gain

    def blocks(self, x: HostPoints) -> list[CoordinateBlock]:
        angles = [np.arctan2(x[:, 1], x[:, 0])]
        for k in range(2, self.dim + 1):
            angles.append(np.arctan2(x[:, k], np.linalg.norm(x[:, :k], axis=1)))
        return [CoordinateBlock(self.dim, x, np.stack(angles, 1), is_round=True)]


def unit_vectors_of(space: Any, chart: str) -> UnitVectors:
    """The coordinates of a set that ``chart``, which is named in the error, can cover."""
    found = space.coordinates() if isinstance(space, HasCoordinates) else None
    if not isinstance(found, UnitVectors):
        raise ValueError(f"a {chart} covers SO3() or a Sphere, got {space!r}")
    return found
