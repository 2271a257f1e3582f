"""From text to a table: the separator, the header, and then the rows."""

import csv
import re
from collections.abc import Mapping, Sequence
from os import PathLike

import numpy as np
import pandas as pd

from manijax._core.errors import DataError, option
from manijax._core.text import printable
from manijax.data.schema import Header, Name, Options
from manijax.data.schema.comments import Comments
from manijax.data.schema.formats import FORMATS
from manijax.data.tabular.body import Body
from manijax.data.tabular.cells import (
    COMMENT,
    MISSING,
    is_blank,
    is_missing,
    is_number,
    whole_record,
)
from manijax.data.tabular.dialect import Dialect, find_dialect
from manijax.data.tabular.foreign import refuse_foreign
from manijax.data.tabular.heading import Heading, find_heading
from manijax.data.tabular.table import Table
from manijax.data.tabular.text import UNDECODED, Text

MAX_COLUMNS = 20_000
MAX_CELLS = 1_000_000_000
_MOST_ABOVE = 2000
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum|average|mean):?\s*", re.IGNORECASE)

# The records at the start of a file, by their line.
Head = Mapping[int, str]


def _records(lines: Sequence[str], skip: int, has_second_lines: bool) -> Head:
    records = {}
    number = skip + 1
    rest = iter(lines[skip:])
    for line in rest:
        record = records[number] = whole_record(line, rest).rstrip("\n")
        number += record.count("\n") + 1
        if has_second_lines and not COMMENT.match(line):
            next(rest, None)
            number += 1
    return records


def _dialect(source: str, head: Head, options: Options) -> Dialect:
    filled = {k: line for k, line in head.items() if not is_blank(line)}
    plain = {k: line for k, line in filled.items() if not COMMENT.match(line)}
    hashed = [line for line in filled.values() if re.match(r'"?#\d+"?[,;|\s]', line)]
    top = list(filled.values())[:200]
    dialect = find_dialect(list(plain.values()), top, options) or find_dialect(hashed, top, options)
    if dialect is None:
        cause = "holds no rows of numbers" if plain else "holds no data"
        raise DataError(source, cause, min(plain, default=None))
    if dialect.width > MAX_COLUMNS:
        raise DataError(source, f"is over the limit of {MAX_COLUMNS:,} columns")
    return dialect


def _divide(source: str, head: Head, dialect: Dialect) -> tuple[Heading, int]:
    """The heading, and the line of the first row."""
    # A line of settings may hold numbers too, so the names are sought above the first whole row.
    above = {}
    for number, line in list(head.items())[:_MOST_ABOVE]:
        is_comment = COMMENT.match(line)
        if dialect.is_hashed_row(line) if is_comment else dialect.is_whole(dialect.cut(line)):
            break
        above[number] = line
    heading = find_heading(above, dialect)

    def is_row(line: str) -> bool:
        if COMMENT.match(line):
            return dialect.is_hashed_row(line)
        row = dialect.cut(line)
        if heading.names and not is_blank(line) and (dialect.separator != " " or len(row) == 1):
            return dialect.fits(row) or dialect.resembles_row(row)
        is_begun = heading.names and dialect.fits(row) and any(map(dialect.is_datum, row))
        return bool(is_begun) or dialect.resembles_row(row)

    after = max(heading.lines, default=0)
    start = next((k for k, line in head.items() if k > after and is_row(line)), None)
    if start is None:
        raise DataError(source, "holds no rows of numbers", min(head))
    return heading, start


def _check_heading(text: Text, head: Head, heading: Heading, start: int, options: Options) -> None:
    if heading.rival and not options.columns:
        cause = f"this line and line {heading.rival} name the columns differently"
        advice = f"remove one, or give each role's column by number with {option('columns')}"
        raise DataError(text.source, f"{cause}: {advice}", heading.lines[-1])
    # Damage matters in a name that is understood, and in a µs or µm anywhere.
    understood = ascii([name.text + name.unit for name in heading.names if name.understood])
    for number in (k for k in head if k < start and UNDECODED.search(head[k])):
        is_used = number in heading.lines and r"\udc" in understood
        if is_used or re.search("\udcb5[sm]", head[number]):
            raise text.encoding_error(number)


def _is_blank(column: np.ndarray) -> bool:
    """Whether a column holds nothing, or nothing but the 0 of a field that was never set."""
    if column.dtype == object:
        return all(cell in MISSING for cell in column)
    return not np.nan_to_num(column[:100]).any() and not np.nan_to_num(column).any()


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


