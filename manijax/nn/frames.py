"""The frame in which a model sees motion: the world's, or the moving body's own."""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from manijax.geometry import HasCoordinates, LieGroup, Projector
from manijax.geometry.protocols import Points


@dataclass(frozen=True)
class Frame:
    """Attributes:
    space: the set, or None where the points are any arrays of ``shape``.
    body: whether displacements are in the frame of the point that they start from.
    """

    space: Any
    shape: tuple[int, ...]
    body: bool

    def _flat(self, x: Points) -> Float[Array, "*batch size"]:
        return x.reshape(*x.shape[: x.ndim - len(self.shape)], math.prod(self.shape))

    def blank(self, dtype: DTypeLike) -> Points:
        """What stands in for padding."""
        if isinstance(self.space, LieGroup):
            return self.space.exp(jnp.zeros(self.space.algebra_dim, dtype))
        return jnp.zeros(self.shape, dtype)

    def embed(self, x: Points) -> Float[Array, "*batch embedded"]:
        if isinstance(self.space, HasCoordinates):
            return self.space.coordinates().embed(x)
        return self._flat(x)

    def _difference(self, a: Points, b: Points) -> Points:
        if isinstance(self.space, HasCoordinates):
            return self.space.coordinates().difference(a, b)
        return b - a

    def displacement(self, a: Points, b: Points) -> Float[Array, "*batch size"]:
        """From ``a`` to ``b``, as a point's entries. An angle goes the short way round."""
        if not self.body:
            return self._flat(self._difference(a, b))
        return self._flat(self.space.compose(self.space.inverse(a), b) - self.blank(b.dtype))

    def between(self, a: Points, b: Points, share: Float[Array, "*#batch"]) -> Points:
        """At a steady rate on a group, and otherwise along the chord, projected."""
        space = self.space
        if isinstance(space, LieGroup):
            step = space.log(space.compose(space.inverse(a), b))
            return space.compose(a, space.exp(share[..., None] * step))
        share = jnp.expand_dims(share, range(share.ndim, a.ndim))
        if space is None:
            return a + share * (b - a)
        if isinstance(space, Projector):
            return space.project(a + share * self._difference(a, b))
        return jnp.where(share < 0.5, a, b)
