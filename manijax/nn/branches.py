"""Attention for many short sequences that continue one shared beginning."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Heads = Float[Array, "batch branches heads tokens size"]
Shared = Float[Array, "batch shared heads size"]
# Each branch's keys and values.
Branches = tuple[Heads, Heads]
# A long sequence attends this many tokens at a time, to skip most of what none of them sees.
_BLOCK = 24


def _attend(
    q: Heads,
    k: Heads,
    v: Heads,
    sees: Bool[Array, "queries keys"],
    shared_k: Shared,
    shared_v: Shared,
) -> Heads:
    """One softmax over a branch's own keys, where ``sees`` allows, and all the shared ones."""
    wide = jnp.promote_types(q.dtype, jnp.float32)
    q = q * q.shape[-1] ** -0.5
    count = k.shape[3]
    past = jnp.einsum("bqhtd,bmhd->bqhtm", q, shared_k, preferred_element_type=wide)
    own = jnp.matmul(q, k.mT, preferred_element_type=wide)
    weights = jax.nn.softmax(jnp.concatenate([jnp.where(sees, own, -jnp.inf), past], -1))
    weights = weights.astype(v.dtype)
    return weights[..., :count] @ v + jnp.einsum(
        "bqhtm,bmhd->bqhtd", weights[..., count:], shared_v
    )


def branch_attention(
    q: Heads, k: Heads, v: Heads, place: int | Array, shared_k: Shared, shared_v: Shared
) -> Heads:
    """The queries stand from ``place`` on. Each sees the shared keys, and its branch's so far."""
    parts = []
    for start in range(0, q.shape[3], _BLOCK):
        own = q[:, :, :, start : start + _BLOCK]
        end = place + start + own.shape[3] if isinstance(place, int) else k.shape[3]
        sees = jnp.arange(end) <= place + start + jnp.arange(own.shape[3])[:, None]
        parts.append(_attend(own, k[:, :, :, :end], v[:, :, :, :end], sees, shared_k, shared_v))
    return jnp.concatenate(parts, 3)
