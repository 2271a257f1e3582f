"""The one table reader: finds the separator, the header and the rows, and keeps line numbers."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from manijax._core.errors import DataError

log = logging.getLogger("manijax")

MAX_ROWS, MAX_BYTES = 10_000_000, 2 * 10**9
_SEPARATORS = (";", "\t", ",", " ")
_VALUE = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|\d{4}-\d\d-\d\d([T ]\d\S*)?")
_MISSING = ("", "NA", "N/A", "NaN", "nan", "null")
_UNIT = re.compile(r"\s*[\[(]([^\])]*)[\])]")
# A spreadsheet's error, such as #N/A or #DIV/0!, is a cell and no comment.
_COMMENT = re.compile(r'[\t"]*#(?!(N/A|[A-Z/0]+[!?])([\s,;"]|$))')
_DATE_AND_TIME = re.compile(r"(?<=\d{4}-\d\d-\d\d) (?=\d\d:\d\d)")


@dataclass(frozen=True)
class Table:
    """``names`` are lower case, with letters and digits alone; they are empty with no header."""

    source: str
    cells: pd.DataFrame
    lines: Int[np.ndarray, " rows"]
    names: Sequence[str]
    units: Sequence[str]
    decimal: str

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    def refuse(self, bad: Bool[np.ndarray, " rows"], cause: str) -> None:
        """Raise at the first bad row, if there is one."""
        if bad.any():
            raise DataError(self.source, cause, int(self.lines[bad.argmax()]))

    def find(self, *patterns: str) -> int | None:
        """The first column whose whole name matches the earliest pattern that any name matches."""
        found = (k for p in patterns for k, name in enumerate(self.names) if re.fullmatch(p, name))
        return next(found, None)

    def find_all(self, patterns: Sequence[str], parts: Sequence[str]) -> list[int] | None:
        """A column for each of ``parts``, by the first pattern whose ``{}`` they all fill."""
        for pattern in patterns:
            found = [k for part in parts if (k := self.find(pattern.format(part))) is not None]
            if len(found) == len(parts):
                return found
        return None

    def filled(self, columns: Sequence[int]) -> "Table":
        """Without the rows where all of these columns are missing, which are counted aloud."""
        missing = self.cells[list(columns)].isin(_MISSING).all(axis=1).to_numpy()
        if missing.all():
            raise DataError(self.source, "every row is empty", int(self.lines[0]))
        if missing.any():
            log.warning("%s: dropped %d row(s) with no values", self.source, missing.sum())
        return replace(self, cells=self.cells[~missing], lines=self.lines[~missing])

    def column(self, index: int) -> np.ndarray:
        """Numbers if the column has nothing else, with NaN where one is missing; or else text."""
        cells = self.cells[index]
        if pd.api.types.is_numeric_dtype(cells):
            return cells.to_numpy()
        text = cells.str.strip()
        values = pd.to_numeric(text.str.replace(self.decimal, "."), errors="coerce")
        return (
            values.to_numpy()
            if (values.notna() | text.isin(_MISSING)).all()
            else text.to_numpy(str)
        )

    def numbers(self, columns: Sequence[int]) -> Float[np.ndarray, "rows columns"]:
        """The columns' values, all finite."""
        result = np.empty((len(self.lines), len(columns)))
        for k, column in enumerate(columns):
            cells = self.cells[column]
            if not pd.api.types.is_numeric_dtype(cells):
                cells = pd.to_numeric(cells.str.replace(self.decimal, "."), errors="coerce")
            result[:, k] = cells
        bad = ~np.isfinite(result)
        if bad.any():
            row, k = np.argwhere(bad)[0]
            cell = str(self.cells[columns[k]].iloc[row])
            what = f"holds {cell!r}, which is not a finite number" if cell else "is empty"
            self.refuse(bad[:, k], f"column {columns[k] + 1} {what}")
        return result


