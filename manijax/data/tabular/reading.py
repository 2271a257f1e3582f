"""From text to a table: the separator, the header, and then the rows."""

import csv
import itertools
import re
from collections.abc import Mapping, Sequence
from os import PathLike

import numpy as np
import pandas as pd

from manijax._core.errors import DataError
from manijax._core.text import printable
from manijax.data.schema import Header, Name, Options
from manijax.data.schema.comments import Comments
from manijax.data.schema.formats import FORMATS
from manijax.data.tabular.body import Body, records
from manijax.data.tabular.cells import COMMENT, is_blank, is_missing, is_number
from manijax.data.tabular.dialect import find_dialect
from manijax.data.tabular.foreign import refuse_foreign
from manijax.data.tabular.heading import find_heading, may_be_header
from manijax.data.tabular.table import Table
from manijax.data.tabular.text import UNDECODED, Text

MAX_COLUMNS = 20_000
MAX_CELLS = 1_000_000_000
_MOST_ABOVE = 2000


def _holds_text(column: np.ndarray, options: Options) -> bool:
    """Whether most of a column's cells are something else than one number."""
    if column.dtype != object:
        return False
    sample = [cell.strip() for cell in column[:: len(column) // 100 + 1]]
    marks = {mark.rpartition("=")[2] for mark in options.marks}
    filled = [cell for cell in sample if not is_missing(cell) and cell not in marks]
    if not filled:
        return not marks
    return 2 * sum(map(is_number, filled)) < len(filled)


def _is_constant(column: np.ndarray) -> bool:
    filled = column[column == column]
    return bool((filled == filled[:1]).all())


def _header(
    body: Body,
    options: Options,
    cells: list[np.ndarray],
    heading: Sequence[Name],
    others: Mapping[int, str],
) -> Header:
    """``others`` are the lines above the rows that are no part of the heading."""
    names = [*heading, *[Name("")] * len(cells)][: len(cells)]
    # A separator at the end of each line makes no column.
    while len(cells) > 1 and not names[-1].text and pd.isna(cells[-1]).all():
        cells.pop()
        names.pop()
    comments = Comments(tuple(line.rstrip("\n") for line in others.values()))
    # Comments that say where w is have been heeded.
    is_heeded = bool(comments.quaternion_orders())
    unheeded = [k for k, line in others.items() if not (is_heeded and COMMENT.match(line))]
    strays = (k for k in unheeded[::-1] if not heading and may_be_header(others[k], body.dialect))
    return Header(
        body.text.source,
        options,
        tuple(names),
        comments,
        words=frozenset(k for k, one in enumerate(cells) if _holds_text(one, options)),
        constant=frozenset(k for k, one in enumerate(cells) if _is_constant(one)),
        stray=next(((k, printable(others[k].strip()[:80])) for k in strays), None),
    )


def _ends_in_totals(table: Table) -> bool:
    """Whether the last row says so, or has a label of its own and the others' sums or means."""
    label = table.cells[0][-1]
    if len(table) < 2 or not isinstance(label, str) or is_number(label):
        return False
    if re.fullmatch(r"(?i)\s*(grand )?(totals?|sum|average|mean):?\s*", label):
        return True
    matches = []
    for k in set(range(1, table.header.width)) - table.header.words - table.header.constant:
        values = table.values(k)
        above = values[:-1][np.abs(values[:-1]) < 1e30]
        if np.isfinite(values[-1]) and len(above) > 3:
            error = min(abs(values[-1] - above.sum()), abs(values[-1] - above.mean()))
            matches.append(error < 0.002 * above.std())
    return sum(matches) >= max(len(matches) / 2, 2) and label not in table.cells[0][:-1]


def _refuse_shifted(table: Table) -> None:
    """A separator within a text moves a row's later cells along, into a last one left out."""
    header = table.header
    after_text = [k + 1 for k in sorted(header.words) if k + 1 not in header.words]
    for k in (k for k in after_text if k < header.width - 1 and not table.is_numeric(k)):
        has_number = np.isfinite(table.values(header.width - 1))
        is_shifted = table.faulty(k) & table.map_text(k, lambda cell: cell[:1].isalpha())
        if has_number.mean() <= 0.5 and is_shifted[has_number].all():
            cause = f"column {k} seems to hold the separator, which moves the later cells along"
            table.refuse(has_number, f"{cause}: quote that cell")


def _without_other_rows(table: Table) -> Table:
    """Without a first row of pandas' column numbers, or a last row of totals."""
    if _ends_in_totals(table):
        table.repair(f"skipped the totals in line {table.lines[-1]}")
        table = table.take(slice(-1))
    is_numbered = len(table.cells) > 3 and all(one[0] == k for k, one in enumerate(table.cells))
    if len(table) > 1 and is_numbered and not table.header.is_named:
        table.repair(f"skipped the columns' numbers in line {table.lines[0]}")
        table = table.take(slice(1, None))
    return table


def _read(text: Text, options: Options, skip: int) -> Table:
    source = text.source
    top = text.head()
    refuse_foreign(source, top, options)
    count = text.count_lines()
    has_second_lines = bool(options.format and FORMATS[options.format].has_second_lines)
    head = {k: line for k, line in records(top, skip, has_second_lines) if not is_blank(line)}
    plain = {k: line for k, line in head.items() if not COMMENT.match(line)}
    dialect = find_dialect([*plain.values()], options) or find_dialect([*head.values()], options)
    if dialect is None:
        cause = "holds no rows of numbers" if plain else "holds no data"
        raise DataError(source, cause, min(plain, default=None))
    if dialect.width > MAX_COLUMNS:
        raise DataError(source, f"is over the limit of {MAX_COLUMNS:,} columns")
    if count * dialect.width > MAX_CELLS:
        raise DataError(source, f"is over the limit of {MAX_CELLS:,} cells: split it")

    def is_above(number: int) -> bool:
        return dialect.is_comment(head[number]) or not dialect.is_whole(head[number])

    def is_row(row: list[str]) -> bool:
        return dialect.resembles_row(row) or bool(names and dialect.fits(row))

    # A line of settings may hold numbers too, so the names are sought above the first whole row.
    above = {k: head[k] for k in itertools.takewhile(is_above, [*head][:_MOST_ABOVE])}
    names, heading = find_heading(source, above, dialect)
    below = (k for k in head if k > max(heading, default=0) and not dialect.is_comment(head[k]))
    start = next((k for k in below if is_row(dialect.cut(head[k]))), None)
    if start is None:
        raise DataError(source, "holds no data")
    # Damage matters in a name that is understood, and in a µs or µm anywhere.
    understood = ascii([name.text + name.unit for name in names if name.understood])
    for k in (k for k in above if k < start and UNDECODED.search(head[k])):
        if (k in heading and r"\udc" in understood) or re.search("\udcb5[sm]", head[k]):
            raise text.encoding_error(k)

    body = Body(text, dialect, [head[k] for k in heading])
    with text.open() as file:
        body.collect(records(file, start - 1, has_second_lines))
    cells = body.columns()
    others = {k: line for k, line in head.items() if k < start and k not in heading}
    header = _header(body, options, cells, names, others)
    rows = np.arange(len(body.lines), dtype=np.int32)
    table = _without_other_rows(Table(header, cells, np.asarray(body.lines), rows, body))
    _refuse_shifted(table)
    if titles := len(others.keys() & plain.keys()):
        table.repair(f"skipped {titles} line(s) of text above line {start}")
    for kind, skipped in body.skipped.items():
        table.repair(f"skipped {skipped} {kind}")
    unfilled = [name.text for name in names[dialect.width :] if name.text]
    if unfilled and plain.keys() & heading:
        cause = f"all {len(table):,} rows are short, with {dialect.width} cells"
        table.doubt(f"{cause}: they were taken to lack the last columns, from {unfilled[0]} on")
    return table


def read_table(path: str | PathLike[str] | Text, options: Options, *, skip: int = 0) -> Table:
    """Read the table below the first ``skip`` lines, which the caller has understood."""
    text = path if isinstance(path, Text) else Text.of(path, options.encoding)
    try:
        return _read(text, options, skip)
    except (csv.Error, pd.errors.ParserError) as error:
        raise DataError(text.source, f"is not a table: {error}") from None
