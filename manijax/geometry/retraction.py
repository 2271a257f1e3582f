"""How an optimiser moves a parameter on its set."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from manijax._core.sharding import broadcast
from manijax.geometry.protocols import GroupAction, Projector


class Retraction:
    """The steps of a Riemannian optimiser. These are an ordinary array's, each entry on its own.

    A set with ``project`` and ``project_tangent``, or with ``exp_step``, needs none of its own. For
    better steps, subclass this and return it from your set's method ``retraction()``. A direction
    is a pytree, in whatever coordinates suit it.
    """

    def descent(self, x: Array, gradient: Array) -> PyTree:
        """The steepest way down that the set allows."""
        return -gradient

    def square(self, direction: PyTree) -> PyTree:
        """The squared length at each point, in a shape that broadcasts with the direction."""
        return (direction * direction.conj()).real

    def change(self, x: Array, direction: PyTree) -> Array:
        """What to add to ``x``."""
        return direction

    def carry(self, x: Array, direction: PyTree) -> PyTree:
        """A direction from a nearby point, as one at ``x``."""
        return direction


@dataclass
class Embedded(Retraction):
    """Step along a tangent, and project."""

    manifold: Any

    def descent(self, x: Array, gradient: Array) -> Array:
        return self.manifold.project_tangent(x, -gradient)

    def square(self, direction: Array) -> Array:
        return jnp.sum(direction**2, range(-len(self.manifold.shape), 0), keepdims=True)

    def change(self, x: Array, direction: Array) -> Array:
        return self.manifold.project(x + direction) - x

    def carry(self, x: Array, direction: Array) -> Array:
        return self.manifold.project_tangent(x, direction)


@dataclass
class InAlgebra(Retraction):
    """Step by a group's exponential, for a set that has no projection."""

    action: Any

    def descent(self, x: Array, gradient: Array) -> Array:
        zero = jnp.zeros(self.action.algebra_dim, x.dtype)
        x, zero = broadcast(x, zero, ndim=(len(self.action.shape), 1))
        return jax.vjp(lambda c: self.action.exp_step(x, c), zero)[1](-gradient)[0]

    def square(self, direction: Array) -> Array:
        return jnp.sum(direction**2, -1, keepdims=True)

    def change(self, x: Array, direction: Array) -> Array:
        return self.action.exp_step(x, direction) - x


@dataclass
class ByFactor(Retraction):
    """Each factor of a product in its own way."""

    product: Any

    def _each(self, name: str, *split: list[PyTree]) -> list[PyTree]:
        each = map(retraction_of, self.product.factors)
        return [getattr(own, name)(*parts) for own, *parts in zip(each, *split)]

    def descent(self, x: Array, gradient: Array) -> list[PyTree]:
        return self._each("descent", self.product.split(x), self.product.split(gradient))

    def square(self, direction: list[PyTree]) -> list[PyTree]:
        return self._each("square", direction)

    def change(self, x: Array, direction: list[PyTree]) -> Array:
        return self.product.join(*self._each("change", self.product.split(x), direction))

    def carry(self, x: Array, direction: list[PyTree]) -> list[PyTree]:
        return self._each("carry", self.product.split(x), direction)


@runtime_checkable
class HasRetraction(Protocol):
    """A set that knows better steps than those that its other methods give."""

    def retraction(self) -> Retraction:
        """How an optimiser moves on it."""


def retraction_of(manifold: Any) -> Retraction:
    """The set's own, or else the best that its methods allow. None is no set at all."""
    if manifold is None:
        return Retraction()
    if isinstance(manifold, HasRetraction):
        return manifold.retraction()
    if isinstance(manifold, Projector) and hasattr(manifold, "project_tangent"):
        return Embedded(manifold)
    if isinstance(manifold, GroupAction):
        return InAlgebra(manifold)
    raise TypeError(
        "expected a set such as SO3(), with `project` and `project_tangent` or with `exp_step`, "
        f"got {manifold!r}"
    )
