"""The one table reader: finds the separator, the header and the rows, and keeps line numbers."""

import csv
import math
import re
from os import PathLike

import numpy as np
import pandas as pd

from manijax._core.errors import DataError
from manijax.data.header import Header, find_header
from manijax.data.layout import (
    COMMENT,
    SEPARATORS,
    Layout,
    cut,
    find_layout,
    is_blank,
    is_value,
    whole_record,
)
from manijax.data.marks import compass
from manijax.data.names import parse
from manijax.data.options import Stated
from manijax.data.remarks import Remarks
from manijax.data.rows import Rows, is_hashed_row
from manijax.data.table import Table
from manijax.data.text import MAX_LINE, UNDECODED, Text

MAX_COLUMNS, MAX_CELLS = 20_000, 1_000_000_000
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum|average|mean):?\s*", re.IGNORECASE)


def first_lines(text: Text) -> list[str]:
    with text.open() as file:
        lines = file.readlines(2 * MAX_LINE)[:20_000]
    return [line.removeprefix("\ufeff") for line in lines[:1]] + lines[1:]


def _head(text: Text, skip: int) -> dict[int, str]:
    """The records at the start of a file, by their line."""
    records, number, rest = {}, skip + 1, iter(first_lines(text)[skip:])
    for line in rest:
        records[number] = whole_record(line, rest).rstrip("\n")
        number += records[number].count("\n") + 1
    return records


def _divide_words(lines: list[str], plain: list[str]) -> tuple[Layout, Header, int, bool] | None:
    """As `_divide`, for a table whose numbers cannot guide, if most rows hold a compass point."""

    def points(some: list[str], separator: str) -> int:
        return sum(any(math.isfinite(compass(c)) for c in cut(line, separator)) for line in some)

    separator = max(SEPARATORS, key=lambda separator: points(plain[:200], separator))
    if 2 * points(plain[:200], separator) < len(plain[:200]):
        return None
    labels, first = cut(plain[0], separator), lines.index(plain[0])
    layout = Layout(separator, (False,) * len(labels), (True,) * len(labels), len(labels), ".")
    if points(plain[:1], separator) or any(map(is_value, labels)):
        return layout, Header(), first, False
    return layout, Header(list(map(parse, labels)), [first]), lines.index(plain[1]), False


def _divide(source: str, head: dict[int, str]) -> tuple[Layout, Header, int, bool]:
    """The layout, the header, the index of the first row, and whether rows may start with #."""
    lines = list(head.values())
    filled = [line for line in lines if not is_blank(line)]
    plain = [line for line in filled if not COMMENT.match(line)]
    hashed_ids = [line for line in filled if re.match(r'"?#\d+"?[,;\s]', line)]
    layout = find_layout(plain, filled[:200]) or find_layout(hashed_ids, filled[:200])
    if plain and (layout is None or layout.width == 1) and (words := _divide_words(lines, plain)):
        return words
    if layout is None:
        if not plain:
            raise DataError(source, "holds no data")
        raise DataError(source, "holds no rows of numbers", list(head)[lines.index(plain[0])])
    if layout.width > MAX_COLUMNS:
        raise DataError(source, f"is over the limit of {MAX_COLUMNS:,} columns")

    def cells(line: str) -> list[str]:
        return [] if COMMENT.match(line) else cut(line, layout.separator)

    def is_whole(line: str) -> bool:
        return layout.is_whole_row(cells(line)) or is_hashed_row(line, layout)

    # A line of settings may hold numbers too, so the header is sought above the first whole row.
    whole = next((k for k, line in enumerate(lines) if is_whole(line)), len(lines))
    header = find_header(lines[: min(whole, 2000)], layout)
    first = header.names[0].words[-1:] if header.names else ()
    hashed = not layout.numeric[0] or first in (("id",), ("name",), ("label",), ("track",))

    def is_row(line: str) -> bool:
        if COMMENT.match(line):
            return is_hashed_row(line, layout)
        if header.names and layout.has_width(cells(line)):
            return layout.separator != " " or any(map(is_value, cells(line))) or resembles(line)
        return resembles(line)

    def resembles(line: str) -> bool:
        return layout.resembles_row(cells(line))

    after = max(header.lines, default=-1) + 1
    start = next((k for k in range(after, len(lines)) if is_row(lines[k])), None)
    if start is None:
        raise DataError(source, "holds no rows of numbers", list(head)[lines.index(filled[0])])
    return layout, header, start, hashed


