"""A table's density as a figure, with rows drawn over it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import ArrayLike

from manijax import data
from manijax.data.points import AXIAL
from manijax.density import Density
from manijax.tables.encoding import describe
from manijax.tables.files import layout_of
from manijax.tables.model import TableModel


class Drawing(NamedTuple):
    """A matplotlib figure, the values that its density is given, and how many rows it shows."""

    figure: Any
    given: dict[str, Any]
    rows: int


@dataclass(frozen=True)
class _BothEnds:
    """Draws a density whose last number is twice an angle as one of the angle itself."""

    doubled: Density

    def __getattr__(self, name: str) -> Any:
        return getattr(self.doubled, name)

    def sample(self, key: Any, shape: tuple[int]) -> np.ndarray:
        return _both_ends(self.doubled.sample(key, (shape[0] // 2,)))


def _both_ends(doubled: ArrayLike) -> np.ndarray:
    x = np.tile(np.asarray(doubled), (2, 1))
    x[:, -1] = (x[:, -1] / 2 + np.repeat([0, math.pi], len(x) // 2)) % (2 * math.pi)
    return x


def plot_model(
    model: TableModel,
    path: str | PathLike[str] | None = None,
    given: Mapping[str, Any] | None = None,
    **options: Any,
) -> Drawing:
    """Draw a density, with the rows of a file over it, or else those of its kernel estimate.

    What ``given`` leaves out takes its most usual value, and only rows like that are drawn.
    ``options`` are those of `data.read_points`.
    """
    # Matplotlib takes a second to import.
    from manijax import plot

    layout = layout_of(model)
    if path is None:
        points, named = model.examples
        weights = np.ones(len(points))
        values = model.encoder.values(named, len(points))
        given = model.usual_given(given)
    else:
        read = data.read_points(path, layout=layout, **options)
        points = read.points
        has_weights = read.weights is not None and read.weights.any()
        weights = np.asarray(read.weights) if has_weights else np.ones(len(points))
        values = model.encoder.values(read.given, len(points))
        given = model.encoder.usual(values, given or {})
    near = model.encoder.alike(values, given)
    points = points[near]
    weights = weights[near]
    density: Any = model.density(given)
    if tuple(layout["factors"][-1].get("roles", ())) == AXIAL:
        density = _BothEnds(density)
        points = _both_ends(points)
        weights = np.tile(weights, 2)
    title = describe(given) or None
    figure = plot.table_density(
        density, points, layout["factors"], model.symmetry, title, weights=weights
    )
    return Drawing(figure, given, int(near.sum()))
