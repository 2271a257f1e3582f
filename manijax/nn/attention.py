"""Attention, by cuDNN where that pays."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool


def attention(q: Array, k: Array, v: Array, mask: Bool[Array, "#batch 1 q k"] | None) -> Array:
    device = jax.local_devices()[0]
    fits = q.dtype == jnp.bfloat16 and q.shape[-1] in range(8, 129, 8)
    capable = device.platform == "gpu" and float(getattr(device, "compute_capability", 0)) >= 8
    # cuDNN needs even lengths where there is a mask, and pays only for long sequences.
    if not (fits and capable and mask is not None and q.shape[1] >= 32):
        # With the heads in front, the gradient is a tenth faster than with JAX's own function.
        q, k, v = (a.swapaxes(1, 2) for a in (q * q.shape[-1] ** -0.5, k, v))
        scores = jnp.matmul(q, k.mT, preferred_element_type=jnp.promote_types(q.dtype, "float32"))
        weights = jax.nn.softmax(scores if mask is None else jnp.where(mask, scores, -1e30))
        return (weights.astype(v.dtype) @ v).swapaxes(1, 2)
    queries, odd = q.shape[1], [(0, a.shape[1] % 2) for a in (q, k)]
    mask = jnp.broadcast_to(mask, (mask.shape[0], 1, queries, k.shape[1]))
    mask = jnp.pad(jnp.pad(mask, [(0, 0)] * 3 + odd[1:]), [(0, 0), (0, 0), odd[0], (0, 0)], "edge")
    q, k, v = (jnp.pad(a, [(0, 0), (0, a.shape[1] % 2), (0, 0), (0, 0)]) for a in (q, k, v))
    return jax.nn.dot_product_attention(q, k, v, mask=mask, implementation="cudnn")[:, :queries]
