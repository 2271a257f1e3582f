"""A density around a point prediction, whose size follows the features."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from manijax._core.sharding import replicated
from manijax.density import CubeChart, Logistics, Placed
from manijax.density.placed import Frames
from manijax.geometry import SO3, Sphere, coordinates_of
from manijax.geometry.protocols import Points
from manijax.nn.contexts import Features
from manijax.nn.density_model import DensityModel
from manijax.nn.linear import zero_linear


class LocalDensity(nnx.Module):
    """How far the truth is from a prediction: a `DensityModel` for the shape, placed and zoomed.

    The log of the zoom on each axis is linear in the features. So features that are logs of
    speeds or sizes carry over to faster or larger cases than training saw.

    Args:
        manifold: ``SO3()`` or a ``Sphere``.
        context: the features, with their mean and scale.
        size: a typical error in radians, where training starts: one number, or one for each axis.
    """

    def __init__(
        self,
        manifold: SO3 | Sphere,
        context: Features,
        size: Float[ArrayLike, "*axes"],
        *,
        width: int = 32,
        rngs: nnx.Rngs,
    ) -> None:
        self.manifold = manifold
        self.context = context
        self.width = width
        self.size = jnp.asarray(size, jnp.float32)
        self.base = DensityModel(
            CubeChart(manifold),
            context,
            conditional=Logistics(8),
            width=width,
            depth=1,
            frequencies=1,
            rngs=rngs,
        )
        self.zoom = zero_linear(context.size, coordinates_of(manifold).dim, rngs)

    def _scale(self, features: Float[Array, "*batch n"]) -> Float[Array, "*batch dim"]:
        with jax.default_matmul_precision("highest"):
            log_zoom = self.zoom(self.context.tokens(features)[..., 0, :])
        # A typical error lands well inside the chart's middle sheet.
        return jnp.clip(2 * self.size * jnp.exp(jnp.minimum(log_zoom, 30)), 1e-6, 10)

    @jax.jit
    def __call__(self, features: Float[Array, "*batch n"], frame: Frames) -> Placed:
        """``frame`` is the predicted rotation. On the sphere, it takes z to the prediction."""
        return Placed(self.base(features), frame, self._scale(features))

    @replicated
    def loss(
        self, batch: tuple[Array, Frames, Points], key: PRNGKeyArray | None = None
    ) -> Float[Array, ""]:
        """For ``train.fit``: the mean negative log-likelihood of ``(features, frames, points)``.

        Given a key, the shape sees the features through noise, so that it cannot memorise them.
        """
        features, frame, x = batch
        local, log_jacobian = coordinates_of(self.manifold).unplace(x, frame, self._scale(features))
        if key is not None:
            features += jnp.asarray(self.context.scale) * jax.random.normal(key, features.shape)
        log_jacobian += self.base.chart.spell(local).log_jacobian
        return self.base.loss((features, local)) - log_jacobian.mean()
