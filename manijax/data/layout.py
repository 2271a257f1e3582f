"""How a table's lines are cut into cells, judged from the rows at its start."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from manijax.data.text import MAX_LINE

SEPARATORS = (";", "\t", ",", " ")
MISSING = ["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"]
MISSING += ["nan", "NaN", "NAN", "-nan", "-nan(ind)", "nan(ind)"]
# A spreadsheet's error, such as #N/A or #DIV/0!, is a cell and no comment.
COMMENT = re.compile(r'[\s"]*(#(?!(N/A|[A-Z/0]+[!?])([\s,;"]|$))|%|//|```)')
DATE_AND_TIME = re.compile(r"(?<=\d{4}-\d\d-\d\d) (?=\d\d:\d\d)")
# The mark in 1,234 or 1.234 may be decimal, or may set thousands apart.
THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_NUMBER = r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+−]?\d+)?"
_VALUE = re.compile(rf"{_NUMBER}|\d{{4}}[-/]\d\d[-/]\d\d([T ]\d\S*)?|\d+(:\d\d){{1,2}}([.,]\d+)?")
_OPEN_QUOTE = re.compile(r'(?:^|[,;\t ])"(?:[^"]|"")*+\Z')


def cut(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = " ".join(DATE_AND_TIME.sub("T", line).split() if ":" in line else line.split())
    line = line.replace("\n", " ")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def is_value(cell: str) -> bool:
    """Whether it is a number, a date or a time of day, or a matrix of nine numbers."""
    parts = cell.split()
    return all(map(_VALUE.fullmatch, parts if len(parts) == 9 else [cell]))


def is_missing(cell: str) -> bool:
    return cell in MISSING or cell.lower().lstrip("+-") in ("inf", "infinity")


def is_blank(line: str) -> bool:
    return not line.strip(' \t\n,;"')


def whole_record(line: str, rest: Iterator[str]) -> str:
    """A line, with those after it that a quoted cell runs over."""
    is_comment = COMMENT.match(line) and not re.match(r"#\d", line)
    if line.count('"') % 2 and _OPEN_QUOTE.search(line) and not is_comment:
        for more in rest:
            line += more
            if more.count('"') % 2 or len(line) > MAX_LINE:
                break
    return line


@dataclass(frozen=True)
class Layout:
    """Which columns hold values, and which hold words. Rows may stop after ``needed`` cells."""

    separator: str
    numeric: tuple[bool, ...]
    worded: tuple[bool, ...]
    needed: int
    decimal: str

    @property
    def width(self) -> int:
        return len(self.numeric)

    def has_width(self, cells: Sequence[str]) -> bool:
        return len(cells) >= self.needed and not any(cells[self.width :])

    def is_whole_row(self, cells: Sequence[str]) -> bool:
        """Whether the cells have a value wherever a usual row has one."""
        values = (is_value(cell) for cell, numeric in zip(cells, self.numeric) if numeric)
        return self.has_width(cells) and all(values)

    def resembles_row(self, cells: Sequence[str]) -> bool:
        """Whether the cells are a row, if perhaps a faulty or an empty one, and no title."""
        count = sum(is_value(cell) or (is_missing(cell) and cell != "") for cell in cells)
        filled = sum(map(bool, cells))
        fits = len(cells) == self.width and 2 * count >= max(sum(self.numeric), 1)
        return 2 * count > filled or fits


def _is_fragment(cell: str, separator: str) -> bool:
    """Whether a cell still holds what looks like the true separator."""
    if separator == " ":
        return "," in cell.strip(",") and not _VALUE.fullmatch(cell)
    # Cut at decimal commas, "1,5;2,5" would seem to hold values too.
    return separator == "," and (";" in cell or "\t" in cell)


def _usual_rows(sample: Sequence[str], separator: str) -> tuple[tuple[bool, int], list[list[str]]]:
    """How well a separator does, and the rows of the width that holds the most values."""
    rows = [cut(line, separator) for line in sample]
    counts = [sum(len(c.split()) if ":" not in c else 1 for c in r if is_value(c)) for r in rows]
    values: Counter[int] = Counter()
    for row, count in zip(rows, counts):
        values[len(row)] += count
    width = max(values, key=lambda width: (values[width], width))
    usual = [row for row, count in zip(rows, counts) if count and len(row) == width]
    cuts = width > 1 or separator == " "
    clean = cuts and any(
        not any(_is_fragment(cell, separator) for cell in row) for row in usual[:1]
    )
    return (clean, values[width]), usual


def _decimal_mark(rows: Sequence[Sequence[str]], separator: str) -> str:
    marked = [c for row in rows for c in row if re.fullmatch(_NUMBER, c) and re.search("[.,]", c)]
    sure = [cell for cell in marked if not re.fullmatch(THOUSANDS, cell)]
    votes = sure or (marked if separator != "," else [])
    return "," if 2 * sum("," in cell for cell in votes) > len(votes) else "."


def _tabs_suffice(rows: Sequence[Sequence[str]], others: Sequence[str]) -> bool:
    """Whether tabs separate, where spaces would too. Spaces would lose empty cells, or cut text."""
    if not rows or len(rows[0]) < 2:
        return False
    pieces = [cell.split() for cell in rows[0] if not is_value(cell)]
    if any(len(words) > 1 and all(map(is_value, words)) for words in pieces):
        return False
    # Without a header that has as many, two tabs in a row may only align the columns.
    headers = (line for line in others if not any(map(is_value, line.split())))
    return all(rows[0]) or any(line.count("\t") + 1 == len(rows[0]) for line in headers)


def find_layout(lines: Sequence[str], top: Sequence[str]) -> Layout | None:
    """By the separator that finds the most values in ``lines``. None if they hold none.

    ``top`` is the file's first lines, with its comments.
    """
    sample = lines[:: -max(len(lines) // 50, 1)]
    if not sample:
        return None
    options = {separator: _usual_rows(sample, separator) for separator in SEPARATORS}
    if _tabs_suffice(options["\t"][1], top):
        del options[" "]
    separator = max(
        options, key=lambda s: (options[s][0], -max(map(len, options[s][1]), default=0))
    )
    rows = options[separator][1]
    if not rows:
        return None
    columns = list(zip(*rows))
    filled = [[cell for cell in column if not is_missing(cell)] for column in columns]
    numeric = tuple(2 * sum(map(is_value, cells)) >= max(len(cells), 1) for cells in filled)
    needed = max(k for k, column in enumerate(columns, 1) if any(column))
    worded = tuple(bool(cells) and not any(map(is_value, cells)) for cells in filled)
    return Layout(separator, numeric, worded, needed, _decimal_mark(rows, separator))
