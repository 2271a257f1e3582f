"""The same head on fixed inputs: the amino acid alone, or a window of the chain."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from experiments.backbones.chains import KINDS
from manijax import nn
from manijax.density import Density

Batch = dict[str, Array]


def _shifted(a: Array, by: int) -> Array:
    """The entry ``by`` residues earlier, or 0 beyond the ends."""
    margin = abs(by)
    padded = jnp.pad(a, [(0, 0), (margin, margin), (0, 0)])
    return padded[:, margin - by : margin - by + a.shape[1]]


class Windowed(nnx.Module):
    """An MLP on the amino acids within ``side`` residues, and the last ``earlier`` angles."""

    def __init__(
        self, side: int, earlier: int, head: nn.MixtureDensity, dropout: float, rngs: nnx.Rngs
    ) -> None:
        assert head.context is not None
        self.side = side
        self.earlier = earlier
        self.layer = nnx.Linear((2 * side + 1) * KINDS + 4 * earlier, head.context.size, rngs=rngs)
        self.dropout = nnx.Dropout(dropout, rngs=rngs)
        self.head = head

    def __call__(self, x: Array, features: Array, *, mask: Array) -> Density:
        kinds = jax.nn.one_hot(features, KINDS) * mask[..., None]
        waves = jnp.concatenate([jnp.cos(x), jnp.sin(x)], -1)
        parts = [_shifted(kinds, by) for by in range(-self.side, self.side + 1)]
        parts += [3 * _shifted(waves, by) for by in range(1, self.earlier + 1)]
        return self.head(self.dropout(jax.nn.gelu(self.layer(jnp.concatenate(parts, -1)))))

    def loss(self, batch: Batch, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        scores = self(**batch).log_prob(batch["x"])
        return -jnp.sum(scores * batch["mask"]) / batch["mask"].sum()
