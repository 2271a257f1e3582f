"""The tokens through which later entries of a sequence see earlier ones."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from jaxtyping import Array, Float

from manijax.density.decoder import Place
from manijax.nn.linear import linear


def waves(x: Float[Array, "*batch n"], frequencies: int) -> Float[Array, "*batch 2*n*frequencies"]:
    """``sin`` and ``cos`` of ``2**k π x``."""
    angles = x[..., None] * (jnp.pi * 2.0 ** jnp.arange(frequencies, dtype=x.dtype))
    angles = angles.reshape(*x.shape[:-1], x.shape[-1] * frequencies)
    return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], -1)


def window(table: Array | np.ndarray, place: Place, count: int, axis: int = 0) -> Array:
    return lax.dynamic_slice_in_dim(jnp.asarray(table), place, count, axis)


def code(value: Array, is_angle: Array, is_real: Array, frequencies: int) -> Array:
    """A coordinate and its waves. An angle gives waves alone, so that it has no seam."""
    value = jnp.where(is_real, jnp.arcsinh(value), value)[..., None]
    phase = value / jnp.where(is_angle, jnp.pi, jnp.where(is_real, 4, 1))[..., None]
    plain = jnp.where(is_angle[..., None], 0 if frequencies else jnp.cos(value), value)
    return jnp.concatenate([plain, waves(phase, frequencies)], -1)


class CoordinateToken(nnx.Module):
    """The weights of a small network from a coordinate's `code` to its token."""

    def __init__(self, width: int, frequencies: int, rngs: nnx.Rngs) -> None:
        sizes = 1 + 2 * frequencies, max(width // 4, 1), max(width // 2, 1), width
        self.layers = nnx.List(linear(a, b, rngs) for a, b in zip(sizes, sizes[1:]))
        self.place = nnx.Param(0.5 * jax.random.normal(rngs(), (width,)))


def coordinate_tokens(
    networks: list[CoordinateToken], which: Array, h: Float[Array, "*batch count code"]
) -> Float[Array, "*batch count width"]:
    """Each of ``count`` codes, through the network that ``which`` names for it."""
    chosen = jax.tree.map(lambda *a: jnp.stack(a)[which], *networks)
    for k, layer in enumerate(chosen.layers):
        h = jnp.einsum("...ti,tio->...to", jax.nn.gelu(h) if k else h, layer.kernel[...])
        h += layer.bias[...]
    return h + chosen.place[...]
