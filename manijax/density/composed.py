"""Densities made from other densities: moved and zoomed, or mixed."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from manijax._core.arrays import expect, matmul, norm
from manijax.density.protocols import Density
from manijax.density.units import Space, from_unit, to_unit, unit_size
from manijax.geometry import SO3, quaternion
from manijax.geometry.protocols import Points, Scalars

Frames = Float[Array, "*batch 3 3"]


def _factors(space: Space, scale: Float[Array, "*batch d-1"]) -> Float[Array, "*batch d"]:
    expect((unit_size(space) - 1,), scale=scale)
    return jnp.concatenate([scale, jnp.ones_like(scale[..., :1])], -1)


def _turned(space: Space, unit: Float[Array, "*batch d"], frame: Frames) -> Array:
    if space == SO3():
        return quaternion.multiply(quaternion.from_matrix(frame), unit)
    return matmul(frame, unit[..., None])[..., 0]


def unplace(
    space: Space, x: Points, frame: Frames, scale: Float[Array, "*batch d-1"]
) -> tuple[Points, Scalars]:
    """The base's point that `Placed` takes to ``x``, and what to add to its log-density."""
    vector = _turned(space, to_unit(space, x), frame.mT) / _factors(space, scale)
    log_jacobian = -jnp.log(scale).sum(-1) - vector.shape[-1] * jnp.log(norm(vector))
    return from_unit(space, vector), log_jacobian


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Placed:
    """``base``, shrunk about its origin by ``scale`` on each axis, then turned by ``frame``.

    The origin is the identity, or the direction z. The shrinking multiplies the other entries of a
    point's unit vector, so it is a smooth map of the whole space, and the density stays exact.

    Attributes:
        frame: rotations, with the base's batch axes.
        scale: three positive numbers on SO(3), two on the sphere, with the same batch axes.
    """

    base: Density
    frame: Frames
    scale: Float[Array, "*batch d-1"]

    @property
    def manifold(self) -> Space:
        return self.base.manifold

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.base.batch_shape

    def _place(self, x: Points) -> Points:
        space = self.manifold
        shrunk = to_unit(space, x) * _factors(space, self.scale)
        return from_unit(space, _turned(space, shrunk, self.frame))

    @jax.jit
    def log_prob(self, x: Points) -> Scalars:
        local, log_jacobian = unplace(self.manifold, x, self.frame, self.scale)
        return self.base.log_prob(local) + log_jacobian

    @functools.partial(jax.jit, static_argnames="shape")
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Points:
        return self._place(self.base.sample(key, shape))

    @jax.jit
    def mode(self) -> Points:
        """The base's mode, placed."""
        return self._place(self.base.mode())


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Mixture:
    """``members`` is one pytree, stacked on a first axis as by ``vmap``. ``weights`` sum to 1."""

    members: Density
    weights: Float[Array, " members"]

    @property
    def manifold(self) -> Space:
        return self.members.manifold

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.members.batch_shape

    def _pick(self, points: Array, index: Array) -> Points:
        index = index.reshape(1, *index.shape, *[1] * len(self.manifold.shape))
        return jnp.take_along_axis(points, index, 0)[0]

    @jax.jit
    def log_prob(self, x: Points) -> Scalars:
        each = jax.lax.map(lambda member: member.log_prob(x), self.members)
        return jax.nn.logsumexp(jnp.moveaxis(each, 0, -1) + jnp.log(self.weights), -1)

    @functools.partial(jax.jit, static_argnames="shape")
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Points:
        choice_key, key = jax.random.split(key)
        # One key serves all, as each point is taken from one member.
        each: Any = jax.lax.map(lambda member: member.sample(key, shape), self.members)
        leading = each.shape[1 : each.ndim - len(self.manifold.shape)]
        return self._pick(each, jax.random.choice(choice_key, len(each), leading, p=self.weights))

    @jax.jit
    def mode(self) -> Points:
        """Of the members' modes, the one where the mixture is highest."""
        each = jax.lax.map(lambda member: member.mode(), self.members)
        return self._pick(each, jnp.argmax(self.log_prob(each), 0))
