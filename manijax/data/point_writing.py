"""Points in the columns that they were read from, and a file's own rows with scores beside them."""

import math
from collections.abc import Iterator, Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from manijax.data.factors import AXIAL, ROTATIONS, TO_POLE, Entry, axes, heading
from manijax.data.point_files import PointTable
from manijax.data.writing import write_blocks

_BLOCK = 100_000


def _size(entry: Entry) -> int:
    is_torus = entry["form"] == "torus"
    return len(entry["columns"]) if is_torus else 9 if entry["form"] in ROTATIONS else 3


def _cells(points: Float[np.ndarray, "rows *point"], entry: Entry) -> list[np.ndarray]:
    """The inverse of `point_reading.read`: an array for each of the entry's columns."""
    form = entry["form"]
    if form in ROTATIONS:
        points = points.reshape(-1, 3, 3) @ axes(entry).T
    if form == "vector":
        return list(points.T)
    if form == "quaternion":
        return list(Rotation.from_matrix(points).as_quat(canonical=True).T)
    if form == "matrix" and len(entry["columns"]) == 1:
        return [np.array([" ".join(f"{value:.9g}" for value in m.flat) for m in points])]
    if form == "matrix":
        return list(points.reshape(-1, 9).T)
    if form == "rotvec":
        return list((Rotation.from_matrix(points).as_rotvec() * entry["per_radian"]).T)
    wraps, roles = np.array(entry["from_zero"]), tuple(entry.get("roles", ()))
    if form == "angles":
        radians = Rotation.from_matrix(points).as_euler(entry["sequence"], suppress_warnings=True)
        radians = radians[:, np.argsort(entry["order"])]
        wraps[entry["order"][1]] = False
    elif form == "torus":
        radians = (points + math.pi) % (2 * math.pi) - math.pi
    else:
        # An axis is written by its lower end.
        is_down = entry["kind"] == "axis"
        x, y, z = np.where(points[:, 2:] > 0, -points, points).T if is_down else points.T
        up = np.arctan2(z, np.hypot(x, y))
        radians = np.stack(
            [up, np.arctan2(y, x)] if form == "place" else [np.arctan2(x, y), -up], 1
        )
        if "dip" in roles:
            strike = (radians[:, 0] - TO_POLE[roles[0]] + math.pi) % (2 * math.pi) - math.pi
            radians = np.stack([strike, math.pi / 2 + up], 1)
    radians = radians * np.sign(entry["per_radian"])
    radians = np.where(wraps, radians % (2 * math.pi), radians) / (2 if roles == AXIAL else 1)
    return list((radians * np.abs(entry["per_radian"])).T)


def write_points(
    path: str | PathLike[str],
    points: ArrayLike,
    layout: Mapping[str, Any],
    given: Mapping[str, ArrayLike] | None = None,
) -> None:
    """Write points as CSV, in the columns, units and ranges of the table that ``layout`` is of.

    ``given`` has a value for each name, or one for each point. Columns that had no names get some.
    """
    flat = np.asarray(points, np.float64)
    flat = flat.reshape(len(flat), math.prod(flat.shape[1:]))
    *cuts, total = np.cumsum([_size(entry) for entry in layout["factors"]])
    if flat.shape[1] != total:
        raise ValueError(f"the layout's points have {total} numbers, got {np.shape(points)}")
    numbers = {entry["name"]: entry["numbers"][0] for entry in layout["given"]}

    def blocks() -> Iterator[pd.DataFrame]:
        for start in range(0, len(flat) or 1, _BLOCK):
            rows = slice(start, start + _BLOCK)
            columns = [
                (numbers.get(name, 0), name, np.broadcast_to(values, len(flat))[rows])
                for name, values in (given or {}).items()
            ]
            for entry, part in zip(layout["factors"], np.split(flat[rows], cuts, 1)):
                columns += zip(entry["numbers"], entry["columns"], _cells(part, entry))
            columns.sort(key=lambda column: column[0])
            frame = pd.DataFrame(dict(enumerate(values for *_, values in columns)))
            yield frame.set_axis([name for _, name, _ in columns], axis=1)

    write_blocks(path, blocks(), "%.10g")


def write_scores(
    path: str | PathLike[str], read: PointTable, scores: Mapping[str, Float[np.ndarray, " n"]]
) -> None:
    """Write every row of a file as it is written, with ``scores`` for those that were usable."""
    table, body = read._whole, read._whole.body
    assert body is not None
    names = [heading(table, k) for k in range(table.width)]
    names = [new if old.text else "" for new, old in zip(names, table.names)] + names[
        len(table.names) :
    ]
    for entry in read._entries if not table.names else ():
        for number, name in zip(entry["numbers"], entry["columns"]):
            names[number - 1] = name
    for name in scores:
        if name in names:
            table.warn(f"its own {name} is kept as previous_{name}")
            names[names.index(name)] = f"previous_{name}"
    found = pd.DataFrame(scores, table.lines[read.rows])
    has_commas = body.layout.decimal == ","
    first, last = table.lines[[0, -1]]

    def blocks() -> Iterator[pd.DataFrame]:
        for cells, lines in body.written():
            cells = cells.iloc[:, : table.width].set_axis(lines)
            cells = cells[(lines >= first) & (lines <= last)]
            for k in filter(table.is_numeric, range(table.width) if has_commas else ()):
                cells[k] = cells[k].str.replace(",", ".")
            yield pd.concat([cells.set_axis(names, axis=1), found.reindex(cells.index)], axis=1)

    write_blocks(path, blocks(), "%.7g")
