"""What simple densities need of a set."""

from abc import ABC, abstractmethod

import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from manijax._core.arrays import expect
from manijax.geometry.protocols import Points, Scalars

Vectors = Float[Array, "*batch dim"]


def total(terms: Float[Array, "*batch n"]) -> Scalars:
    """The sum over the last axis. XLA sums a short one an item at a time, and this is faster."""
    if not 0 < terms.shape[-1] <= 16:
        return terms.sum(-1)
    first, *rest = jnp.unstack(terms, axis=-1)
    return sum(rest, first)


class Local(ABC):
    """Coordinates that are 0 at a centre, and cover all of the set but what lies opposite it.

    A length is its own coordinate. A turn by θ has the coordinate ``2 tan(θ/2)``, which is θ for
    small turns and unbounded for large ones, so any density of real numbers is exact on the set.

    The kernel is a bell of given ``width`` on each coordinate: Gaussian for a length, and
    ``exp((cos θ - 1) / width²)`` for a turn. A rotation or a direction takes its widths' mean.

    Attributes:
        shape: of a point.
        lengths: for each coordinate, whether it is a length and not an angle.
    """

    shape: tuple[int, ...]
    lengths: tuple[bool, ...]

    @property
    def dim(self) -> int:
        return len(self.lengths)

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """The shape of what `place` moves points by."""
        return self.shape

    @abstractmethod
    def origin(self, dtype: DTypeLike) -> Points:
        """The identity; or on a sphere, the last axis."""

    @abstractmethod
    def offset(self, centre: Points, x: Points) -> Vectors:
        """The coordinates of ``x``. Batch axes broadcast, here and in the other methods."""

    @abstractmethod
    def shift(self, centre: Points, v: Vectors) -> Points:
        """The point with coordinates ``v``."""

    @abstractmethod
    def log_jacobian(self, v: Vectors) -> Scalars:
        """What turns a log-density of coordinates into one of points."""

    @abstractmethod
    def energy(self, centre: Points, x: Points, width: Vectors) -> Scalars:
        """How far the kernel's log-density at ``x`` is below its peak."""

    @abstractmethod
    def log_peak(self, width: Vectors) -> Scalars:
        """The kernel's log-density at its centre."""

    @abstractmethod
    def draw(self, key: PRNGKeyArray, width: Vectors) -> Vectors:
        """The coordinates of a sample of each kernel."""

    @abstractmethod
    def squares(self, x: Points, y: Points) -> Float[Array, "*batch 2"]:
        """The sum of the squared angles between two points, and that of the squared lengths."""

    @abstractmethod
    def between(self, x: Points, y: Points, share: float) -> Points:
        """A point on a shortest way from ``x`` to ``y``."""

    def strays(self, x: Points) -> Bool[Array, "*batch"]:
        """Whether an array is too far from the set to stand for a point of it."""
        return jnp.zeros(x.shape[: x.ndim - len(self.shape)], bool)

    def difference(self, x: Points, y: Points) -> Points:
        """``y - x``, the short way round."""
        return y - x

    def place(self, x: Points, frame: Array, scale: Vectors) -> Points:
        """Scale about the origin, then move the origin to ``frame``."""
        return self.shift(frame, scale * self.offset(self.origin(x.dtype), x))

    def unplace(self, x: Points, frame: Array, scale: Vectors) -> tuple[Points, Scalars]:
        """The point that `place` takes to ``x``, and what to add to its log-density."""
        expect((self.dim,), scale=scale)
        v = self.offset(frame, x)
        gain = self.log_jacobian(v) - self.log_jacobian(v / scale) - jnp.log(scale).sum(-1)
        return self.shift(self.origin(v.dtype), v / scale), gain
