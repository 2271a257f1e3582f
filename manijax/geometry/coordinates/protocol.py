"""What the simple densities need of a set."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from manijax._core.arrays import expect
from manijax.geometry import _lanes as lanes
from manijax.geometry.protocols import Points, Scalars

Vectors = Float[Array, "*batch dim"]
HostPoints = Float[np.ndarray, "n *point"]


class CoordinateBlock(NamedTuple):
    """Coordinates that share a kernel's width, at many points: an angle, a rotation, a position.

    Attributes:
        vectors: half the squared distance of two is the energy of a kernel of width 1.
        written: the numbers that a file most likely held, such as a latitude and a longitude.
        is_round: whether these are angles, and not lengths.
    """

    dim: int
    vectors: Float[np.ndarray, "n size"]
    written: Float[np.ndarray, "n numbers"]
    is_round: bool


class LocalCoordinates(ABC):
    """Coordinates that are 0 at a centre, and cover all of a set but what lies opposite it.

    They take every real value, so any density of real numbers is exact on the set. A length is its
    own coordinate. A turn by θ has the coordinate ``2 tan(θ/2)``, which is θ for small turns.

    To write new ones, subclass this and give it ``shape``, ``lengths``, `origin`, `offset`,
    `shift` and `log_jacobian`. Return them from your set's method ``coordinates()``. The set then
    has ``StudentT``, ``KernelEstimate``, ``Placed`` and ``nn.MixtureDensity``, also as a factor of
    a product. Batch axes broadcast in every method.

    The kernel is Gaussian in the coordinates, unless you override `energy`, `log_peak` and `draw`.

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
        """One point, such as the identity."""

    @abstractmethod
    def offset(self, centre: Points, x: Points) -> Vectors:
        """The coordinates of ``x``."""

    @abstractmethod
    def shift(self, centre: Points, v: Vectors) -> Points:
        """The point with coordinates ``v``."""

    @abstractmethod
    def log_jacobian(self, v: Vectors) -> Scalars:
        """The log of the coordinates' volume over the set's, which no centre may change."""

    def energy(self, centre: Points, x: Points, width: Vectors) -> Scalars:
        """How far the kernel's log-density at ``x`` is below `log_peak`."""
        v = self.offset(centre, x)
        return lanes.total(jnp.square(v / width), -1) / 2 - self.log_jacobian(v)

    def log_peak(self, width: Vectors) -> Scalars:
        """The log of the kernel's normalising factor."""
        return -lanes.total(jnp.log(width), -1) - self.dim * math.log(2 * math.pi) / 2

    def draw(self, key: PRNGKeyArray, width: Vectors) -> Vectors:
        """The coordinates of a sample of each kernel."""
        return width * jax.random.normal(key, width.shape, width.dtype)

    def squares(self, x: Points, y: Points) -> Float[Array, "*batch 2"]:
        """The sum of the squared angles between two points, and that of the squared lengths."""
        v = self.offset(x, y)
        is_length = np.array(self.lengths)
        angles = jnp.where(is_length, 0, 2 * jnp.arctan(v / 2))
        both = jnp.stack([angles, jnp.where(is_length, v, 0)], -2)
        return jnp.square(both).sum(-1)

    def between(self, x: Points, y: Points, share: float) -> Points:
        """A point on a shortest way from ``x`` to ``y``."""
        return self.shift(x, share * self.offset(x, y))

    def difference(self, x: Points, y: Points) -> Points:
        """``y - x`` the short way round, to first order."""
        v = self.offset(x, y)
        return jax.jvp(lambda v: self.shift(x, v), (jnp.zeros_like(v),), (v,))[1]

    def embed(self, x: Points) -> Float[Array, "*batch size"]:
        """A vector that follows the point without a jump, as a network's input must."""
        return x.reshape(*x.shape[: x.ndim - len(self.shape)], math.prod(self.shape))

    def strays(self, x: Points) -> Bool[Array, "*batch"]:
        """Whether an array is too far from the set to stand for a point of it."""
        return jnp.zeros(x.shape[: x.ndim - len(self.shape)], bool)

    def place(self, x: Points, frame: Array, scale: Vectors) -> Points:
        """Scale about the origin, then move the origin to ``frame``."""
        return self.shift(frame, scale * self.offset(self.origin(x.dtype), x))

    def unplace(self, x: Points, frame: Array, scale: Vectors) -> tuple[Points, Scalars]:
        """The point that `place` takes to ``x``, and what to add to its log-density."""
        expect((self.dim,), scale=scale)
        v = self.offset(frame, x)
        gain = self.log_jacobian(v) - self.log_jacobian(v / scale) - jnp.log(scale).sum(-1)
        return self.shift(self.origin(v.dtype), v / scale), gain

    def blocks(self, x: HostPoints) -> list[CoordinateBlock]:
        """The kernel as plain distances, in NumPy, for the neighbour searches of a table's fit.

        Only a kernel whose energy is a squared distance has them.
        """
        raise ValueError(f"this fit needs a method `blocks`, which {type(self).__name__} lacks")


@runtime_checkable
class HasCoordinates(Protocol):
    """A set with `LocalCoordinates`. Enough for the simple densities."""

    def coordinates(self) -> LocalCoordinates:
        """Its coordinates around any point."""


def coordinates_of(space: Any) -> LocalCoordinates:
    """``space.coordinates()``, or an error that says which sets have them."""
    if not isinstance(space, HasCoordinates):
        raise ValueError(
            "expected SO3, SE3, Sphere, Torus, Euclidean, a Product or Power of them, or a set "
            f"with a method `coordinates`, got {space!r}"
        )
    return space.coordinates()
