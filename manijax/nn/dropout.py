"""Dropout that is faster than Flax's, as benchmarks/flax_parts.py shows."""

import jax.numpy as jnp
from jaxtyping import Array


def drop(h: Array, rate: float, seed: Array | None) -> Array:
    """Dropout. A hash of the position fuses with its neighbours, where Threefry would not."""
    if seed is None:
        return h
    bits = jnp.arange(h.size, dtype=jnp.uint32).reshape(h.shape) * jnp.uint32(0x9E3779B1) + seed
    # The finaliser of MurmurHash3 (Appleby).
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return jnp.where(bits >= jnp.uint32(rate * 2**32), h / (1 - rate), 0)
