"""A chart with no point of zero density: the faces of a cube, with equal angles.

The sheet is a unit vector's largest entry. The coordinates are ``(4/π) arctan(u)``, where u holds
the other entries divided by that one, and fill ``[-1, 1]`` whatever the earlier ones are.
"""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp

from manijax.geometry.charts.protocol import Chart, Entry, Spelling, Values
from manijax.geometry.coordinates.round import UnitVectors, unit_vectors_of
from manijax.geometry.protocols import Points


@dataclass(frozen=True)
class CubeChart(Chart):
    """Four cubes as a chart of ``SO3()``, or a cube's faces as a chart of a ``Sphere``."""

    manifold: Any

    def __post_init__(self) -> None:
        unit_vectors_of(self.manifold, "CubeChart")

    @property
    def _units(self) -> UnitVectors:
        return self.manifold.coordinates()

    @property
    def entries(self) -> tuple[Entry, ...]:
        dim = self._units.dim
        sheets = 2 * (dim + 1) if self._units.signed else dim + 1
        coordinates: list[Entry] = ["bounded"] * dim
        return (sheets, *coordinates)

    def spell(self, x: Points) -> Spelling:
        dim = self._units.dim
        unit = self._units.to_unit(x)
        axis = jnp.argmax(jnp.abs(unit), -1, keepdims=True)
        largest = jnp.take_along_axis(unit, axis, -1)
        u = jnp.where(jnp.arange(dim) < axis, unit[..., :-1], unit[..., 1:]) / largest
        stretch = jnp.log1p(u * u).sum(-1) + dim * jnp.log(jnp.pi / 4)
        log_jacobian = (dim + 1) / 2 * jnp.log1p(jnp.sum(u * u, -1)) - stretch
        sheet = axis + (dim + 1) * (largest < 0) if self._units.signed else axis
        values = jnp.concatenate([sheet.astype(u.dtype), jnp.arctan(u) * (4 / jnp.pi)], -1)
        return Spelling(values, log_jacobian)

    def read(self, values: Values) -> Points:
        size = self._units.dim + 1
        opposite, axis = jnp.divmod(values[..., :1].astype(int), size)
        u = jnp.tan(values[..., 1:] * (jnp.pi / 4))
        before = jnp.concatenate([u, u[..., :1]], -1)
        after = jnp.concatenate([u[..., :1], u], -1)
        index = jnp.arange(size)
        vector = jnp.where(index == axis, 1, jnp.where(index < axis, before, after))
        return self._units.from_unit(jnp.where(opposite > 0, -vector, vector))
