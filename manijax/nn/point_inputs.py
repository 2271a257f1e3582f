"""What a sequence model reads of each point: its step, its recent path, and where it is."""

import math

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from manijax.geometry.protocols import Points
from manijax.nn.block import Stream
from manijax.nn.frames import Frame
from manijax.nn.linear import linear
from manijax.nn.standardiser import Standardiser
from manijax.nn.timeline import Timeline, at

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

    @property
    def period(self) -> Float[Array, ""]:
        """The typical time from one token to the next."""
        median = self.gaps.units()[0][0]
        return jnp.where(median > 0, median, 1)

    @property
    def typical_step(self) -> Float[Array, ""]:
        centre, _ = self.steps.units()
        return jnp.hypot(self.steps.usual, jnp.abs(centre).mean()) * self.period

    def timing(self, line: Timeline) -> Float[Array, "#batch tokens 2"]:
        """The log of the time since the token before, and whether there is none."""
        stretch = jnp.log(line.gaps / line.period)
        return jnp.stack(jnp.broadcast_arrays(stretch, ~line.follows), -1)

    def __call__(
        self, frame: Frame, x: Points, line: Timeline
    ) -> tuple[Float[Array, "batch tokens size"], Stream]:
        """Each token's velocity since the one before; and all else, embedded."""
        gaps = line.gaps
        self.gaps.observe(gaps[..., None], line.follows)
        steps = frame.displacement(at(x, line.back()), x) / gaps[..., None]
        places = frame.displacement(at(x, line.back(_DOUBLINGS)), x)
        parts = [
            self.places(places, line.follows),
            jnp.broadcast_to(self.timing(line), (*x.shape[:2], 2)),
        ]
        if self.points is not None:
            parts.append(self.points(frame.embed(x), line.real))
        return self.steps(steps, line.follows), self.embed(jnp.concatenate(parts, -1))
