"""A table's separator, width and decimal mark, from a sample of its rows."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from manijax.data.schema import Options
from manijax.data.tabular import cells
from manijax.data.tabular.cells import AMBIGUOUS, NUMBER, cut, is_missing, is_value

SEPARATORS = (";", "\t", "|", ",", " ")
_SAMPLE_ROWS = 50
_SAMPLE_CHARACTERS = 200_000

Rows = list[list[str]]


@dataclass(frozen=True)
class Dialect:
    """How the lines are cut.

    Attributes:
        numeric: the columns that mostly hold values.
        worded: those that hold text, and no value.
        filled: how many columns there are, less the empty ones at the end.
        is_datum: what counts as a value in this table.
    """

    separator: str
    decimal: str
    width: int
    filled: int
    numeric: frozenset[int]
    worded: frozenset[int]
    is_datum: Callable[[str], bool]

    def cut(self, line: str) -> list[str]:
        return cut(line, self.separator)

    def fits(self, row: Sequence[str]) -> bool:
        return len(row) >= self.filled and not any(row[self.width :])

    def is_whole(self, row: Sequence[str]) -> bool:
        """Whether the cells have a value wherever a usual row has one."""
        return self.fits(row) and all(self.is_datum(row[k]) for k in self.numeric)

    def resembles_row(self, row: Sequence[str]) -> bool:
        """Whether the cells are a row, if perhaps a faulty or an empty one, and no title."""
        count = sum(self.is_datum(cell) or is_missing(cell) for cell in row if cell)
        fits = len(row) == self.width and 2 * count >= max(len(self.numeric), 1)
        return fits or 2 * count > sum(map(bool, row))

    def is_hashed_row(self, line: str) -> bool:
        """Whether a line that starts with # has a row's cells, as one with the id ``#1`` has."""
        if not re.match(r'\s*"?#[^\s#]', line) or not self.numeric - {0}:
            return False
        return self.is_whole(["0", *self.cut(line)[1:]])


def _is_bearing(cell: str) -> bool:
    return is_value(cell) or cells.compass_point(cell) is not None


def _usual_rows(sample: Sequence[str], separator: str, is_datum: Callable[[str], bool]) -> Rows:
    """The rows of the width that holds the most values."""
    rows = [(row, sum(map(is_datum, row))) for row in (cut(line, separator) for line in sample)]
    values: Counter[int] = Counter()
    for row, count in rows:
        values[len(row)] += count
    width = max(values, key=lambda width: (values[width], width))
    return [row for row, count in rows if count and len(row) == width]


def _merit(rows: Rows, separator: str, is_datum: Callable[[str], bool]) -> tuple[bool, int, int]:
    """A separator should leave no other within a cell, and find many values in few cells."""
    if not rows:
        return False, 0, 0
    first = rows[0]
    if separator == " ":
        is_clean = all("," not in cell.strip(",") or is_value(cell) for cell in first)
    else:
        # Cut at decimal commas, "1,5;2,5" would seem to hold values too.
        is_clean = len(first) > 1 and not (separator == "," and re.search("[;\t]", "".join(first)))
    values = [cell for row in rows for cell in row if is_datum(cell)]
    return is_clean, sum(1 if ":" in cell else len(cell.split()) for cell in values), -len(first)


def _tabs_suffice(rows: Rows, top: Sequence[str]) -> bool:
    """Whether tabs separate, where spaces would too. Spaces would lose empty cells, or cut text."""
    if not rows or len(rows[0]) < 2:
        return False
    pieces = [cell.split() for cell in rows[0] if not is_value(cell)]
    if any(len(words) > 1 and all(map(is_value, words)) for words in pieces):
        return False
    # Without a header that has as many, two tabs in a row may only align the columns.
    headers = (line for line in top if not any(map(is_value, line.split())))
    return all(rows[0]) or any(line.count("\t") + 1 == len(rows[0]) for line in headers)


def _decimal_mark(rows: Rows, separator: str) -> str:
    """Where the cells leave it open, this is a mark that they lack, so they are asked about."""
    numbers = [[NUMBER.search(cell) for cell in column if is_value(cell)] for column in zip(*rows)]
    columns = [[found[0] for found in column if found] for column in numbers]
    marked = [cell for column in columns for cell in column if re.search("[.,]", cell)]
    if sure := [cell for cell in marked if not AMBIGUOUS.fullmatch(cell)]:
        return "," if 2 * sum("," in cell for cell in sure) > len(sure) else "."
    # A program writes neither 12,000 nor 12.000 as a fraction beside 900, nor only such numbers.
    for column in columns if separator != "," else ():
        grouped = [cell for cell in column if AMBIGUOUS.fullmatch(cell)]
        is_round = [cell.endswith("00") for cell in grouped]
        is_mixed = any(map(str.isdecimal, column))
        if grouped and "," in grouped[0] and (is_mixed or all(is_round)):
            return "."
        if is_mixed and (any(is_round) or (grouped and separator == ";")):
            return ","
    with_commas = sum(any("," in cell for cell in column) for column in columns)
    return "," if separator == ";" and with_commas > 1 else "."


def find_dialect(lines: Sequence[str], top: Sequence[str], options: Options) -> Dialect | None:
    """By the separator that finds the most values in ``lines``. None if they hold none.

    ``top`` is the file's first lines, with its comments.
    """
    if not lines:
        return None
    count = min(_SAMPLE_ROWS, _SAMPLE_CHARACTERS // len(lines[-1]) + 1)
    sample = lines[:: -max(len(lines) // count, 1)]
    # A table of compass points has few numbers to go by.
    has_numbers = 2 * sum(bool(re.search(r"\d", line)) for line in sample) >= len(sample)
    words = re.findall(r"[^\W\d]+", "" if has_numbers else " ".join(sample))
    is_datum = _is_bearing if any(map(_is_bearing, words)) else is_value
    tried = {separator: _usual_rows(sample, separator, is_datum) for separator in SEPARATORS}
    if _tabs_suffice(tried["\t"], top):
        del tried[" "]
    separator = max(tried, key=lambda separator: _merit(tried[separator], separator, is_datum))
    if not (rows := tried[separator]):
        return None
    columns = list(zip(*rows))
    filled = [[cell for cell in column if not is_missing(cell)] for column in columns]
    shares = {k: sum(map(is_datum, some)) / len(some) for k, some in enumerate(filled) if some}
    implied = {",": ".", ".": ","}.get(options.thousands or "")
    return Dialect(
        separator,
        decimal=options.decimal or implied or _decimal_mark(rows, separator),
        width=len(columns),
        filled=max(k for k, column in enumerate(columns, 1) if any(column)),
        numeric=frozenset(k for k, share in shares.items() if share >= 0.5),
        worded=frozenset(k for k, share in shares.items() if share == 0),
        is_datum=is_datum,
    )
