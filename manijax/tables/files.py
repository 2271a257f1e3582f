"""A fitted density and files: a table's rows scored, and samples in that table's own columns."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from manijax import data
from manijax._core.arrays import at_least
from manijax._core.errors import option
from manijax.data.points import write_scores
from manijax.geometry import SO3
from manijax.tables.model import TableModel

MOST_SAMPLES = 10_000_000


def layout_of(model: TableModel) -> Mapping[str, Any]:
    if not model.layout:
        raise ValueError(
            "the model was fitted to arrays, so it does not know a table's columns: "
            "give tables.fit the layout from data.read_points"
        )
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
        scores["mud"] = np.exp(scores["log_prob"] + model.space.log_volume)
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

    What ``given`` leaves out is drawn as it was in training.
    """
    at_least(1, count=count)
    if count > MOST_SAMPLES:
        raise ValueError(f"{option('count')} is over the limit of {MOST_SAMPLES:,}")
    layout = layout_of(model)
    values = model.draw_given(count, given, seed)
    data.write_points(out, model.sample(count, values or None, seed=seed), layout, values)
