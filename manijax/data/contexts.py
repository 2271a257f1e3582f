"""The columns beside a point that a density is given: numbers, or named categories."""

import re
from typing import Any

import numpy as np
import pandas as pd

from manijax._core.errors import DataError
from manijax.data.factors import heading
from manijax.data.layout import MISSING
from manijax.data.names import without_unit
from manijax.data.options import flag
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


def is_category(table: Table, column: int) -> bool:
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


def numbers(table: Table, column: int, entry: dict[str, Any]) -> np.ndarray:
    """A column's numbers, in the unit that it had in the model's table."""
    values, name = table.values(column), heading(table, column)
    here, there = without_unit(name)[1], without_unit(entry["name"])[1]
    if not here or not there or here.lower() == there.lower():
        return values
    dimension = dimension_of(here)
    if not dimension or dimension != dimension_of(there):
        raise DataError(table.source, f"has {name}, but the model was given {entry['name']}")
    return values * (per_base(there, dimension) or 1) / (per_base(here, dimension) or 1)
