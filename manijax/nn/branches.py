"""Attention for many short sequences that continue one shared beginning."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Heads = Float[Array, "batch branches heads tokens size"]
Shared = Float[Array, "batch shared heads size"]
# Each branch's keys and values.
Branches = tuple[Heads, Heads]


def branch_attention(
    q: Heads,
    k: Heads,
    v: Heads,
    sees: Bool[Array, "queries keys"],
    shared_k: Shared,
    shared_v: Shared,
) -> Heads:
    """One softmax over a branch's own keys, where ``sees`` allows, and all the shared ones."""
    wide = jnp.promote_types(q.dtype, jnp.float32)
    q, count = q * q.shape[-1] ** -0.5, k.shape[3]
    past = jnp.einsum("bqhtd,bmhd->bqhtm", q, shared_k, preferred_element_type=wide)
    own = jnp.matmul(q, k.mT, preferred_element_type=wide)
    weights = jax.nn.softmax(jnp.concatenate([jnp.where(sees, own, -jnp.inf), past], -1))
    weights = weights.astype(v.dtype)
    return weights[..., :count] @ v + jnp.einsum(
        "bqhtm,bmhd->bqhtd", weights[..., count:], shared_v
    )
