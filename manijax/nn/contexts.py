"""What a density can be conditioned on, and the vision transformer that reads it."""

import math
from dataclasses import dataclass
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from manijax._core.arrays import at_least, expect
from manijax.nn.block import Block, DType, Memory
from manijax.nn.linear import linear

Pieces = Float[Array, "*batch tokens size"]


class Context(Protocol):
    """Cuts a context into tokens of ``size`` numbers; ``positions`` of them, if order matters."""

    @property
    def size(self) -> int: ...

    @property
    def positions(self) -> int: ...

    def tokens(self, context: Array) -> Pieces: ...


@dataclass(frozen=True)
class Image:
    """Arrays of shape (height, width, channels), in square patches: floats in [0, 1], or uint8."""

    height: int
    width: int
    channels: int = 3
    patch: int = 16

    def __post_init__(self) -> None:
        at_least(1, **vars(self))
        if self.height % self.patch or self.width % self.patch:
            raise ValueError(f"patch must divide the height and the width, got {self}")

    @property
    def size(self) -> int:
        return self.patch**2 * self.channels

    @property
    def positions(self) -> int:
        return self.height * self.width // self.patch**2

    def tokens(self, context: Array) -> Pieces:
        expect((self.height, self.width, self.channels), image=context)
        image = context / 255 if context.dtype == jnp.uint8 else context
        batch = image.shape[:-3]
        p = self.patch
        grid = image.reshape(*batch, self.height // p, p, self.width // p, p * self.channels)
        return 2 * grid.swapaxes(-2, -3).reshape(*batch, self.positions, self.size) - 1


@dataclass(frozen=True)
class Category:
    """Integers from 0 to ``size - 1``. Any other gives NaN."""

    size: int
    positions = 0

    def tokens(self, context: Array) -> Pieces:
        if not jnp.issubdtype(context.dtype, jnp.integer):
            raise ValueError(f"a category must be an integer, got {context.dtype}")
        known = ((context >= 0) & (context < self.size))[..., None]
        code = math.sqrt(self.size) * jax.nn.one_hot(context, self.size)
        return jnp.where(known, code, jnp.nan)[..., None, :]


@dataclass(frozen=True)
class Features:
    """Vectors of ``size`` numbers. Less ``mean`` and over ``scale``, they should be of order 1."""

    size: int
    mean: tuple[float, ...] | float = 0.0
    scale: tuple[float, ...] | float = 1.0
    positions = 0

    @staticmethod
    def of(examples: Float[ArrayLike, "n size"]) -> "Features":
        """With the examples' mean and deviation. A constant column is only shifted."""
        rows = np.asarray(examples, float)
        mean = rows.mean(0)
        deviation = rows.std(0)
        scale = np.where(deviation > 1e-6 * np.abs(mean) + 1e-30, deviation, np.abs(mean) + 1)
        return Features(rows.shape[1], tuple(mean.tolist()), tuple(scale.tolist()))

    def tokens(self, context: Array) -> Pieces:
        expect((self.size,), features=context)
        return ((context - jnp.asarray(self.mean)) / jnp.asarray(self.scale))[..., None, :]


@dataclass(frozen=True)
class Tokens:
    """Vectors of ``size`` numbers from your own backbone: any number, in no order; or exactly
    ``positions``, each with a learned position, as the cells of a feature map need."""

    size: int
    positions: int = 0

    def tokens(self, context: Array) -> Pieces:
        expect((self.positions or "tokens", self.size), tokens=context)
        return context


def check_encoder(context: Context | None, encoder: nnx.Module | None) -> None:
    """Raise unless a head's context describes what its encoder gives."""
    if isinstance(context, nnx.Module) or (encoder is not None and context is None):
        raise TypeError(
            "pass a module as encoder=, and describe its output as the context: "
            "nn.Features(size) for one vector, or nn.Tokens(size, positions) for several"
        )


class Trunk(nnx.Module):
    """The context's tokens and a start token, and the blocks that they pass through."""

    def __init__(
        self,
        context: Context | None,
        width: int,
        depth: int,
        heads: int,
        dropout: float,
        dtype: DType,
        rngs: nnx.Rngs,
    ) -> None:
        at_least(1, width=width, depth=depth, size=context.size if context else 1)
        self.context = nnx.static(context)
        self.embed = linear(context.size, width, rngs) if context else None
        positions = context.positions if context else 0
        self.places = nnx.Param(0.5 * jax.random.normal(rngs(), (positions + 1, width)))
        self.blocks = nnx.List(
            Block(width, heads, 4 * width, dropout, dtype, rngs=rngs) for _ in range(depth)
        )
        self.norm = nnx.LayerNorm(width, rngs=rngs)

    def opening(self, context: ArrayLike | None) -> Float[Array, "*batch tokens width"]:
        """The context's tokens, then the start token."""
        if (context is None) != (self.context is None):
            raise ValueError(
                f"this model's context is {self.context}, got {type(context).__name__}"
            )
        places = self.places[:-1]
        start = self.places[-1:]
        if self.context is None or self.embed is None:
            return start
        h = self.embed(self.context.tokens(jnp.asarray(context)))
        start = jnp.broadcast_to(start, (*h.shape[:-2], *start.shape))
        return jnp.concatenate([h + places if len(places) else h, start], -2)

    def __call__(
        self, h: Float[Array, "batch tokens width"], key: PRNGKeyArray | None = None
    ) -> tuple[Float[Array, "batch width"], list[Memory]]:
        """The start token's output before ``norm``, and each block's keys and values."""
        outputs, memories = self.through(h, 0, key)
        return outputs[:, 0], memories

    def through(
        self, h: Float[Array, "batch tokens width"], later: int, key: PRNGKeyArray | None
    ) -> tuple[Float[Array, "batch 1+later width"], list[Memory]]:
        """As a call, with ``later`` tokens after the start token, which no earlier token sees."""
        count = h.shape[1]
        sees = None
        memories = []
        if later:
            sees = (jnp.tri(count, dtype=bool) | (jnp.arange(count) < count - later))[None]
        for k, block in enumerate(self.blocks):
            block_key = None if key is None else jax.random.fold_in(key, k)
            keep = 1 + later if k == len(self.blocks) - 1 else None
            h, memory = block.attend(h, sees, block_key, keep)
            memories.append(memory)
        return h, memories
