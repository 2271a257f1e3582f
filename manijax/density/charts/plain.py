"""Sets whose points are their own coordinates."""

from dataclasses import dataclass

import jax.numpy as jnp

from manijax.density.protocols import Chart, Entry, Spelling, Values
from manijax.geometry import Euclidean, Torus
from manijax.geometry.protocols import Points


@dataclass(frozen=True)
class PlainChart(Chart):
    """The angles of a ``Torus``, or the real numbers of a ``Euclidean`` space."""

    manifold: Torus | Euclidean

    @property
    def entries(self) -> tuple[Entry, ...]:
        entry: Entry = "angle" if isinstance(self.manifold, Torus) else "real"
        return (entry,) * self.manifold.shape[0]

    def spell(self, x: Points) -> Spelling:
        values = self.manifold.project(x)
        return Spelling(values, jnp.zeros_like(values[..., 0]))

    def read(self, values: Values) -> Points:
        return self.manifold.project(values)
