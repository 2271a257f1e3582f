"""Charts that choose one of several regions, called sheets, then give bounded coordinates in it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from manijax.density.protocols import Chart, Entry, Spelling, Values
from manijax.geometry.protocols import Points, Scalars


class Located(NamedTuple):
    """A point's sheet and coordinates. Given those before it, each lies within ± its limit."""

    sheet: Int[Array, "*batch"]
    values: Float[Array, "*batch dim"]
    limits: Float[Array, "*batch dim"]
    # Added to the coordinates' log-density, it gives the point's.
    log_jacobian: Scalars


class SheetedChart(Chart):
    """A `Chart` from ``sheets``, ``dim``, ``locate``, ``point`` and ``next_limit``.

    A lone sheet is no choice, so it has no entry.
    """

    @property
    def _parts(self) -> Any:
        return self

    @property
    def entries(self) -> tuple[Entry, ...]:
        sheets, dim = self._parts.sheets, self._parts.dim
        return (sheets,) * (sheets > 1) + ("bounded",) * dim

    def _after(self, first: Scalars, rest: Float[Array, "*batch dim"]) -> Values:
        whole = jnp.concatenate([first[..., None].astype(rest.dtype), rest], -1)
        return whole[..., -len(self.entries) :]

    def spell(self, x: Points) -> Spelling:
        at = self._parts.locate(x)
        limits = self._after(jnp.ones_like(at.sheet), at.limits)
        return Spelling(self._after(at.sheet, at.values), at.log_jacobian, limits)

    def read(self, values: Values) -> Points:
        sheet = values[..., 0].astype(int) * (self._parts.sheets > 1)
        return self._parts.point(sheet, values[..., -self._parts.dim :])

    def limits(self, values: Values) -> Values:
        coordinates = values[..., -self._parts.dim :]
        each = [self._parts.next_limit(coordinates[..., :k]) for k in range(self._parts.dim)]
        return self._after(jnp.ones_like(each[0]), jnp.stack(each, -1))


@dataclass(frozen=True)
class Adopted(SheetedChart):
    """A user's chart that has those five members and no others."""

    chart: Any

    @property
    def _parts(self) -> Any:
        return self.chart

    @property
    def manifold(self) -> Any:
        return self.chart.manifold
