"""The probabilistic transformer of Kratsios et al. (2022): a softmax over fixed points."""

import math
import operator

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from manijax._core.arrays import expect, expect_real, matmul
from manijax._core.sharding import spec_of, with_auto_axes
from manijax.geometry import Projector
from manijax.geometry.protocols import Points
from manijax.nn.constraints import Updates, holding
from manijax.nn.transformer import Transformer


class Anchors(nnx.Module):
    """A constraint whose update is a logit for each of ``points``. It ignores ``x``.

    It gives the most probable anchor, which needs no knowledge of the set; or, with a
    ``projector``, the projected mean of the anchors under the softmax. Use it with
    ``every_block=False``, and train it with `anchor_loss`.
    """

    def __init__(
        self, points: Float[ArrayLike, "anchors *shape"], projector: Projector | None = None
    ) -> None:
        expect_real(points=points)
        self.points = jnp.asarray(points)
        self.projector = holding(projector)
        if self.points.ndim < 2 or not self.points.size:
            raise ValueError(f"points must have shape (anchors, ...), got {self.points.shape}")
        self.shape, self.update_dim = self.points.shape[1:], len(self.points)
        if projector is not None and tuple(projector.shape) != self.shape:
            raise ValueError(f"points must have shape (anchors, *{projector.shape})")

    def __call__(self, x: Points, update: Updates) -> Points:
        expect((self.update_dim,), update=update)
        if self.projector is None:
            spoiled = jnp.isnan(update).any(-1).reshape(*update.shape[:-1], *[1] * len(self.shape))
            best = jnp.argmax(update, -1)
            chosen = with_auto_axes(operator.getitem, self.points, best, spec=spec_of(best))
            return jnp.where(spoiled, jnp.nan, chosen)
        mean = matmul(jax.nn.softmax(update), self.points.reshape(self.update_dim, -1))
        return self.projector.project(mean.reshape(*update.shape[:-1], *self.shape))

    def cross_entropy(self, logits: Updates, target: Points) -> Float[Array, "*batch"]:
        """Minus the log-probability of the anchor that is nearest to ``target``."""
        expect(self.shape, target=target)
        flat = target.reshape(*logits.shape[:-1], 1, math.prod(self.shape))
        gaps = jnp.sum(jnp.square(flat - self.points.reshape(self.update_dim, -1)), -1)
        nearest = jnp.argmin(gaps, -1, keepdims=True)
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), nearest, -1)[..., 0]


def anchor_loss(
    model: Transformer, batch: tuple[Points, Points], key: PRNGKeyArray | None = None
) -> Float[Array, ""]:
    """The mean cross-entropy of a ``Transformer(Anchors(...))`` on a batch ``(x, y)``."""
    last = model._stages[-1]
    if not isinstance(last, Anchors):
        raise TypeError("anchor_loss needs a Transformer whose last constraint is Anchors")
    x, y = batch
    return jnp.mean(last.cross_entropy(model.last_update(x, key=key), y))
