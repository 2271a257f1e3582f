"""The columns beside a point that a density is given: numbers, or named categories."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from manijax._core.errors import DataError
from manijax.data import marks, matching
from manijax.data.factors import Entry, Layout, heading
from manijax.data.layout import MISSING
from manijax.data.names import without_unit
from manijax.data.options import flag
from manijax.data.sieve import Sieve
from manijax.data.table import Table
from manijax.data.units import dimension_of, per_base

# With more distinct numbers than this, a word among them is a typo and no category.
_FEW = 25


def labels(table: Table, column: int) -> np.ndarray:
    """A column as categories. A missing one is empty; among words, NA is a word."""
    codes, distinct = pd.factorize(table.text(column))
    absent = MISSING if not table.faulty(column).any() else ()
    # A program may write 3 as 3.0, and manijax leads -a by an apostrophe.
    tidy = (re.sub(r"^(-?\d+)[.,]0+$|^'(?=[-+=@])", r"\1", cell) for cell in distinct)
    return np.array(["" if cell in absent else cell for cell in tidy], object)[codes]


def _holds_words(table: Table, column: int) -> bool:
    """Whether a column holds words. One that mostly holds numbers must not hide a typo."""
    words = table.faulty(column)
    values = table.values(column)
    numbers = values[np.isfinite(values)]
    if words.any() and re.match(r"\d{4}-\d\d-\d\d", table.take(words).text(column)[0]):
        cause = f"{heading(table, column)} holds dates: make them numbers, such as years"
        table.refuse(words, f"{cause}, or give {flag('categories', table.label(column))}")
    if words.any() and len(numbers) > words.sum():
        name, word = heading(table, column), table.take(words).text(column)[0][:60]
        if len(np.unique(numbers)) > _FEW:
            cause = f"{name} holds {word!r} among numbers: mend it, or empty the cell"
            table.refuse(words, f"{cause}, or give {flag('categories', table.label(column))}")
        table.doubt(f"{name} holds {word!r} among numbers, so all were read as categories")
    return bool(words.any())


def _numbers(table: Table, column: int, entry: dict[str, Any]) -> np.ndarray:
    """A column's numbers, in the unit that it had in the model's table."""
    values, name = table.values(column), heading(table, column)
    here, there = without_unit(name)[1], without_unit(entry["name"])[1]
    if not here or not there or here.lower() == there.lower():
        return values
    dimension = dimension_of(here)
    if not dimension or dimension != dimension_of(there):
        raise DataError(table.source, f"has {name}, but the model was given {entry['name']}")
    return values * (per_base(there, dimension) or 1) / (per_base(here, dimension) or 1)


def describe(table: Table, column: int, is_named: bool) -> Entry:
    is_category = is_named or _holds_words(table, column)
    return {"name": heading(table, column), "numbers": [column + 1], "is_category": is_category}


def as_before(table: Table, layout: Layout) -> list[int]:
    columns, positions = [], matching.by_position(table, layout)
    for entry in layout["given"]:
        name, number = entry["name"], entry["numbers"][0]
        column = matching.locate(table, name)
        if column is None and (column := positions.get(number)) is None:
            raise DataError(table.source, f"has no column {name!r}, which the model is given")
        columns.append(column)
    return columns


def read(sieve: Sieve, columns: Sequence[int], entries: Sequence[Entry]) -> list[np.ndarray]:
    table, given = sieve.table, []
    for k, entry in zip(columns, entries):
        name, known = entry["name"], entry.get("categories")
        if entry["is_category"]:
            values = labels(table, k)
            sieve.drop(values == "", f"row(s) with no {name}")
            if known is not None and (unseen := ~pd.Index(values).isin(known) & sieve.kept).any():
                some = ", ".join(map(repr, pd.unique(values[unseen])[:5]))
                knows = ", ".join(known[:12]) + ", ..." * (len(known) > 12)
                sieve.drop(
                    unseen, f"row(s) whose {name} is new to the model ({some}; it knows {knows})"
                )
        else:
            values = _numbers(table, k, entry)
            sieve.drop(~np.isfinite(values), f"row(s) with no number for {name}")
            is_mark = marks.among_numbers(values, entry.get("range"))
            seen = " or ".join(f"{value:g}" for value in np.unique(values[is_mark])[:5])
            sieve.drop(is_mark, f"row(s) whose {name} is {seen}, taken to mark a missing value")
        given.append(values)
    return given


def settle(table: Table, role: str, column: int, values: np.ndarray, entry: Entry) -> np.ndarray:
    """A given column's usable values, whose categories are noted in its entry."""
    if not entry["is_category"]:
        entry.setdefault("range", [float(values.min()), float(values.max())])
        table.explain(role, [column], f"numbers from {values.min():.6g} to {values.max():.6g}")
        return values
    seen = entry.setdefault("categories", sorted(pd.unique(values)))
    some = ", ".join(seen[:8]) + ", ..." * (len(seen) > 8)
    table.explain(role, [column], f"{len(seen):,} categories: {some}")
    return values.astype(str)
