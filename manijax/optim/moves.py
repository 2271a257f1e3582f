"""How a parameter moves on its set. A direction is a pytree, in whatever coordinates suit it."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from manijax._core.arrays import matmul, symmetric
from manijax.geometry import SPD, Euclidean, GroupAction, Power, Product, Projector, spd


class Flat:
    """An ordinary array, each entry on its own."""

    def descent(self, x: Array, gradient: Array) -> PyTree:
        """The steepest way down that the set allows."""
        return -gradient

    def square(self, direction: PyTree) -> PyTree:
        """The squared length at each point, in a shape that broadcasts with the direction."""
        return direction * direction

    def change(self, x: Array, direction: PyTree) -> Array:
        """What to add to ``x``."""
        return direction

    def carry(self, x: Array, direction: PyTree) -> PyTree:
        """A direction from a nearby point, as one at ``x``."""
        return direction


@dataclass
class Embedded(Flat):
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
class InAlgebra(Flat):
    """Step by a group's exponential, for a set that has no projection."""

    action: Any

    def descent(self, x: Array, gradient: Array) -> Array:
        batch = x.shape[: x.ndim - len(self.action.shape)]
        zero = jnp.zeros((*batch, self.action.algebra_dim), x.dtype)
        return jax.vjp(lambda c: self.action.exp_step(x, c), zero)[1](-gradient)[0]

    def square(self, direction: Array) -> Array:
        return jnp.sum(direction**2, -1, keepdims=True)

    def change(self, x: Array, direction: Array) -> Array:
        return self.action.exp_step(x, direction) - x


class Whitened(Flat):
    """Follow the affine-invariant geodesic ``L exp(direction) Lᵀ`` from ``x = L Lᵀ``."""

    def descent(self, x: Array, gradient: Array) -> Array:
        root = jnp.linalg.cholesky(x)
        return -symmetric(matmul(matmul(root.mT, gradient), root))

    def square(self, direction: Array) -> Array:
        return jnp.sum(direction**2, (-2, -1), keepdims=True)

    def change(self, x: Array, direction: Array) -> Array:
        root = jnp.linalg.cholesky(x)
        return symmetric(matmul(matmul(root, spd.exp(direction)), root.mT)) - x


@dataclass
class Joined(Flat):
    """Each factor of a product in its own way."""

    product: Product

    def _each(self, name: str, *split: list[PyTree]) -> list[PyTree]:
        moves = map(moves_on, self.product.factors)
        return [getattr(move, name)(*parts) for move, *parts in zip(moves, *split)]

    def descent(self, x: Array, gradient: Array) -> list[PyTree]:
        return self._each("descent", self.product.split(x), self.product.split(gradient))

    def square(self, direction: list[PyTree]) -> list[PyTree]:
        return self._each("square", direction)

    def change(self, x: Array, direction: list[PyTree]) -> Array:
        return self.product.join(*self._each("change", self.product.split(x), direction))

    def carry(self, x: Array, direction: list[PyTree]) -> list[PyTree]:
        return self._each("carry", self.product.split(x), direction)


def moves_on(manifold: Any) -> Flat:
    if manifold is None or isinstance(manifold, Euclidean):
        return Flat()
    if isinstance(manifold, Power):
        return moves_on(manifold.base)
    if isinstance(manifold, Product):
        return Joined(manifold)
    if isinstance(manifold, SPD):
        return Whitened()
    if isinstance(manifold, Projector) and hasattr(manifold, "project_tangent"):
        return Embedded(manifold)
    if isinstance(manifold, GroupAction):
        return InAlgebra(manifold)
    raise TypeError(
        "expected a set such as SO3(), with `project` and `project_tangent` or with `exp_step`, "
        f"got {manifold!r}"
    )
