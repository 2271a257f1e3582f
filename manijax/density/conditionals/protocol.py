"""The law of one entry of a chart's sequence."""

from typing import TYPE_CHECKING, ClassVar, Protocol

from jaxtyping import Array, Float, PRNGKeyArray

from manijax.geometry.charts.protocol import Kind
from manijax.geometry.protocols import Scalars

Parameters = Float[Array, "*batch size"]
Options = tuple[Float[Array, "*batch k"], Float[Array, "*batch k"]]


class Conditional(Protocol):
    """The law of one entry of a chart's sequence, given ``size`` numbers from a network.

    To write a new one, subclass this with a frozen dataclass. Give it ``size``, `log_prob`,
    `sample` and `best`, and set ``kind`` to the entries that it serves, if not ``"bounded"``.
    Values lie within ``±limit``, which is π for an angle and infinite for a real number. Real
    numbers arrive centred and scaled, so they are of order 1. All arguments share their batch
    axes. Any parameters must give a density, and zeros a broad one, since training starts there.

    Pass it as ``nn.DensityModel(..., conditional=...)``, and check it with
    ``manijax.testing.check_conditional``.
    """

    kind: ClassVar[Kind] = "bounded"

    if TYPE_CHECKING:

        @property
        def size(self) -> int: ...

    def log_prob(self, parameters: Parameters, value: Scalars, limit: Scalars, /) -> Scalars:
        """The log-density of the value."""

    def loss(self, parameters: Parameters, value: Scalars, limit: Scalars, /) -> Scalars:
        """Minus `log_prob`, up to a term that the parameters do not change. Always finite."""
        return -self.log_prob(parameters, value, limit)

    def sample(self, key: PRNGKeyArray, parameters: Parameters, limit: Scalars, /) -> Scalars:
        """One value for each set of parameters."""

    def best(self, parameters: Parameters, limit: Scalars, count: int, /) -> Options:
        """Up to ``count`` likely values on a last axis, and their log-scores, for a search."""