def _trimmed(table: Table) -> Table:
    """Without a first row of pandas' column numbers, or a last row of totals."""
    is_numbered = len(table.cells) > 3 and all(one[0] == k for k, one in enumerate(table.cells))
    if len(table) > 1 and is_numbered and not table.header.is_named:
        table.repair(f"skipped the columns' numbers in line {table.lines[0]}")
        table = table.take(slice(1, None))
    if len(table) > 1 and _TOTAL.fullmatch(last := str(table.cells[0][-1])):
        table.repair(f"skipped the {last.strip()} in line {table.lines[-1]}")
        table = table.take(slice(-1))
    return table


def _refuse_shifted(table: Table) -> None:
    """A separator within a text moves a row's later cells along, into a last one left out."""
    header = table.header
    last = header.width - 1
    after_text = [k for k in range(1, last) if k - 1 in header.words and k not in header.words]
    for k in (k for k in after_text if not table.is_numeric(k)):
        has_number = np.isfinite(table.values(last))
        is_shifted = table.faulty(k) & has_number & table.map_text(k, lambda c: c[:1].isalpha())
        if is_shifted.any() and has_number.mean() <= 0.5 and is_shifted.sum() == has_number.sum():
            cause = f"column {k} seems to hold the separator, which moves the later cells along"
            table.refuse(is_shifted, f"{cause}: quote that cell")


def _read(text: Text, options: Options, skip: int) -> Table:
    lines = text.head()
    refuse_foreign(text.source, lines, options)
    count = text.count_lines()
    has_second_lines = bool(options.format and FORMATS[options.format].has_second_lines)
    head = _records(lines, skip, has_second_lines)
    dialect = _dialect(text.source, head, options)
    if count * dialect.width > MAX_CELLS:
        raise DataError(text.source, f"is over the limit of {MAX_CELLS:,} cells: split it")
    heading, start = _divide(text.source, head, dialect)
    _check_heading(text, head, heading, start, options)

    first = heading.names[0].words[-1:] if heading.names else ()
    starts_with_label = 0 not in dialect.numeric or bool(
        {"id", "name", "label", "track"} & {*first}
    )
    body = Body(text, dialect, starts_with_label, [head[k] for k in heading.lines])
    body.collect(start, has_second_lines)
    if not body.lines:
        raise DataError(text.source, "holds no data")
    cells = body.columns()
    names = [*heading.names, *[Name("")] * len(cells)][: len(cells)]
    # A separator at the end of each line makes no column.
    while len(cells) > 1 and not names[-1].text and pd.isna(cells[-1]).all():
        cells.pop()
        names.pop()

    others = [k for k in head if k < start and k not in heading.lines and not is_blank(head[k])]
    header = Header(
        text.source,
        options,
        tuple(names),
        Comments(tuple(head[k] for k in others)),
        words=frozenset(k for k, one in enumerate(cells) if _holds_text(one, options)),
        blank=frozenset(k for k, one in enumerate(cells) if _is_blank(one)),
        stray=(heading.stray, printable(head[heading.stray][:80])) if heading.stray else None,
    )
    rows = np.arange(len(body.lines), dtype=np.int32)
    table = _trimmed(Table(header, cells, np.asarray(body.lines), rows, body))
    _refuse_shifted(table)
    if titles := sum(not COMMENT.match(head[k]) for k in others):
        table.repair(f"skipped {titles} line(s) of text above line {start}")
    for kind, count in body.skipped.items():
        table.repair(f"skipped {count} {kind}")
    unfilled = [name.text for name in heading.names[dialect.width :] if name.text]
    if unfilled and not all(COMMENT.match(head[k]) for k in heading.lines):
        cause = f"all {len(table):,} rows are short, with {dialect.width} cells"
        table.doubt(f"{cause}: they were taken to lack the last columns, from {unfilled[0]} on")
    if len(heading.names) < header.width and header.is_named:
        cause = f"its rows have {header.width} cells, and its header {len(heading.names)} names"
        table.doubt(f"{cause}: they were taken to be those of the first columns")
    return table


def read_table(path: str | PathLike[str] | Text, options: Options, *, skip: int = 0) -> Table:
    """Read the table below the first ``skip`` lines, which the caller has understood."""
    text = path if isinstance(path, Text) else Text.of(path, options.encoding)
    try:
        return _read(text, options, skip)
    except (csv.Error, pd.errors.ParserError) as error:
        raise DataError(text.source, f"is not a table: {error}") from None
