"""What a `Distribution` asks of a network: to continue a sequence by some entries."""

from abc import ABC, abstractmethod
from typing import Any, Self

from jaxtyping import Array, Float, Int

from manijax.geometry.charts.protocol import Kind

Sequences = Float[Array, "contexts queries entries"]
Features = Float[Array, "contexts queries count width"]
Place = int | Int[Array, ""]


class Decoder(ABC):
    """A pytree that holds a flat batch of encoded contexts. Each serves any number of queries.

    An entry's features depend on the context and on the entries before it. Scoring asks for all
    entries at once, and sampling and search for one at a time.

    To put your own network behind a `Distribution`, subclass this with a frozen dataclass, and
    register that as a pytree.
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
