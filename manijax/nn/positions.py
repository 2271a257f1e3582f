"""How attention knows where a token is."""

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

# Offsets are told apart one by one up to about 4, and then on a log scale, up to 66.
KNOTS = 15
_BEND = 4
# Adam moves a weight by little in a step, and a bias must move by whole nats.
_PACE = 8


def sinusoids(position: Float[Array, "batch tokens"], width: int) -> Array:
    """The paper's code of a token's place in its sequence."""
    index = jnp.arange(width)
    rate = (1000.0 ** (-2 * (index // 2) / width)).astype(position.dtype)
    return jnp.sin(position[..., None] * rate + (index % 2).astype(rate.dtype) * (jnp.pi / 2))


def hats(offset: Float[Array, "*batch"], signed: bool = False) -> Float[Array, "*batch knots"]:
    """The basis of functions that are linear between the knots, and constant beyond them."""
    last = KNOTS - 1
    scaled = jnp.clip(_BEND * jnp.arcsinh(offset / _BEND), -last, last)
    knots = jnp.arange(-last if signed else 0, KNOTS, dtype=offset.dtype)
    return jnp.maximum(1 - jnp.abs(scaled[..., None] - knots), 0)


class RelativeBias(nnx.Module):
    """For each block and head, a learned function of the time from a query to a key.

    It starts as ALiBi (Press et al. 2022), so offsets that training never meets get little weight.
    """

    def __init__(self, depth: int, heads: int) -> None:
        self.table = nnx.Param(jnp.zeros((depth, heads, 2 * KNOTS - 1)))

    def __call__(
        self, offsets: Float[Array, "#batch queries keys"]
    ) -> Float[Array, "depth #batch heads queries keys"]:
        """``offsets`` are in typical steps."""
        distances = _BEND * np.sinh(np.abs(np.arange(1 - KNOTS, KNOTS)) / _BEND)
        slopes = np.geomspace(1 / 16, 1 / 2, self.table.shape[1])
        start = jnp.asarray(-slopes[:, None] * distances, self.table.dtype)
        table = start + _PACE * self.table[...]
        return jnp.einsum("dhn,bqkn->dbhqk", table, hats(offsets, True), precision="highest")
