"""Points in the columns that they were read from, and a file's own rows with scores beside them."""

import math
from collections.abc import Iterator, Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.typing import ArrayLike

from manijax.data import factors
from manijax.data.point_files import PointTable
from manijax.data.writing import write_blocks

_BLOCK = 100_000


def _size(entry: factors.Entry) -> int:
    is_torus = entry["form"] == "torus"
    return len(entry["columns"]) if is_torus else 9 if entry["form"] in factors.ROTATIONS else 3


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
                columns += zip(entry["numbers"], entry["columns"], factors.cells(part, entry))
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
    names = [factors.heading(table, k) for k in range(table.width)]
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
