"""What a sequence model reads of each point: its step, its recent path, and where it is."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from manijax.geometry.protocols import Points
from manijax.nn.block import Stream
from manijax.nn.frames import Frame
from manijax.nn.linear import linear
from manijax.nn.standardiser import Standardiser
from manijax.nn.timeline import Flags, Timeline, Times, at

# A reference that moves with the token keeps a long sequence like the short ones of training.
_DOUBLINGS = 3
LAG = 2**_DOUBLINGS


class PointInputs(nnx.Module):
    """All are standardised, and none looks ahead. If ``equivariant``, the point is left out."""

    def __init__(self, frame: Frame, width: int, equivariant: bool, rngs: nnx.Rngs) -> None:
        size = math.prod(frame.shape)
        embedded = jax.eval_shape(frame.embed, jax.ShapeDtypeStruct(frame.shape, "float32")).size
        self.gaps = Standardiser(1)
        self.steps = Standardiser(size)
        self.places = Standardiser(size)
        self.points = None if equivariant else Standardiser(embedded)
        self.embed = linear(size + 2 + (0 if equivariant else embedded), width, rngs)

    def timeline(self, mask: Flags | None, times: Times | None, count: int, dtype: Any) -> Timeline:
        """Its period is the median time between two tokens of training; with no times, 1."""
        median = self.gaps.units()[0][0]
        line = Timeline.of(mask, times, count, jnp.where(median > 0, median, 1), dtype)
        if times is not None:
            self.gaps.observe(line.gaps[..., None], line.follows)
        return line

    def timing(self, line: Timeline) -> Float[Array, "#batch tokens 2"]:
        """The log of the time since the token before, and whether there is none."""
        stretch = jnp.log(line.gaps / line.period)
        return jnp.stack(jnp.broadcast_arrays(stretch, ~line.follows), -1)

    def __call__(
        self, frame: Frame, x: Points, line: Timeline
    ) -> tuple[Float[Array, "batch tokens size"], Stream]:
        """Each token's velocity since the one before; and all else, embedded."""
        steps = frame.displacement(at(x, line.back()), x) / line.gaps[..., None]
        places = frame.displacement(at(x, line.back(_DOUBLINGS)), x)
        parts = [
            self.places(places, line.follows),
            jnp.broadcast_to(self.timing(line), (*x.shape[:2], 2)),
        ]
        if self.points is not None:
            parts.append(self.points(frame.embed(x), line.real))
        return self.steps(steps, line.follows), self.embed(jnp.concatenate(parts, -1))
