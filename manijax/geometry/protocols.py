"""What a set can do. Points are bare arrays of shape ``(*batch, *shape)``."""

from typing import Protocol, runtime_checkable

from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from manijax._core.arrays import AnyArray

Points = Float[Array, "*batch_and_point"]
PointsLike = Float[AnyArray, "*batch_and_point"]
Scalars = Float[Array, "*batch"]
Step = Float[ArrayLike, "*#batch"]
Weights = Float[AnyArray, "..."] | None


@runtime_checkable
class Projector(Protocol):
    """Maps any array onto a set. Enough for a projected layer."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one point."""

    def project(self, u: Points, /) -> Points:
        """A point of the set near ``u``."""


@runtime_checkable
class Manifold(Projector, Protocol):
    """A set that is known exactly, with or without a boundary."""

    def project_tangent(self, x: Points, v: Points, /) -> Points:
        """The velocity nearest to ``v`` that does not leave the set from ``x``."""

    def violation(self, x: Points, /) -> Scalars:
        """The largest residual of the constraints, relative to the set's size: 0 on the set."""

    def distance(self, x: Points, y: Points, /) -> Scalars:
        """The distance between two points of the set."""

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = (), /) -> Points:
        """Random points, with batch axes ``shape``."""


@runtime_checkable
class GroupAction(Protocol):
    """A set that a Lie group moves within itself. Enough for an exponential layer."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one point."""

    @property
    def algebra_dim(self) -> int:
        """The number of coefficients of a step."""

    def exp_step(
        self, x: Points, coefficients: Float[Array, "*batch m"], /, dt: Step = 1.0
    ) -> Points:
        """``exp(dt * hat(coefficients)) @ x``."""


@runtime_checkable
class LieGroup(GroupAction, Protocol):
    """A set whose points are themselves motions. Enough for steps in a body's own frame."""

    def exp(self, coefficients: Float[Array, "*batch m"], /) -> Points:
        """The point that a step reaches from the identity."""

    def log(self, x: Points, /) -> Float[Array, "*batch m"]:
        """The shortest step from the identity to ``x``."""

    def compose(self, a: Points, b: Points, /) -> Points:
        """``a @ b``; for angles and vectors, ``a + b``."""

    def inverse(self, x: Points, /) -> Points:
        """The motion that undoes ``x``."""


@runtime_checkable
class FiniteVolume(Protocol):
    """A set with no boundary whose ``sample`` is uniform. Enough for ``density.Uniform``."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one point."""

    @property
    def log_volume(self) -> float:
        """The logarithm of the whole set's volume."""

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = (), /) -> Points:
        """Uniform points, with batch axes ``shape``."""
