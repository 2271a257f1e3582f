"""A `DensityModel` that has read its contexts, as the decoder that a distribution needs."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from manijax.density.autoregressive import by_kind
from manijax.density.decoder import Decoder, Features, Place, Sequences
from manijax.geometry.charts.protocol import Kind
from manijax.nn.block import Memory
from manijax.nn.entries import code, coordinate_tokens, window

if TYPE_CHECKING:
    from manijax.nn.density_model import DensityModel

# TF32 would move a mean by more than a sharp density's width. A bfloat16 block is not affected.
exact = jax.default_matmul_precision


def tokens(model: "DensityModel", values: Sequences, place: Place, count: int) -> Features:
    """The tokens of ``count`` entries from ``place`` on."""
    value, kinds = window(values, place, count, 2), np.array(model.kinds)
    is_choice, is_angle, is_real = (
        window(kinds == kind, place, count) for kind in ("choice", "angle", "real")
    )
    h = jnp.zeros((*value.shape, model.width), value.dtype)
    if len(model.coordinates):
        which = window((np.cumsum(kinds != "choice") - 1) % len(model.coordinates), place, count)
        codes = code(value, is_angle, is_real, model.frequencies)
        h = coordinate_tokens(list(model.coordinates), which, codes)
    if model.sheet_token is not None:
        chosen = jax.nn.one_hot(value.astype(int), model.sheet_token.in_features)
        h = jnp.where(is_choice[:, None], model.sheet_token(chosen), h)
    if model.marks is not None:
        gain, offset = jnp.unstack(window(model.marks[...], place, count), axis=1)
        h = h * (1 + gain) + offset
    return h


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Continuation(Decoder):
    """The state is each block's keys and values for the entries that were read.

    Attributes:
        start: the output of each context's start token.
        memories: each block's keys and values for the contexts, which all queries share.
        key: for dropout, in training.
    """

    model: "DensityModel"
    start: Float[Array, "contexts width"]
    memories: tuple[Memory, ...]
    key: PRNGKeyArray | None = None

    def units(self) -> tuple[Array, Array] | None:
        return None if self.model.units is None else self.model.units()

    def first(self) -> Features:
        return self.start[:, None, None]

    def begin(self, queries: int) -> Any:
        contexts, _, heads, size = (keys := self.memories[0][0]).shape
        dtype = jnp.promote_types(keys.dtype, self.model.dtype)
        blank = jnp.zeros((contexts, queries, heads, len(self.model.kinds) - 1, size), dtype)
        return [(blank, blank)] * len(self.memories)

    @exact("highest")
    def advance(
        self, state: Any, values: Sequences, place: Place, count: int
    ) -> tuple[Features, Any]:
        trunk, h, after = self.model.trunk, tokens(self.model, values, place, count), []
        for k, (block, memory, own) in enumerate(zip(trunk.blocks, self.memories, state)):
            key = None if self.key is None else jax.random.fold_in(self.key, k)
            h, own = block.extend(h, memory, own, place, key)
            after.append(own)
        return h, after

    @exact("highest")
    def parameters(self, features: Features, kind: Kind) -> Float[Array, "*batch size"]:
        model = self.model
        features = model.trunk.norm(features)
        if kind != "choice":
            return model.output(features)[..., : by_kind(model.conditional)[kind].size]
        return 0 * features[..., :1] if model.sheet_output is None else model.sheet_output(features)

    def take(self, rows: Int[Array, " new_contexts"]) -> Self:
        start, memories = jax.tree.map(lambda a: a[rows], (self.start, self.memories))
        return replace(self, start=start, memories=memories)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Foreseen(Continuation):
    """For one known point a context, whose entries went through the blocks with the context.

    It gives the ``features`` of that point, whatever it is asked about.
    """

    features: Features = field(kw_only=True)

    def begin(self, queries: int) -> None:
        return None

    def advance(
        self, state: Any, values: Sequences, place: Place, count: int
    ) -> tuple[Features, Any]:
        return window(self.features, place, count, 2), state
