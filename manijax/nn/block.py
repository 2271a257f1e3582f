"""The transformer block that every model is built from."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, PRNGKeyArray

Tokens = Float[Array, "batch tokens width"]


def drop(h: Array, rate: float, seed: Array | None) -> Array:
    """Dropout. A hash of the position fuses with its neighbours, where Threefry would not."""
    if seed is None:
        return h
    bits = jnp.arange(h.size, dtype=jnp.uint32).reshape(h.shape) * jnp.uint32(0x9E3779B1) + seed
    # The finaliser of MurmurHash3 (Appleby).
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return jnp.where(bits >= jnp.uint32(rate * 2**32), h / (1 - rate), 0)


class Block(nnx.Module):
    """Pre-norm self-attention, then a GELU feed-forward layer, each with a residual."""

    def __init__(
        self, width: int, heads: int, hidden: int, dropout: float, *, rngs: nnx.Rngs
    ) -> None:
        if heads < 1 or width % heads:
            raise ValueError(f"heads must divide width, got {heads} heads and width {width}")
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, got {dropout}")
        self.heads, self.dropout = heads, dropout
        self.attention_norm = nnx.LayerNorm(width, rngs=rngs)
        self.qkv = nnx.Linear(width, 3 * width, rngs=rngs)
        self.mix = nnx.Linear(width, width, rngs=rngs)
        self.feed_norm = nnx.LayerNorm(width, rngs=rngs)
        self.expand = nnx.Linear(width, hidden, rngs=rngs)
        self.contract = nnx.Linear(hidden, width, rngs=rngs)

    def __call__(
        self,
        h: Tokens,
        sees: Bool[Array, "#batch tokens tokens"] | None = None,
        key: PRNGKeyArray | None = None,
    ) -> Tokens:
        """``sees[b, i, j]`` lets token i attend to token j. Dropout needs ``key``."""
        batch, tokens, width = h.shape
        seeds = [None] * 3 if key is None or not self.dropout else jax.random.bits(key, (3,), "u4")
        # Products are faster on two axes.
        h = h.reshape(batch * tokens, width)
        normed = self.attention_norm(h)
        if tokens == 1:
            # A lone token attends to itself, whatever its query and key.
            assert self.qkv.bias is not None
            attended = normed @ self.qkv.kernel[:, 2 * width :] + self.qkv.bias[2 * width :]
        else:
            qkv = self.qkv(normed).reshape(batch, tokens, 3, self.heads, width // self.heads)
            mask = None if sees is None else sees[:, None]
            q, k, v = jnp.unstack(qkv, axis=2)
            attended = jax.nn.dot_product_attention(q, k, v, mask=mask)
        h += drop(self.mix(attended.reshape(h.shape)), self.dropout, seeds[0])
        inner = drop(jax.nn.gelu(self.expand(self.feed_norm(h))), self.dropout, seeds[1])
        h += drop(self.contract(inner), self.dropout, seeds[2])
        return h.reshape(batch, tokens, width)
