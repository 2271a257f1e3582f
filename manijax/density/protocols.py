"""The two parts of a learned density: a chart, and the law of one entry of its sequence."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol, runtime_checkable

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from manijax.geometry.protocols import Points, Scalars

Kind = Literal["choice", "bounded", "angle", "real"]
Entry = int | Literal["bounded", "angle", "real"]
Values = Float[Array, "*batch entries"]
Parameters = Float[Array, "*batch size"]
Options = tuple[Float[Array, "*batch k"], Float[Array, "*batch k"]]


def kind_of(entry: Entry) -> Kind:
    return entry if isinstance(entry, str) else "choice"


class Spelling(NamedTuple):
    """A point, as a `Chart` spells it.

    Attributes:
        values: one number for each entry. A choice is a whole number, stored as a float.
        log_jacobian: the log of the coordinates' volume over the set's, at this point. Added to
            the sequence's log-density, it gives the point's.
        limits: only for a chart that knows them better from the point than from `Chart.limits`.
    """

    values: Values
    log_jacobian: Scalars
    limits: Values | None = None


@runtime_checkable
class Chart(Protocol):
    """Spells each point of ``manifold`` as a short sequence, which a network then learns to write.

    ``entries`` says what stands at each place of the sequence:

    - a whole number n: a choice from 0 to n - 1, such as which face of a cube;
    - ``"bounded"``: a coordinate from -1 to 1, or within narrower `limits`;
    - ``"angle"``: radians, where -π and π are the same value;
    - ``"real"``: any number, in any unit.

    To write a new one, subclass this with a frozen dataclass, and give it ``manifold``,
    ``entries``, `spell` and `read`. Every legal sequence must read as a different point, and
    every point must have a sequence; edges of no volume aside. Both methods take any batch axes.
    The set needs a ``shape``, and for summaries what a ``Manifold`` has.

    Pass it to ``nn.DensityModel``, and check it with ``manijax.testing.check_chart``.
    """

    # Declared for type checkers alone, so that a subclass may make either a field.
    if TYPE_CHECKING:

        @property
        def manifold(self) -> Any: ...

        @property
        def entries(self) -> tuple[Entry, ...]: ...

    def spell(self, x: Points, /) -> Spelling:
        """The sequence of each point."""

    def read(self, values: Values, /) -> Points:
        """The point of each sequence."""

    def limits(self, values: Values, /) -> Values:
        """Each bounded entry lies within ± its limit, 1 at most, which earlier entries decide."""
        return jnp.ones_like(values)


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
