"""Where a sequence's next point is expected, and within what distance, before its head refines it.

A head's densities start broad, and a path's steps may be a thousandth of that.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float

from manijax.geometry import coordinates_of
from manijax.geometry.protocols import Points
from manijax.nn.linear import zero_linear
from manijax.nn.standardiser import Standardiser
from manijax.nn.timeline import Timeline, at, kept

# The earlier steps that the expected one is linear in.
_ORDER = 3
# The weights of those steps must reach whole numbers.
_PACE = 4


class Past(NamedTuple):
    """For each token: whether a point is before it, that point, and the standardised velocities."""

    follows: Bool[Array, "*batch"]
    point: Points
    velocities: Float[Array, "*batch order dim"]
    gap: Float[Array, "*batch"]


class Placement(nnx.Module):
    """The frame and the scale of a `density.Placed`.

    A first point's lengths are standardised, and so are every point's unless ``increments``. With
    them, the frame is an autoregression on the last steps, with a correction from the hidden state.
    """

    def __init__(self, space: Any, width: int, increments: bool, rngs: nnx.Rngs) -> None:
        dim = coordinates_of(space).dim
        self.space = space
        self.increments = increments
        self.points = Standardiser(dim)
        if increments:
            self.velocities = Standardiser(dim)
            self.weights = nnx.Param(jnp.zeros((_ORDER, dim)))
            self.correction = zero_linear(width, 2 * dim, rngs)

    def recent(self, x: Points, line: Timeline) -> Past:
        local = coordinates_of(self.space)
        back = line.back()
        gaps = line.gaps
        follows = jnp.broadcast_to(line.follows, x.shape[:2])
        self.points.observe(local.offset(local.origin(x.dtype), x), line.real)
        before = at(x, back)
        lagged = []
        if self.increments:
            velocity = local.offset(before, x) / gaps[..., None]
            self.velocities.observe(velocity, follows)
            centre, scale = self.velocities.units()
            # A jump across the set has no bound in these coordinates.
            velocity = kept(follows, jnp.clip((velocity - centre) / scale, -100, 100), 0)
            for _ in range(_ORDER):
                velocity = kept(follows, at(velocity, back), 0)
                lagged.append(velocity)
        velocities = jnp.stack(lagged, 2) if lagged else jnp.zeros((*x.shape[:2], 0, local.dim))
        return Past(follows, before, velocities, jnp.broadcast_to(gaps, follows.shape))

    def __call__(
        self, h: Float[Array, "*batch width"], past: Past
    ) -> tuple[Points, Float[Array, "*batch dim"]]:
        local = coordinates_of(self.space)
        centre, spread = self.points.units()
        lengths = np.array(local.lengths)
        middle = local.shift(local.origin(h.dtype), jnp.where(lengths, centre, 0))
        spread = jnp.where(lengths, spread, 1)
        if not self.increments:
            return middle, spread

        with jax.default_matmul_precision("highest"):
            shift, zoom = jnp.split(0.3 * self.correction(h), 2, -1)
        # The differences of a smooth path's steps are far less alike than the steps are.
        first, second, third = jnp.unstack(past.velocities, axis=-2)
        differences = jnp.stack([first, first - second, first - 2 * second + third], -2)
        expected = shift + jnp.sum(_PACE * self.weights[...] * differences, -2)
        drift, unit = self.velocities.units()
        gap = past.gap[..., None]
        frame = local.shift(past.point, gap * (drift + unit * expected))
        scale = gap * unit * jnp.exp(jnp.clip(zoom, -12, 12))
        return kept(past.follows, frame, middle), kept(past.follows, scale, spread)
