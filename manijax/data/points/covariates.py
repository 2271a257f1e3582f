"""The columns beside a point: what it is given, how much it counts, and its group."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Int

from manijax._core.errors import option
from manijax._core.text import listed
from manijax.data.points.angles import is_mark
from manijax.data.points.row_filter import RowFilter
from manijax.data.schema.layout import Covariate
from manijax.data.tabular import Table, Values
from manijax.data.tabular.cells import MISSING

# A number that did not parse: 25,400, 1/17/2024, <0.5, $3 or 12 km.
_NUMBER_LIKE = r"[-+−(<>=~≈≤≥$€£¥\s]*[.,]?\d"


def _normal(text: str) -> str:
    """One spelling for text that looks the same."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def _labels(table: Table, column: int) -> pd.Categorical:
    """A column as categories. A missing one is empty; among words, NA is a word."""
    absent = {*table.marks(column), *(() if column in table.header.words else MISSING)}

    def label(cell: str) -> str:
        # A program may write 3 as 3.0, and manijax leads -a by an apostrophe.
        tidy = re.sub(r"^(-?\d+)[.,]0{1,2}$|^(-?\d+)\.0{4,}$|^'(?=[-+=@])", r"\1\2", cell)
        return "" if cell in absent or tidy in absent else _normal(tidy)

    codes, cells = pd.factorize(table.text(column))
    return pd.Categorical(list(map(label, cells)))[codes]


def _as_categories(table: Table, column: int) -> str:
    return f"or if they are all names, give {option('categories', table.header.label(column))}"


def check_words(table: Table, column: int) -> None:
    """Numbers that fail to parse never become categories unasked."""
    cells = _labels(table, column)
    # A category for each row, as in M4.5 or Jan 17, says nothing of other rows.
    is_each_new = len(cells.categories) > max(len(cells) / 2, 20)
    pattern = r".*\d" if is_each_new else _NUMBER_LIKE
    is_number = cells.isin([cell for cell in cells.categories if re.match(pattern, cell)])
    if is_number.any():
        cell = cells[is_number][0][:60]
        cause = f"{table.header.title(column)} holds {cell!r}, and is neither words nor numbers"
        table.refuse(is_number, f"{cause}: make them all numbers, {_as_categories(table, column)}")


def _categories(rows: RowFilter, given: Covariate) -> np.ndarray:
    values = _labels(rows.table, given.column)
    rows.drop(values == "", f"row(s) with no {given.name}")
    if given.categories:
        spelled = {_normal(category): category for category in given.categories}
        values = values.rename_categories(spelled)
        is_new = ~values.isin(given.categories) & rows.kept
        new = listed([repr(value) for value in pd.unique(values[is_new])], 5)
        known = listed(given.categories, 12)
        rows.drop(
            is_new, f"row(s) whose {given.name} is new to the model ({new}; it knows {known})"
        )
    return np.asarray(values)


def _refuse_marks(rows: RowFilter, given: Covariate, values: Values) -> None:
    """Ask about a -9999 far outside the others' range. A 99 or a 999 may well be true."""
    table = rows.table
    is_suspect = is_mark(values) & ((values < 0) | (values > 1000))
    rest = given.range or values[rows.kept & ~is_suspect]
    if table.options.marks or not len(rest):
        return
    distance = np.abs(values - values.clip(np.min(rest), np.max(rest)))
    is_far = is_suspect & rows.kept & (distance > np.abs(values) / 2)
    if is_far.any():
        mark = f"{values[is_far][0]:g}"
        choice = option("missing", f"{table.header.label(given.column)}={mark}")
        advice = (
            f"if that marks a missing value, give {choice}, or else {option('missing', 'none')}"
        )
        rows.reject(is_far, f"{given.name} is {mark}, far from the others", advice)


def read_given(rows: RowFilter, given: Covariate) -> np.ndarray:
    """A column's value in every row. Rows that lack one are left out."""
    if given.is_category:
        return _categories(rows, given)
    table = rows.table
    column = given.column
    rows.drop(
        table.missing([column]), f"row(s) with no number for {given.name}", table.marks(column)
    )
    advice = f"mend it, or name it in {option('missing')}; {_as_categories(table, column)}"
    rows.reject_cells(column, table.faulty(column), advice)
    _refuse_marks(rows, given, table.values(column))
    return table.values(column) * given.scale


def described(given: Covariate, values: np.ndarray) -> Covariate:
    """With the categories or the range of its usable values, unless it has a model's."""
    if given.categories or given.range:
        return given
    if given.is_category:
        return replace(given, categories=tuple(sorted(map(str, pd.unique(values)))))
    return replace(given, range=(float(values.min()), float(values.max())))


def read_weights(rows: RowFilter, weights: Covariate, is_needed: bool) -> Values:
    """A row needs no weight to be scored, so there one that lacks it has 0."""
    table = rows.table
    column = weights.column
    values = table.values(column)
    if is_needed:
        table.refuse_cells(column, table.faulty(column) & rows.kept)
        table.refuse((values < 0) & rows.kept, f"the weight, in column {column + 1}, is negative")
        rows.drop(table.missing([column]) | (values == 0), "row(s) with no weight")
        return values
    if (bad := ~(np.isfinite(values) & (values >= 0))).any():
        table.repair(f"{bad.sum():,} row(s) have no usable {weights.name}, and so a weight of 0")
    return np.where(bad, 0, values)


def read_groups(rows: RowFilter, columns: Sequence[int]) -> Int[np.ndarray, " rows"]:
    """A number for each row, which those share that agree in these columns."""
    members = pd.DataFrame({k: _labels(rows.table, k) for k in columns})
    rows.drop(members.eq("").any(axis=1).to_numpy(), "row(s) with no group")
    return members.groupby(list(members), observed=True).ngroup().to_numpy()
