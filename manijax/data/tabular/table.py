"""A table in memory: its columns as numbers or as text, and its faults by their line."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from manijax._core.errors import DataError, option
from manijax.data.schema import Header, Options, Role, parse_name
from manijax.data.tabular.body import Body
from manijax.data.tabular.cells import AMBIGUOUS, GROUPED, MISSING, is_missing

Mask = Bool[np.ndarray, " rows"]
Values = Float[np.ndarray, " rows"]

_log = logging.getLogger("manijax")


@dataclass(frozen=True)
class Report:
    """What a reader said as it went. All views of a table share one."""

    notes: list[Role] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Table:
    """Some of a file's rows.

    ``cells`` has an array for each column, of numbers or of text, and ``places`` has each row's
    line. Both cover the whole file, of which ``rows`` are in view. A bag has no ``body``.
    """

    header: Header
    cells: Sequence[np.ndarray]
    places: Int[np.ndarray, " all"]
    rows: Int[np.ndarray, " rows"]
    body: Body | None = None
    report: Report = field(default_factory=Report)
    # For each column of text that was asked for: its numbers, and which cells are faulty.
    _parsed: dict[int, tuple[Values, Mask]] = field(default_factory=dict)

    @classmethod
    def of_columns(cls, source: str, options: Options, columns: Mapping[str, Any]) -> "Table":
        """A table whose rows are messages, and not lines."""
        cells = [np.asarray(column) for column in columns.values()]
        words = frozenset(k for k, column in enumerate(cells) if column.dtype.kind not in "iuf")
        header = Header(source, options, tuple(map(parse_name, columns)), words=words)
        rows = np.arange(len(cells[0]))
        return cls(header, cells, rows + 1, rows)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def source(self) -> str:
        return self.header.source

    @property
    def options(self) -> Options:
        return self.header.options

    @property
    def lines(self) -> Int[np.ndarray, " rows"]:
        return self.places[self.rows]

    def take(self, rows: np.ndarray | slice) -> "Table":
        return replace(self, rows=self.rows[rows])

    def sample(self, count: int = 1000) -> "Table":
        """Rows from all over the table."""
        return self.take(slice(None, None, len(self) // count + 1))

    def named(self, titles: Sequence[str]) -> "Table":
        """With these names for its first columns."""
        names = (*map(parse_name, titles), *self.header.names[len(titles) :])
        return replace(self, header=replace(self.header, names=names, stray=None))

    def refuse(self, bad: Mask, cause: str) -> None:
        """Raise at the first bad row, if there is one."""
        if bad.any():
            place = int(self.places[self.rows[bad.argmax()]])
            if self.body is None:
                raise DataError(f"{self.source}, message {place}", cause)
            raise DataError(self.source, cause, place)

    def note(self, role: str, why: str, columns: Sequence[int] = ()) -> None:
        """Add a line to what is shown of the schema."""
        self.report.notes.append(Role(role, columns, why))

    def repair(self, repair: str) -> None:
        _log.warning("%s: %s", self.source, repair)
        self.report.repairs.append(repair)

    def doubt(self, doubt: str) -> None:
        """Say aloud that a convention was followed, where the values could mean something else."""
        _log.warning("%s: %s", self.source, doubt)
        self.report.doubts.append(doubt)

    def require_text(self) -> None:
        """Refuse a table whose text was damaged, for a reader that hands it on."""
        if self.body and self.body.undecoded:
            raise self.body.text.encoding_error(self.body.undecoded)

    def is_numeric(self, column: int) -> bool:
        return self.cells[column].dtype.kind in "iuf"

    def text(self, column: int) -> np.ndarray:
        """A column's cells as they are written, less the spaces around them."""
        cells = self.cells[column]
        if self.body and self.is_numeric(column):
            (cells,) = self.body.as_written([column])
        codes, distinct = pd.factorize(cells[self.rows], use_na_sentinel=False)
        return np.array([str(cell).strip() for cell in distinct], object)[codes]

    def map_text(self, column: int, meaning: Callable[[str], Any]) -> np.ndarray:
        """The meaning of each cell, asked once for each that differs."""
        codes, distinct = pd.factorize(self.text(column))
        return np.array([meaning(cell) for cell in distinct])[codes]

    @property
    def decimal(self) -> str:
        return self.body.dialect.decimal if self.body else "."

    def _parse(self, column: int) -> tuple[Values, Mask]:
        """A whole column of text as numbers, and where a cell is neither a number nor missing."""
        if column not in self._parsed:
            codes, distinct = pd.factorize(self.cells[column], use_na_sentinel=False)
            text = pd.Series([str(cell).strip() for cell in distinct], dtype=object)
            digits = text.str.rstrip("°º ").str.replace("[−–]", "-", regex=True)
            if mark := self.options.thousands:
                pattern = "[ \xa0\u202f]" if mark == " " else re.escape(mark)
                is_grouped = digits.str.fullmatch(GROUPED.pattern)
                digits = digits.mask(is_grouped, digits.str.replace(pattern, "", regex=True))
            if self.decimal == ",":
                digits = digits.str.translate(str.maketrans(",.", ".,"))
            values = pd.to_numeric(digits, errors="coerce").to_numpy(np.float64)
            is_faulty = np.isnan(values) & ~text.isin([*MISSING, *self.marks(column)]).to_numpy()
            self._parsed[column] = values[codes], is_faulty[codes]
        return self._parsed[column]

    def marks(self, column: int) -> list[str]:
        """What the user says stands for a missing value here: ``99``, or ``wind=99``."""
        pairs = (mark.rpartition("=") for mark in self.options.marks)
        return [mark for name, _, mark in pairs if not name or column == self._marked(name)]

    def _marked(self, name: str) -> int:
        found = self.header.locate(name)
        return self.header.index(name) if found is None else found

    def _unmarked(self, column: int) -> Values:
        cells = self.cells[column] if self.is_numeric(column) else self._parse(column)[0]
        return cells[self.rows].astype(np.float64, copy=False)

    def values(self, column: int) -> Values:
        """A column's numbers, with NaN for any other cell."""
        values = self._unmarked(column)
        if marks := self.marks(column):
            numbers = pd.to_numeric(pd.Series(marks).str.replace(",", "."), errors="coerce")
            values[np.isin(values, numbers)] = np.nan
        return values

    def faulty(self, column: int) -> Mask:
        """Where a cell holds something that is no number."""
        if self.is_numeric(column):
            return np.zeros(len(self), bool)
        return self._parse(column)[1][self.rows]

    def missing(self, columns: Sequence[int]) -> Mask:
        """Where all of these columns are empty, marked, NaN or infinite."""
        missing = np.ones(len(self), bool)
        for k in columns:
            if missing.any():
                missing &= ~np.isfinite(self.values(k)) & ~self.faulty(k)
        return missing

    def refuse_cells(self, column: int, bad: Mask, advice: str = "") -> None:
        """Raise at the first bad cell, and quote it."""
        if not bad.any():
            return
        cell = self.take(bad).text(column)[0][:60]
        cause = f"holds {cell!r}, which is not a finite number" if cell else "is empty"
        if self.take(bad).faulty(column)[0] and (grouped := GROUPED.fullmatch(cell)):
            mark = grouped["mark"].strip() or " "
            cause = f"holds {cell!r}"
            advice = f"if that is thousands, give {option('thousands', mark)}"
            if AMBIGUOUS.fullmatch(cell):
                advice += f" or, if it is a fraction, {option('decimal', mark)}"
        elif any(cell == name.text != "" for name in self.header.names):
            advice = "if another table starts here, split the file"
        elif not advice and re.fullmatch(r"(?![NSEWOZ]{1,3}$)\D+", cell) and not is_missing(cell):
            advice = f"if it marks a missing value, give {option('missing', cell)}"
        self.refuse(bad, ": ".join(filter(None, [f"column {column + 1} {cause}", advice])))

    def numbers(self, columns: Sequence[int | None]) -> Float[np.ndarray, "rows columns"]:
        """The columns' values, all finite. None stands for a column of zeros."""
        result = np.zeros((len(self), len(columns)), order="F")
        for k, column in enumerate(columns):
            if column is not None:
                result[:, k] = self.values(column)
        bad = ~np.isfinite(result)
        if bad.any():
            k = np.argwhere(bad)[0, 1]
            self.refuse_cells(columns[k] or 0, bad[:, k])
        return result
