"""A density, and its two parts: a chart, and a distribution for one of its coordinates."""

from typing import NamedTuple, Protocol, runtime_checkable

from jaxtyping import Array, Float, Int, PRNGKeyArray

from manijax.density.units import Space
from manijax.geometry.protocols import Points, Scalars

Parameters = Float[Array, "*batch size"]


class Density(Protocol):
    """A pytree with one distribution for each index of ``batch_shape``."""

    @property
    def manifold(self) -> Space: ...

    @property
    def batch_shape(self) -> tuple[int, ...]: ...

    def log_prob(self, x: Points) -> Scalars: ...

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Points: ...

    def mode(self) -> Points: ...


class Located(NamedTuple):
    """A point in a chart. Given those before it, each coordinate lies within ± its limit."""

    sheet: Int[Array, "*batch"]
    values: Float[Array, "*batch dim"]
    limits: Float[Array, "*batch dim"]
    # Added to the coordinates' log-density, it gives the point's.
    log_jacobian: Scalars


@runtime_checkable
class Chart(Protocol):
    """Covers ``manifold`` with ``sheets`` regions of ``dim`` coordinates."""

    @property
    def manifold(self) -> Space: ...

    @property
    def sheets(self) -> int: ...

    @property
    def dim(self) -> int: ...

    def locate(self, x: Points) -> Located: ...

    def point(self, sheet: Int[Array, "*batch"], values: Float[Array, "*batch dim"]) -> Points: ...

    def next_limit(self, earlier: Float[Array, "*batch k"]) -> Scalars:
        """The limit of coordinate k."""


class Conditional(Protocol):
    """Densities on ``[-limit, limit]``, within [-1, 1], that ``size`` parameters choose from."""

    @property
    def size(self) -> int: ...

    def log_prob(self, parameters: Parameters, value: Scalars, limit: Scalars) -> Scalars: ...

    def loss(self, parameters: Parameters, value: Scalars, limit: Scalars) -> Scalars:
        """Minus `log_prob`, up to a term that the parameters do not change. Always finite."""

    def sample(self, key: PRNGKeyArray, parameters: Parameters, limit: Scalars) -> Scalars: ...

    def best(
        self, parameters: Parameters, limit: Scalars, count: int
    ) -> tuple[Float[Array, "*batch k"], Float[Array, "*batch k"]]:
        """Up to ``count`` likely values, and their log-scores, for a beam search."""
