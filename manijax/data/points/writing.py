"""Points in the columns that they were read from, and a file's own rows with scores beside them."""

import math
from collections.abc import Iterator, Mapping
from os import PathLike

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from manijax.data.points.conversion import wrapped
from manijax.data.points.crystals import file_axes
from manijax.data.points.files import PointTable
from manijax.data.schema.layout import AXIAL, TO_POLE, Factor, Json, PointSchema
from manijax.data.tabular import write_blocks

_BLOCK = 100_000


def _radians(points: np.ndarray, factor: Factor) -> Float[np.ndarray, "rows columns"]:
    if factor.form == "torus":
        return wrapped(points)
    if factor.form == "angles":
        angles = Rotation.from_matrix(points).as_euler(factor.sequence, suppress_warnings=True)
        return angles[:, np.argsort(factor.order)]
    # An axis is written by its lower end.
    x, y, z = np.where(points[:, 2:] > 0, -points, points).T if factor.kind == "axis" else points.T
    up = np.arctan2(z, np.hypot(x, y))
    if factor.form == "place":
        return np.stack([up, np.arctan2(y, x)], 1)
    if "dip" in factor.roles:
        bearing = wrapped(np.arctan2(x, y) - TO_POLE[factor.roles[0]])
        return np.stack([bearing, math.pi / 2 + up], 1)
    return np.stack([np.arctan2(x, y), -up], 1)


def _cells(points: Float[np.ndarray, "rows size"], factor: Factor) -> list[np.ndarray]:
    """The inverse of reading: an array for each of the factor's columns."""
    if factor.family == "rotation":
        points = points.reshape(-1, 3, 3) @ file_axes(factor).T
    if factor.form == "matrix" and len(factor.columns) == 1:
        return [np.array([" ".join(f"{value:.9g}" for value in m.flat) for m in points])]
    if factor.form in ("vector", "matrix"):
        return list(points.reshape(len(points), factor.size).T)
    if factor.form == "quaternion":
        return list(Rotation.from_matrix(points).as_quat(canonical=True).T)
    if factor.form == "rotvec":
        return list((Rotation.from_matrix(points).as_rotvec() * factor.per_radian).T)
    from_zero = np.array(factor.from_zero)
    if factor.form == "angles":
        from_zero[factor.order[1]] = False
    radians = _radians(points, factor) * np.sign(factor.per_radian)
    radians = np.where(from_zero, radians % (2 * math.pi), radians)
    return list((radians * np.abs(factor.per_radian) / (2 if factor.roles == AXIAL else 1)).T)


def write_points(
    path: str | PathLike[str],
    points: ArrayLike,
    layout: Json,
    given: Mapping[str, ArrayLike] | None = None,
) -> None:
    """Write points as CSV, in the columns, units and ranges of the table that ``layout`` is of.

    ``given`` has a value for each name, or one for each point. Columns that had no names get some.
    """
    schema = PointSchema.from_json(layout)
    flat = np.asarray(points, np.float64)
    flat = flat.reshape(len(flat), math.prod(flat.shape[1:]))
    *cuts, total = np.cumsum([factor.size for factor in schema.factors])
    if flat.shape[1] != total:
        raise ValueError(f"the layout's points have {total} numbers, got {np.shape(points)}")
    places = {one.name: one.column for one in schema.given}

    def blocks() -> Iterator[pd.DataFrame]:
        for start in range(0, len(flat) or 1, _BLOCK):
            rows = slice(start, start + _BLOCK)
            columns = [
                (places.get(name, -1), name, np.broadcast_to(values, len(flat))[rows])
                for name, values in (given or {}).items()
            ]
            for factor, part in zip(schema.factors, np.split(flat[rows], cuts, 1)):
                columns += zip(factor.columns, factor.names, _cells(part, factor))
            _, names, arrays = zip(*sorted(columns, key=lambda column: column[0]))
            yield pd.DataFrame(dict(enumerate(arrays))).set_axis(names, axis=1)

    write_blocks(path, blocks(), "%.10g")


def _titles(read: PointTable) -> list[str]:
    header = read.header
    if header.is_named:
        return [header.title(k) if name.text else "" for k, name in enumerate(header.names)]
    own = {k: name for f in read.schema.factors for k, name in zip(f.columns, f.names)}
    return [own.get(k, header.title(k)) for k in range(header.width)]


def write_scores(
    path: str | PathLike[str], read: PointTable, scores: Mapping[str, Float[np.ndarray, " n"]]
) -> None:
    """Write every row of a file as it is written, with ``scores`` for those that were usable."""
    table = read._table
    body = table.body
    assert body is not None
    titles = _titles(read)
    for name in scores:
        if name in titles:
            table.repair(f"its own {name} is kept as previous_{name}")
            titles[titles.index(name)] = f"previous_{name}"
    found = pd.DataFrame(scores, table.rows[read.rows])
    # The file that is written has commas between its cells, and decimal points.
    with_commas = set(range(len(titles))) - table.header.words if table.decimal == "," else set()

    def blocks() -> Iterator[pd.DataFrame]:
        for cells in body.blocks_as_written(_BLOCK):
            cells = cells.iloc[:, : len(titles)]
            cells = cells[(cells.index >= table.rows[0]) & (cells.index <= table.rows[-1])]
            for k in with_commas:
                cells[k] = cells[k].str.translate(str.maketrans(",.", ".,"))
            yield pd.concat([cells.set_axis(titles, axis=1), found.reindex(cells.index)], axis=1)

    write_blocks(path, blocks(), "%.7g")
