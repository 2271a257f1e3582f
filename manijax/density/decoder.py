"""What a `Distribution` asks of a network: to continue a sequence by some entries."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from manijax.density.protocols import Kind

Sequences = Float[Array, "contexts queries entries"]
Features = Float[Array, "contexts queries count width"]
Place = int | Int[Array, ""]
Function = Callable[
    [Int[Array, "contexts queries"], Float[Array, "contexts queries k"]],
    Float[Array, "contexts queries k+1 size"],
]


class Decoder(ABC):
    """A pytree that holds a flat batch of encoded contexts. Each serves any number of queries.

    An entry's features depend on the context and on the entries before it. Scoring asks for all
    entries at once, and sampling and search for one at a time.
    """

    def units(self) -> tuple[Float[Array, " entries"], Float[Array, " entries"]] | None:
        """The centre and the scale that each entry is measured from and in, if not 0 and 1."""
        return None

    @abstractmethod
    def first(self) -> Float[Array, "contexts 1 1 width"]:
        """The features of the first entry."""

    def begin(self, queries: int) -> Any:
        """The state before any entry is read. Its arrays start with (contexts, queries)."""
        return None

    @abstractmethod
    def advance(
        self, state: Any, values: Sequences, place: Place, count: int
    ) -> tuple[Features, Any]:
        """Read ``count`` entries from ``place`` on. The features are of the entry after each."""

    @abstractmethod
    def parameters(self, features: Features, kind: Kind) -> Float[Array, "*batch size"]:
        """The parameters of entries of one kind."""

    @abstractmethod
    def take(self, rows: Int[Array, " new_contexts"]) -> Self:
        """The decoder of some of the contexts."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FunctionDecoder(Decoder):
    """``function(sheet, earlier)`` gives the parameters of a sheeted chart's coordinates 0 to k.

    It keeps no state, so each call runs the whole sequence. ``rows`` picks from its ``contexts``.
    """

    function: Function
    rows: Int[Array, " taken"] | None
    contexts: int = field(metadata={"static": True})
    has_sheet: bool = field(metadata={"static": True})

    def _run(self, values: Sequences) -> Features:
        def call(values: Sequences) -> Features:
            sheet = values[..., 0].astype(int) * self.has_sheet
            return self.function(sheet, values[..., self.has_sheet : -1])

        if self.rows is None:
            return call(values)

        def one(row: Array, own: Array) -> Array:
            return call(jnp.broadcast_to(own, (self.contexts, *own.shape)))[row]

        return lax.map(lambda pair: one(*pair), (self.rows, values))

    def first(self) -> Float[Array, "contexts 1 1 width"]:
        return self._run(jnp.zeros((self.contexts if self.rows is None else len(self.rows), 1, 1)))

    def advance(
        self, state: Any, values: Sequences, place: Place, count: int
    ) -> tuple[Features, Any]:
        after = place + 1 - self.has_sheet
        return lax.dynamic_slice_in_dim(self._run(values), after, count, 2), state

    def parameters(self, features: Features, kind: Kind) -> Features:
        return features

    def take(self, rows: Int[Array, " new_contexts"]) -> Self:
        return replace(self, rows=rows if self.rows is None else self.rows[rows])
