"""A fitted density and files: a table's rows scored, and samples in that table's own columns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Bool, Float

from manijax import data
from manijax._core.arrays import at_least
from manijax.data.points import AXIAL, write_scores
from manijax.density import Density
from manijax.geometry import SO3
from manijax.tables.model import TableModel

MOST_SAMPLES = 10_000_000


def layout_of(model: TableModel) -> Mapping[str, Any]:
    if not model.layout:
        cause = "the model was fitted to arrays, so it does not know a table's columns"
        raise ValueError(f"{cause}: give tables.fit the layout from data.read_points")
    return model.layout


def score_file(
    model: TableModel,
    path: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    **options: Any,
) -> dict[str, Float[np.ndarray, " rows"]]:
    """Score each row of a table or a map, which is read as the model's own table was.

    Returns ``log_prob``, ``credibility`` and, for rotations, ``mud``: the density in multiples of
    the uniform one. Each is NaN where a row is not usable, and the causes are logged. ``out`` gets
    every row of the file, with these columns added. ``options`` are those of `data.read_points`.
    If the table has the model's column of weights, that is returned too, as ``weight``.
    """
    if out is not None and Path(out).resolve() == Path(path).resolve():
        raise ValueError("the scores would replace their own input")
    read = data.read_points(path, layout=layout_of(model), **options)
    given = read.given or None
    scores = {"log_prob": model.log_prob(read.points, given)}
    scores["credibility"] = model.credibility(read.points, given, log_prob=scores["log_prob"])
    if model.space == SO3():
        scores["mud"] = np.exp(scores["log_prob"]) * math.pi**2
    if out is not None:
        write_scores(out, read, scores)
    if read.weights is not None:
        scores["weight"] = read.weights
    every = {name: np.full(len(read.rows), np.nan) for name in scores}
    for name, values in scores.items():
        every[name][read.rows] = values
    return every


def sample_file(
    model: TableModel,
    out: str | PathLike[str],
    count: int,
    given: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> None:
    """Write samples in the columns, units and ranges of the model's table, with what was given.

    What ``given`` leaves out is drawn from the training rows.
    """
    at_least(1, count=count)
    if count > MOST_SAMPLES:
        raise ValueError(f"count is over the limit of {MOST_SAMPLES:,}")
    layout = layout_of(model)
    values = model.draw_given(count, given, seed)
    data.write_points(out, model.sample(count, values or None, seed=seed), layout, values)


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


def as_drawn(
    density: Density, points: np.ndarray, weights: np.ndarray, layout: Mapping[str, Any]
) -> tuple[Any, np.ndarray, np.ndarray]:
    """For a picture, in which an angle without a sign points both ways."""
    if tuple(layout["factors"][-1].get("roles", ())) != AXIAL:
        return density, points, weights
    return _BothEnds(density), _both_ends(points), np.tile(weights, 2)


def rows_near(
    given: Mapping[str, np.ndarray], chosen: Mapping[str, Any], count: int
) -> tuple[dict[str, Any], Bool[np.ndarray, " rows"]]:
    """A value for each name, and the rows that the density at these values should describe.

    They have the same categories, and are the fifth whose numbers are nearest. A name that is not
    ``chosen`` takes its commonest category or its median.
    """
    values, near = dict(chosen), np.ones(count, bool)
    columns = {name: np.asarray(column) for name, column in given.items()}
    words = [name for name, column in columns.items() if column.dtype.kind in "OUT"]
    for name in sorted(words, key=lambda name: name not in chosen):
        seen, counts = np.unique(columns[name][near if near.any() else ~near], return_counts=True)
        near &= columns[name] == values.setdefault(name, str(seen[counts.argmax()]))
    distance = np.zeros(count)
    for name, column in columns.items():
        if name not in words:
            usual = np.quantile(column[near if near.any() else ~near], 0.5, method="nearest")
            distance += (
                (column - values.setdefault(name, float(usual))) / (column.std() or 1)
            ) ** 2
    if near.any():
        near &= distance <= np.quantile(distance[near], 0.2)
    return {name: values[name] for name in columns}, near
