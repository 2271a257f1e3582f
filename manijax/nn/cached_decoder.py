"""A model that has read its contexts, as a decoder with cached keys and values."""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from manijax.density.decoder import Decoder, Features, Place, Sequences
from manijax.geometry.charts.protocol import Kind
from manijax.nn.block import DType, Memory
from manijax.nn.contexts import Trunk
from manijax.nn.entries import window
from manijax.nn.units import Units

# TF32 would move a mean by more than a sharp density's width. A bfloat16 block is not affected.
exact = jax.default_matmul_precision


class Model(Protocol):
    """What the decoder needs of a `DensityModel`."""

    kinds: tuple[Kind, ...]
    dtype: DType
    trunk: Trunk
    units: Units | None

    def _embed(self, values: Sequences, place: Place, count: int) -> Features: ...

    def _read_out(self, features: Features, kind: Kind) -> Float[Array, "*batch size"]: ...


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CachedDecoder(Decoder):
    """The state is each block's keys and values for the entries that were read.

    Attributes:
        start: the output of each context's start token.
        memories: each block's keys and values for the contexts, which all queries share.
        key: for dropout, in training.
    """

    model: Model
    start: Float[Array, "contexts width"]
    memories: tuple[Memory, ...]
    key: PRNGKeyArray | None = None

    def units(self) -> tuple[Array, Array] | None:
        return None if self.model.units is None else self.model.units()

    def first(self) -> Features:
        return self.start[:, None, None]

    def begin(self, queries: int) -> Any:
        keys = self.memories[0][0]
        contexts, _, heads, size = keys.shape
        dtype = jnp.promote_types(keys.dtype, self.model.dtype)
        blank = jnp.zeros((contexts, queries, heads, len(self.model.kinds) - 1, size), dtype)
        return [(blank, blank)] * len(self.memories)

    @exact("highest")
    def advance(
        self, state: Any, values: Sequences, place: Place, count: int
    ) -> tuple[Features, Any]:
        trunk = self.model.trunk
        h = self.model._embed(values, place, count)
        after = []
        for k, (block, memory, own) in enumerate(zip(trunk.blocks, self.memories, state)):
            key = None if self.key is None else jax.random.fold_in(self.key, k)
            h, own = block.extend(h, memory, own, place, key)
            after.append(own)
        return h, after

    @exact("highest")
    def parameters(self, features: Features, kind: Kind) -> Float[Array, "*batch size"]:
        return self.model._read_out(features, kind)

    def take(self, rows: Int[Array, " new_contexts"]) -> Self:
        start, memories = jax.tree.map(lambda a: a[rows], (self.start, self.memories))
        return replace(self, start=start, memories=memories)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TeacherForced(CachedDecoder):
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
