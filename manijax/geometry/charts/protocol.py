"""What a learned density needs of a set."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, runtime_checkable

import jax.numpy as jnp
from jaxtyping import Array, Float

from manijax.geometry.protocols import Points, Scalars

Kind = Literal["choice", "bounded", "angle", "real"]
Entry = int | Literal["bounded", "angle", "real"]
Values = Float[Array, "*batch entries"]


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

    Pass it to ``nn.DensityModel``, or return it from your set's method ``chart()``. Check it with
    ``manijax.testing.check_chart``.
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


@runtime_checkable
class HasChart(Protocol):
    """A set with a default `Chart`. Enough for a learned density."""

    def chart(self) -> Chart:
        """The chart that a model takes unless it is given another."""


def chart_of(space: Any) -> Chart:
    """The default chart of a set. A chart is its own."""
    if hasattr(space, "spell"):
        return space
    if not isinstance(space, HasChart):
        raise ValueError(
            "densities live on SO3, SE3, Sphere, Torus, Euclidean, and any Product or Power of "
            f"them; for {space!r}, pass a density.Chart, with `entries`, `spell` and `read`"
        )
    return space.chart()


def spelt(chart: Chart, x: Points) -> tuple[Values, Scalars, Values]:
    """`Chart.spell`, with the limits filled in."""
    values, log_jacobian, limits = chart.spell(x)
    return values, log_jacobian, chart.limits(values) if limits is None else limits