def _fields(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = " ".join(_DATE_AND_TIME.sub("T", line).split())
    return [f.strip() for f in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _count_values(fields: Sequence[str]) -> int:
    """A matrix of nine numbers in one cell counts as one value."""
    cells = (parts if len(parts := field.split()) == 9 else [field] for field in fields)
    return sum(all(map(_VALUE.fullmatch, cell)) for cell in cells)


def _is_fragment(field: str, separator: str) -> bool:
    """Whether a field still holds what looks like the true separator."""
    if separator == " ":
        return "," in field.strip(",") and not _VALUE.fullmatch(field)
    # Cut at decimal commas, "1,5;2,5" would seem to hold values too.
    return separator == "," and (";" in field or "\t" in field)


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _layout(lines: Sequence[str]) -> tuple[str, int, int]:
    """The separator that finds the most values in a typical row; that row's width and values."""
    sample = lines[:: -max(len(lines) // 50, 1)]
    options = []
    for separator in _SEPARATORS:
        rows = [_fields(line, separator) for line in sample]
        shapes = Counter((len(row), _count_values(row)) for row in rows)
        width, values = max(shapes, key=lambda shape: (shape[1] > 0, shapes[shape], shape))
        cuts = width > 1 or separator == " "
        clean = cuts and values > 0 and not any(_is_fragment(f, separator) for f in rows[0])
        numbers = values + 8 * sum(len(f.split()) == 9 and _count_values([f]) for f in rows[0])
        options.append((clean, numbers, -width, separator, width, values))
    *_, separator, width, values = max(options, key=lambda option: option[:3])
    return separator, width, values


def _labels(line: str, separator: str, width: int) -> tuple[list[str], list[str]] | None:
    """A name and a unit for each column, if the line has them."""
    units: list[str] = []

    def hide(match: re.Match[str]) -> str:
        units.append(match[1].strip().lower())
        return f"\1{len(units) - 1}\1"

    # Units may hold spaces or commas, so they are set aside before the line is cut.
    text = _UNIT.sub(hide, line.strip('"#% ') if line.startswith(("#", '"#', "%")) else line)
    for candidate in (separator, *_SEPARATORS):
        fields = _fields(text, candidate) if text.strip() else []
        if len(fields) >= max(width, 2) and not _count_values(fields):
            parts = [field.split("\1") for field in fields]
            names = [plain_name(part[0]) for part in parts]
            return names, [units[int(p[1])] if len(p) > 1 else "" for p in parts]
    return None


def _header(
    above: Sequence[str], separator: str, width: int
) -> tuple[list[str], list[str], list[int]]:
    """Names and units from the nearest lines above the rows that fit them, and those lines."""
    for k in reversed(range(len(above))):
        if labels := _labels(above[k], separator, width):
            names, units = labels
            higher = _labels(above[k - 1], separator, width) if k else None
            # Units repeat, as in "s, m, m, m", and names do not.
            if higher and len(set(names)) < len(set(higher[0])) == len(names):
                return higher[0], [unit or name for name, unit in zip(names, units)], [k - 1, k]
            return names, units, [k]
    return [], [], []


def read_table(path: str | PathLike[str], encoding: str = "utf-8") -> Table:
    """Read values separated by commas, semicolons, tabs or spaces, below any title and header."""
    source = str(path)
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise DataError(source, f"is over the limit of {MAX_BYTES:,} bytes: split it")
        text = Path(path).read_text(encoding, errors="replace").removeprefix("\ufeff")
    except OSError as error:
        raise DataError(source, f"cannot be read: {error.strerror}") from None
    if "\0" in text:
        raise DataError(source, "is not UTF-8 text")
    if text.count("\n") > MAX_ROWS:
        raise DataError(source, f"is over the limit of {MAX_ROWS:,} lines: split it")
    filled = {
        n: line.strip(" ") for n, line in enumerate(text.split("\n"), 1) if line.strip(' \t,;"')
    }
    numbers = [n for n, line in filled.items() if not _COMMENT.match(line)]
    if not numbers:
        raise DataError(source, "holds no data")
    try:
        return _parse(source, filled, numbers)
    except (csv.Error, pd.errors.ParserError) as error:
        raise DataError(source, f"is not a table: {error}") from None


def _parse(source: str, filled: dict[int, str], numbers: list[int]) -> Table:
    separator, width, values = _layout([filled[n] for n in numbers])

    def is_row(line: str) -> bool:
        fields = _fields(line, separator)
        count = _count_values(fields)
        return 2 * count > len(fields) or (len(fields) == width and 2 * count >= max(values, 1))

    first = next((n for n in numbers if is_row(filled[n])), None)
    if first is None:
        raise DataError(source, "holds no rows of numbers", numbers[0])
    above = [n for n in filled if n < first]
    # A separator may end each row.
    needed = width - (_fields(filled[first], separator)[-1] == "")
    names, units, used = _header([filled[n] for n in above], separator, needed)
    titles = [n for k, n in enumerate(above) if k not in used and not _COMMENT.match(filled[n])]
    if titles:
        log.warning("%s: skipped %d line(s) of text above line %d", source, len(titles), first)
    lines = np.array([n for n in numbers if n >= first])
    if empty := int(lines[-1]) - first + 1 - (len(filled) - len(above)):
        log.warning("%s: skipped %d empty row(s)", source, empty)

    rows = [filled[n] for n in lines]
    if separator == " ":
        rows = [" ".join((_DATE_AND_TIME.sub("T", r) if ":" in r else r).split()) for r in rows]
    reader = csv.reader(rows, delimiter=separator, skipinitialspace=True)
    for line, fields in zip(lines, reader):
        if len(fields) < needed or any(fields[width:]):
            raise DataError(source, f"expected {width} columns, found {len(fields)}", int(line))
    body = "\n".join(rows)
    decimal = "," if separator != "," and re.search(r"\d,\d", body) else "."
    cells = pd.read_csv(
        io.StringIO(body),
        sep=separator,
        header=None,
        names=range(width),
        usecols=range(width),
        decimal=decimal,
        skipinitialspace=True,
        na_filter=False,
        low_memory=False,
    )
    if len(cells) != len(lines):
        raise DataError(source, "has a quotation mark that is not closed on its line")
    while cells.shape[1] > 1 and (cells.iloc[:, -1] == "").all():
        cells = cells.iloc[:, :-1]
    return Table(source, cells, lines, names[: cells.shape[1]], units[: cells.shape[1]], decimal)
