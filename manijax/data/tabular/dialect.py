"""A table's separator, width and decimal mark, from a sample of its rows."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from manijax.data.schema import Options
from manijax.data.tabular import cells
from manijax.data.tabular.cells import AMBIGUOUS, COMMENT, NUMBER, cut, is_missing, is_value

_SEPARATORS = (";", "\t", "|", ",", " ")
_SAMPLE_ROWS = 50
_SAMPLE_CHARACTERS = 200_000

Rows = list[list[str]]


@dataclass(frozen=True)
class Dialect:
    """How the lines are cut.

    Attributes:
        filled: the width, less the empty columns at the end.
        numeric: the columns that mostly hold values.
        worded: those that hold text, and no value.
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

    def is_whole(self, line: str) -> bool:
        """Whether a line has a value wherever a usual row has one."""
        row = self.cut(line)
        return self.fits(row) and all(self.is_datum(row[k]) for k in self.numeric)

    def resembles_row(self, row: Sequence[str]) -> bool:
        """Whether the cells are a row, if perhaps a faulty or an empty one, and no title."""
        count = sum(self.is_datum(cell) or is_missing(cell) for cell in row if cell)
        fits = len(row) == self.width and 2 * count >= max(len(self.numeric), 1)
        return fits or 2 * count > sum(map(bool, row))

    def is_comment(self, line: str) -> bool:
        """Where rows start with a label, it may be one such as ``#1``."""
        if not (mark := COMMENT.match(line)):
            return False
        may_be_label = 0 not in self.numeric and line[mark.end() :][:1].isalnum()
        return not (may_be_label and self.is_whole(line))


def _is_bearing(cell: str) -> bool:
    return is_value(cell) or cells.compass_point(cell) is not None


def _usual_rows(sample: Sequence[str], separator: str, is_datum: Callable[[str], bool]) -> Rows:
    """The rows of the width that holds the most values."""
    rows = [cut(line, separator) for line in sample]
    rows = [row for row in rows if any(map(is_datum, row))]
    values: Counter[int] = Counter()
    for row in rows:
        values[len(row)] += sum(map(is_datum, row))
    width = max(values, key=lambda width: (values[width], width), default=0)
    return [row for row in rows if len(row) == width]


def _merit(rows: Rows, top: Rows) -> tuple[int, bool, bool, bool]:
    """A separator cuts the most rows alike; then also a line of names; then into values alone."""
    row = rows[0] if rows else []
    has_names = any(len(cells) == len(row) and not any(map(is_value, cells)) for cells in top)
    return len(rows), len(row) > 1, has_names, all(is_value(c) or is_missing(c) for c in row)


def _decimal_mark(columns: Sequence[Sequence[str]], separator: str) -> str:
    """Where the cells leave it open, this is a mark that they lack, so they are asked about."""
    matches = (NUMBER.search(cell) for column in columns for cell in column if is_value(cell))
    marked = [match[0] for match in matches if match and re.search("[.,]", match[0])]
    if sure := [cell for cell in marked if not AMBIGUOUS.fullmatch(cell)]:
        return "," if 2 * sum("," in cell for cell in sure) > len(sure) else "."
    # No program writes a fraction as 12,000 or 12.000 beside 900, nor only such round ones.
    for column in columns if separator != "," else ():
        grouped = list(filter(AMBIGUOUS.fullmatch, column))
        is_round = [cell.endswith("00") for cell in grouped]
        is_mixed = any(map(str.isdecimal, column))
        if grouped and "," in grouped[0] and (is_mixed or all(is_round)):
            return "."
        if is_mixed and (any(is_round) or (grouped and separator == ";")):
            return ","
    with_commas = sum("," in "".join(column) for column in columns)
    return "," if separator == ";" and with_commas > 1 else "."


def find_dialect(lines: Sequence[str], options: Options) -> Dialect | None:
    """None if the lines hold no values."""
    if not lines:
        return None
    count = min(_SAMPLE_ROWS, _SAMPLE_CHARACTERS // len(lines[-1]) + 1)
    sample = lines[:: -max(len(lines) // count, 1)]
    # A table of compass points has few numbers to go by.
    has_numbers = 2 * sum(bool(re.search(r"\d", line)) for line in sample) >= len(sample)
    words = re.findall(r"[^\W\d]+", "" if has_numbers else " ".join(sample))
    is_datum = _is_bearing if any(map(_is_bearing, words)) else is_value
    tried = {separator: _usual_rows(sample, separator, is_datum) for separator in _SEPARATORS}
    top = lines[:3]
    separator = max(tried, key=lambda one: _merit(tried[one], [cut(line, one) for line in top]))
    if not (columns := list(zip(*tried[separator]))):
        return None
    filled = [[cell for cell in column if not is_missing(cell)] for column in columns]
    shares = {k: sum(map(is_datum, some)) / len(some) for k, some in enumerate(filled) if some}
    implied = {",": ".", ".": ","}.get(options.thousands or "")
    return Dialect(
        separator,
        decimal=options.decimal or implied or _decimal_mark(columns, separator),
        width=len(columns),
        filled=max(k for k, column in enumerate(columns, 1) if any(column)),
        numeric=frozenset(k for k, share in shares.items() if share >= 0.5),
        worded=frozenset(k for k, share in shares.items() if share == 0),
        is_datum=is_datum,
    )
