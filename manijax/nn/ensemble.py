"""A mixture of several density models, each with its chart turned another way."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, ArrayLike, Float

from manijax.density import Mixture, Placed
from manijax.density.local import local_for
from manijax.nn.density_model import DensityModel


class Ensemble(nnx.Module):
    """Member k models ``frames[k].T @ x``. The mixture hides each chart's edges and axes.

    ``manijax.learn_density`` builds one. Calling it gives a distribution, as a member does.
    """

    def __init__(
        self,
        members: Sequence[DensityModel],
        frames: Float[ArrayLike, "members *frame"],
        weights: Float[ArrayLike, " members"],
    ) -> None:
        frame = local_for(members[0].chart.manifold).frame_shape if members else ()
        if not members or (jnp.shape(frames), jnp.shape(weights)) != (
            (len(members), *frame),
            (len(members),),
        ):
            raise ValueError("give one frame and one weight for each member")
        self.weights = jnp.asarray(weights)
        self.members, self.frames = nnx.List(members), jnp.asarray(frames)

    @jax.jit
    def __call__(self, context: ArrayLike | None = None) -> Mixture:
        def placed(member: DensityModel, frame: Float[Array, "*frame"]) -> Placed:
            return Placed(member(context), frame, jnp.ones(local_for(member.chart.manifold).dim))

        stacked = jax.tree.map(lambda *a: jnp.stack(a), *self.members)
        return Mixture(jax.vmap(placed)(stacked, self.frames), self.weights / self.weights.sum())
