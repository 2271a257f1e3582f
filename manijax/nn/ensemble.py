"""A mixture of several density models, each with its chart turned another way."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, ArrayLike, Float

from manijax.density import Mixture, Placed
from manijax.geometry import coordinates_of
from manijax.nn.density_model import DensityModel


class Ensemble(nnx.Module):
    """Member k models ``frames[k].T @ x``. The mixture hides each chart's edges and axes.

    Calling it gives a distribution, as a member does.
    """

    def __init__(
        self,
        members: Sequence[DensityModel],
        frames: Float[ArrayLike, "members *frame"],
        weights: Float[ArrayLike, " members"],
    ) -> None:
        count = len(members)
        frame = coordinates_of(members[0].chart.manifold).frame_shape if count else ()
        if not count or jnp.shape(frames) != (count, *frame) or jnp.shape(weights) != (count,):
            raise ValueError("give one frame and one weight for each member")
        self.weights = jnp.asarray(weights)
        self.members = nnx.List(members)
        self.frames = jnp.asarray(frames)

    @jax.jit
    def __call__(self, context: ArrayLike | None = None) -> Mixture:
        def placed(member: DensityModel, frame: Float[Array, "*frame"]) -> Placed:
            dim = coordinates_of(member.chart.manifold).dim
            return Placed(member(context), frame, jnp.ones(dim))

        stacked = jax.tree.map(lambda *a: jnp.stack(a), *self.members)
        return Mixture(jax.vmap(placed)(stacked, self.frames), self.weights / self.weights.sum())
