"""A mixture of several density models, each with its chart turned another way."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, ArrayLike, Float

from manijax.density import Density, Mixture, Placed
from manijax.geometry import coordinates_of
from manijax.nn.density_model import DensityModel


class Ensemble(nnx.Module):
    """Member k models ``frames[k].T @ x``. The mixture hides each chart's edges and axes.

    ``manijax.learn_density`` builds one. Calling it gives a distribution, as a member does.
    ``rest`` is a further model of the same context, as a pytree, which takes ``share`` of the mass.
    """

    def __init__(
        self,
        members: Sequence[DensityModel],
        frames: Float[ArrayLike, "members *frame"],
        weights: Float[ArrayLike, " members"],
        rest: Callable[[ArrayLike | None], Density] | None = None,
        share: float = 0.0,
    ) -> None:
        frame = coordinates_of(members[0].chart.manifold).frame_shape if members else ()
        if not members or (jnp.shape(frames), jnp.shape(weights)) != (
            (len(members), *frame),
            (len(members),),
        ):
            raise ValueError("give one frame and one weight for each member")
        self.weights = jnp.asarray(weights)
        self.members, self.frames = nnx.List(members), jnp.asarray(frames)
        self.rest, self.share = nnx.data(rest), share

    @jax.jit
    def __call__(self, context: ArrayLike | None = None) -> Mixture:
        def placed(member: DensityModel, frame: Float[Array, "*frame"]) -> Placed:
            return Placed(
                member(context), frame, jnp.ones(coordinates_of(member.chart.manifold).dim)
            )

        stacked = jax.tree.map(lambda *a: jnp.stack(a), *self.members)
        own = Mixture(jax.vmap(placed)(stacked, self.frames), self.weights / self.weights.sum())
        if self.rest is None:
            return own
        return Mixture((own, self.rest(context)), jnp.array([1 - self.share, self.share]))
