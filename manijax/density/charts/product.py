"""Charts of sets that are made of others, and the default chart of each set.

A product's sequence is its factors' sequences, one after another.
"""

import itertools
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from manijax._core.arrays import expect
from manijax.density.charts.cube import CubeChart
from manijax.density.charts.plain import PlainChart
from manijax.density.charts.sheeted import Adopted
from manijax.density.protocols import Chart, Entry, Spelling, Values
from manijax.geometry import SE3, SO3, Euclidean, Power, Product, Sphere, Torus
from manijax.geometry.protocols import Points


def chart_for(space: Any) -> Chart:
    """The default chart of a set. A chart is its own."""
    match space:
        case SO3() | Sphere():
            return CubeChart(space)
        case Torus() | Euclidean():
            return PlainChart(space)
        case SE3():
            return PoseChart()
        case Product():
            return ProductChart(*space.factors)
        case Power():
            return PowerChart(chart_for(space.base), space.n)
    if hasattr(space, "spell"):
        return space
    if hasattr(space, "locate"):
        return Adopted(space)
    raise ValueError(
        "densities live on SO3, SE3, Sphere, Torus, Euclidean, and any Product or Power of them; "
        f"for {space!r}, pass a density.Chart of it"
    )


def spelt(chart: Chart, x: Points) -> tuple[Values, Array, Values]:
    """`Chart.spell`, with the limits filled in."""
    values, log_jacobian, limits = chart.spell(x)
    return values, log_jacobian, chart.limits(values) if limits is None else limits


def rigid(rotation: Array, position: Array) -> Points:
    top = jnp.concatenate([rotation, position[..., None]], -1)
    last = jnp.broadcast_to(jnp.array([0, 0, 0, 1], top.dtype), top[..., :1, :].shape)
    return jnp.concatenate([top, last], -2)


@dataclass(frozen=True, init=False)
class ProductChart(Chart):
    """A chart of a ``Product``, from a chart for each factor. A set stands for its default one."""

    factors: tuple[Chart, ...]

    def __init__(self, *factors: Any) -> None:
        object.__setattr__(self, "factors", tuple(map(chart_for, factors)))

    @property
    def manifold(self) -> Product:
        return Product(*(factor.manifold for factor in self.factors))

    @property
    def entries(self) -> tuple[Entry, ...]:
        return tuple(entry for factor in self.factors for entry in factor.entries)

    def _each(self, values: Values) -> list[tuple[Chart, Values]]:
        *cuts, _ = itertools.accumulate(len(factor.entries) for factor in self.factors)
        return list(zip(self.factors, jnp.split(values, cuts, -1)))

    def spell(self, x: Points) -> Spelling:
        values, log_jacobians, limits = zip(*map(spelt, self.factors, self.manifold.split(x)))
        log_jacobian = jnp.stack(log_jacobians).sum(0)
        return Spelling(jnp.concatenate(values, -1), log_jacobian, jnp.concatenate(limits, -1))

    def read(self, values: Values) -> Points:
        return self.manifold.join(*(factor.read(part) for factor, part in self._each(values)))

    def limits(self, values: Values) -> Values:
        return jnp.concatenate([factor.limits(part) for factor, part in self._each(values)], -1)


@dataclass(frozen=True)
class PowerChart(Chart):
    """A chart of a ``Power``. One call of ``base`` serves all ``n`` points."""

    base: Chart
    n: int

    @property
    def manifold(self) -> Power:
        return Power(self.base.manifold, self.n)

    @property
    def entries(self) -> tuple[Entry, ...]:
        return self.base.entries * self.n

    def _rows(self, values: Values) -> Array:
        return values.reshape(*values.shape[:-1], self.n, len(self.base.entries))

    def spell(self, x: Points) -> Spelling:
        expect(self.manifold.shape, x=x)
        values, log_jacobian, limits = spelt(self.base, x)
        flat = (*values.shape[:-2], len(self.entries))
        return Spelling(values.reshape(flat), log_jacobian.sum(-1), limits.reshape(flat))

    def read(self, values: Values) -> Points:
        return self.base.read(self._rows(values))

    def limits(self, values: Values) -> Values:
        return self.base.limits(self._rows(values)).reshape(values.shape)


@dataclass(frozen=True)
class PoseChart(Chart):
    """A rigid motion's rotation, then its position."""

    @property
    def manifold(self) -> SE3:
        return SE3()

    @property
    def entries(self) -> tuple[Entry, ...]:
        return (*CubeChart(SO3()).entries, "real", "real", "real")

    def spell(self, x: Points) -> Spelling:
        expect((4, 4), x=x)
        turn = CubeChart(SO3()).spell(x[..., :3, :3])
        return Spelling(jnp.concatenate([turn.values, x[..., :3, 3]], -1), turn.log_jacobian)

    def read(self, values: Values) -> Points:
        return rigid(CubeChart(SO3()).read(values[..., :-3]), values[..., -3:])
