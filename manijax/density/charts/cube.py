"""A chart with no point of zero density: the faces of a cube, with equal angles.

The sheet is a unit vector's largest entry. The coordinates are ``(4/π) arctan(u)``, where u holds
the other entries divided by that one, and fill ``[-1, 1]`` whatever the earlier ones are.
"""

from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from manijax.density.charts.sheeted import Located, SheetedChart
from manijax.density.charts.units import Round, check_round, from_unit, to_unit, unit_size
from manijax.density.protocols import Values
from manijax.geometry import SO3
from manijax.geometry.protocols import Points, Scalars


@dataclass(frozen=True)
class CubeChart(SheetedChart):
    """Four cubes as a chart of ``SO3()``, or a cube's faces as a chart of a ``Sphere``."""

    manifold: Round

    def __post_init__(self) -> None:
        check_round("CubeChart", self.manifold)

    @property
    def sheets(self) -> int:
        return 4 if self.manifold == SO3() else 2 * unit_size(self.manifold)

    @property
    def dim(self) -> int:
        return unit_size(self.manifold) - 1

    def locate(self, x: Points) -> Located:
        unit = to_unit(self.manifold, x)
        axis = jnp.argmax(jnp.abs(unit), -1, keepdims=True)
        largest = jnp.take_along_axis(unit, axis, -1)
        u = jnp.where(jnp.arange(self.dim) < axis, unit[..., :-1], unit[..., 1:]) / largest
        stretch = jnp.log1p(u * u).sum(-1) + self.dim * jnp.log(jnp.pi / 4)
        log_jacobian = (self.dim + 1) / 2 * jnp.log1p(jnp.sum(u * u, -1)) - stretch
        sheet = axis if self.manifold == SO3() else axis + (self.dim + 1) * (largest < 0)
        return Located(sheet[..., 0], jnp.arctan(u) * (4 / jnp.pi), jnp.ones_like(u), log_jacobian)

    def point(self, sheet: Int[Array, "*batch"], values: Float[Array, "*batch dim"]) -> Points:
        opposite, axis = jnp.divmod(sheet[..., None], self.dim + 1)
        u, index = jnp.tan(values * (jnp.pi / 4)), jnp.arange(self.dim + 1)
        before, after = jnp.concatenate([u, u[..., :1]], -1), jnp.concatenate([u[..., :1], u], -1)
        vector = jnp.where(index == axis, 1, jnp.where(index < axis, before, after))
        return from_unit(self.manifold, jnp.where(opposite > 0, -vector, vector))

    def next_limit(self, earlier: Float[Array, "*batch k"]) -> Scalars:
        return jnp.ones(earlier.shape[:-1], earlier.dtype)

    def limits(self, values: Values) -> Values:
        return jnp.ones_like(values)
