"""Where a sequence's next point is expected, and within what distance, before its head refines it.

A head's densities start broad, and a path's steps may be a thousandth of that.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from manijax.density import Density, Placed
from manijax.density.placed import Sheared
from manijax.geometry import coordinates_of
from manijax.geometry.protocols import Points
from manijax.nn.autoregression import ORDER, Autoregression
from manijax.nn.linear import zero_linear
from manijax.nn.standardiser import Standardiser
from manijax.nn.timeline import Timeline, at, kept

# The coordinates of a turn have no bound. An earlier step counts as this one at most, of 127°.
_LARGEST_TURN = 4


class Place(NamedTuple):
    """The fields of a `Sheared` density, for each token."""

    frame: Points
    scale: Float[Array, "*batch dim"]
    decorrelation: Float[Array, "*batch dim dim"] | None = None


class Placement(nnx.Module):
    """Standardises a point's lengths. With ``increments``, all but a first point follow a path."""

    def __init__(self, space: Any, width: int, increments: bool, rngs: nnx.Rngs) -> None:
        dim = coordinates_of(space).dim
        self.space = space
        self.points = Standardiser(dim)
        self.steps = Autoregression(dim) if increments else None
        self.zoom = zero_linear(width, dim, rngs) if increments else None

    def expected(self, x: Points, line: Timeline) -> Place:
        """Each token's place, from the points before it."""
        local = coordinates_of(self.space)
        grid = x.shape[:2]
        origin = local.origin(x.dtype)
        self.points.observe(local.offset(origin, x), line.real)
        centre, spread = self.points.units()
        lengths = np.array(local.lengths)
        middle = local.shift(origin, jnp.where(lengths, centre, 0))
        spread = jnp.where(lengths, spread, 1)
        if self.steps is None:
            return Place(*(jnp.broadcast_to(a, (*grid, *a.shape)) for a in (middle, spread)))

        back = line.back()
        follows = jnp.broadcast_to(line.follows, grid)
        gaps = line.gaps[..., None]
        before = at(x, back)
        step = local.offset(before, x)
        step = jnp.where(lengths, step, jnp.clip(step, -_LARGEST_TURN, _LARGEST_TURN))
        velocity = kept(follows, step / gaps, 0)
        count = jnp.broadcast_to(jnp.clip(line.rank - 1, 0, ORDER), grid)
        # Before a sequence's first step, the velocity is taken to have been the same.
        lags = [kept(count > 0, at(velocity, back), 0)]
        for k in range(1, ORDER):
            lags.append(kept(count > k, at(lags[-1], back), lags[-1]))
        history = jnp.concatenate(lags, -1)
        self.steps.observe(velocity, history, count, follows)
        expected, decorrelation, widths = self.steps(history, count)
        path = local.shift(before, gaps * expected), gaps * widths, decorrelation
        first = middle, spread, jnp.eye(local.dim, dtype=x.dtype)
        return Place(*(kept(follows, *both) for both in zip(path, first)))

    def __call__(self, base: Density, h: Float[Array, "*batch width"], place: Place) -> Placed:
        if self.zoom is None or place.decorrelation is None:
            return Placed(base, place.frame, place.scale)
        zoom = jnp.exp(jnp.clip(0.3 * self.zoom(h), -12, 12))
        return Sheared(base, place.frame, zoom * place.scale, place.decorrelation)