def _read(text: Text, stated: Stated, skip: int) -> Table:
    capacity, head = text.count_lines(), _head(text, skip)
    layout, header, start, hashed = _divide(text.source, head)
    numbers, lines = list(head), list(head.values())
    if capacity * layout.width > MAX_CELLS:
        raise DataError(text.source, f"is over the limit of {MAX_CELLS:,} cells: split it")
    if header.rival is not None and not stated.columns:
        cause = f"this line and line {numbers[header.rival]} name the columns differently"
        advice = "remove one, or give each role's column by number with --columns"
        raise DataError(text.source, f"{cause}: {advice}", numbers[header.lines[-1]])
    remarks = {
        k: lines[k] for k in range(start) if k not in header.lines and not is_blank(lines[k])
    }
    # Damage matters here in a name that is understood, and in a remark's µs or µm.
    understood = "".join(name.text + name.unit for name in header.names if name.understood)
    damaged = [k for k in header.lines if UNDECODED.search(lines[k])]
    if damaged and r"\udc" in ascii(understood):
        text.refuse_encoding(numbers[damaged[0]])
    for k in remarks:
        if re.search(r"\udcb5[sm]", lines[k]):
            text.refuse_encoding(numbers[k])

    body = Rows(text, layout, numbers[start], hashed)
    cells, places, skipped = body.read(capacity)
    if not len(places):
        raise DataError(text.source, "holds no data")
    names = list(header.names)
    while len(cells) > 1 and pd.isna(cells[-1]).all():
        if len(cells) <= len(names) and names[len(cells) - 1].text:
            break
        cells.pop()
    # R writes no name above its row numbers.
    if len(names) == len(cells) - 1 and np.array_equal(cells[0], np.arange(len(places)) + 1):
        names.insert(0, parse(""))
    rows = np.arange(len(places), dtype=np.int32)
    stated_above = Remarks(list(remarks.values()))
    table = Table(text.source, stated, names[: len(cells)], cells, places, rows, stated_above, body)
    # pandas writes 0, 1, 2 above columns that have no names, and no pose has those numbers.
    is_numbered = len(cells) > 3 and all(column[0] == k for k, column in enumerate(cells))
    if is_numbered and not names and len(rows) > 1:
        table = table.take(slice(1, None))
        table.warn(f"skipped the columns' numbers in line {places[0]}")
    if len(rows) > 1 and _TOTAL.fullmatch(str(cells[0][-1])):
        table = table.take(slice(-1))
        table.warn(f"skipped the {cells[0][-1].strip()} in line {places[-1]}")
    if titles := sum(not COMMENT.match(line) for line in remarks.values()):
        table.warn(f"skipped {titles} line(s) of text above line {numbers[start]}")
    for kind, count in (+skipped).items():
        table.warn(f"skipped {count} {kind}")
    return table


def table_of(text: Text, stated: Stated, skip: int = 0) -> Table:
    """The table below the first ``skip`` lines, which the caller has understood."""
    try:
        return _read(text, stated, skip)
    except (csv.Error, pd.errors.ParserError) as error:
        raise DataError(text.source, f"is not a table: {error}") from None


def read_table(path: str | PathLike[str], stated: Stated | None = None) -> Table:
    """Read values separated by commas, semicolons, tabs or spaces, below any title and header."""
    stated = stated or Stated()
    return table_of(Text.of(str(path), stated.encoding), stated)
