"""Sets whose points are their own coordinates."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp

from manijax.geometry.charts.protocol import Chart, Entry, Spelling, Values
from manijax.geometry.protocols import Points


@dataclass(frozen=True)
class PlainChart(Chart):
    """The angles of a ``Torus``, or the real numbers of a ``Euclidean`` space."""

    manifold: Any

    @property
    def entries(self) -> tuple[Entry, ...]:
        lengths = self.manifold.coordinates().lengths
        return tuple("real" if is_length else "angle" for is_length in lengths)

    def spell(self, x: Points) -> Spelling:
        values = self.manifold.project(x)
        return Spelling(values, jnp.zeros_like(values[..., 0]))

    def read(self, values: Values) -> Points:
        return self.manifold.project(values)
