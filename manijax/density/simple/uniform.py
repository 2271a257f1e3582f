"""The density that knows nothing."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import ArrayLike, Float, PRNGKeyArray

from manijax.density.base import Best, as_queries, count_beams
from manijax.density.batching import Batched, drawing, register, scoring, searching
from manijax.geometry import FiniteVolume
from manijax.geometry.protocols import Points, Scalars


@register
@dataclass(frozen=True)
class Uniform(Batched):
    """The same everywhere on a set of finite volume.

    That is ``SO3()``, a ``Sphere`` or a ``Torus``, any ``Product`` or ``Power`` of these, or your
    own ``geometry.FiniteVolume``.

    Attributes:
        zeros: an array whose shape is the batch's. Indexing needs it, and you do not.
    """

    manifold: Any = field(metadata={"static": True})
    zeros: Float[ArrayLike, "*batch"] = 0.0

    reparameterised = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.manifold, FiniteVolume):
            raise ValueError(
                "a uniform density needs a set with a `log_volume`, such as SO3(), "
                f"got {self.manifold!r}"
            )

    def parts(self) -> dict[str, int]:
        return {"zeros": 0}

    @scoring
    def log_prob(self, x: Points) -> Scalars:
        x = as_queries(self.manifold, x)
        spoilt = ~jnp.isfinite(x).all(range(-len(self.manifold.shape), 0))
        score = jnp.where(spoilt, jnp.nan, -self.manifold.log_volume).astype(x.dtype)
        return jnp.broadcast_to(score, jnp.broadcast_shapes(score.shape, self.batch_shape))

    @drawing
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Points:
        return self.manifold.sample(key, (*shape, *self.batch_shape))

    @searching()
    def mode(self) -> Points:
        """Any point is one. This is always the same."""
        point = self.manifold.sample(jax.random.key(0), ())
        return jnp.broadcast_to(point, (*self.batch_shape, *point.shape))

    @searching("k", "beams")
    def top_k(self, k: int, beams: int | None = None) -> Best:
        """There is no peak, so every score is -inf."""
        count_beams(k, beams)
        point = self.mode()
        scores = jnp.full((k, *self.batch_shape), -jnp.inf, point.dtype)
        return jnp.broadcast_to(point, (k, *point.shape)), scores
