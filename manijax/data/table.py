"""A table in memory: its columns by name, their numbers and units, and faults by their line."""

import functools
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from manijax._core.errors import DataError
from manijax.data.layout import MISSING, THOUSANDS
from manijax.data.names import BRACKETS, Name, plain_name
from manijax.data.options import ROLES, Stated, flag
from manijax.data.remarks import Remarks
from manijax.data.rows import Rows
from manijax.data.units import Dimension, per_base

log = logging.getLogger("manijax")

_EXAMPLES = {"time": "ms", "length": "mm", "angle": "deg"}
Mask = Bool[np.ndarray, " rows"]


@dataclass(frozen=True)
class Account:
    """What a reader decided: for each role its columns and the reason; repairs; and doubts."""

    roles: dict[str, tuple[list[int], str]] = field(default_factory=dict)
    repairs: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def copy(self) -> "Account":
        return Account(dict(self.roles), list(self.repairs), list(self.doubts))


@dataclass(frozen=True, eq=False)
class Table:
    """Some of a file's rows. ``names`` is empty with no header.

    ``cells`` has an array for each column, with NaN where a cell is missing, and ``places`` has
    each row's line. Both cover the whole file, of which ``rows`` are in view.
    """

    source: str
    stated: Stated
    names: Sequence[Name]
    cells: Sequence[np.ndarray]
    places: Int[np.ndarray, " all"]
    rows: Int[np.ndarray, " rows"]
    remarks: Remarks = Remarks()
    # Absent where the rows are messages, and not lines of text.
    body: Rows | None = None
    account: Account = field(default_factory=Account)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        return len(self.cells)

    @property
    def lines(self) -> Int[np.ndarray, " rows"]:
        return self.places[self.rows]

    def take(self, rows: np.ndarray | slice) -> "Table":
        return replace(self, rows=self.rows[rows])

    def refuse(self, bad: Mask, cause: str) -> None:
        """Raise at the first bad row, if there is one."""
        if bad.any():
            place = int(self.places[self.rows[bad.argmax()]])
            if self.body is None:
                raise DataError(f"{self.source}, message {place}", cause)
            raise DataError(self.source, cause, place)

    def warn(self, repair: str) -> None:
        log.warning("%s: %s", self.source, repair)
        self.account.repairs.append(repair)

    def doubt(self, doubt: str) -> None:
        """Say aloud that the usual reading was taken, where nothing denies or confirms it."""
        log.warning("%s: %s", self.source, doubt)
        self.account.doubts.append(doubt)

    def require_words(self) -> None:
        """Refuse a table whose words were damaged, for a reader that hands them on."""
        if self.body and self.body.undecoded:
            self.body.text.refuse_encoding(self.body.undecoded[0])

    def explain(self, role: str, columns: Sequence[int | None], why: str) -> None:
        self.account.roles[role] = [k for k in columns if k is not None], why

    def name(self, column: int) -> Name:
        return self.names[column] if column < len(self.names) else Name("")

    def label(self, column: int | None) -> str:
        """A column as an option gives it: by its name where that is safe, or by its number."""
        if column is None:
            return "none"
        text = self.name(column).text
        unique = [name.text for name in self.names].count(text) == 1
        return text if unique and re.fullmatch(r"(?!none$)[^,=+\\]+", text) else str(column + 1)

    def option(
        self, roles: Mapping[str, int | None | str | Sequence[int]], instead_of: Sequence[str] = ()
    ) -> str:
        """``--columns``, ready to paste: these roles, with those that were given already."""
        written = {role: v for role, v in self.stated.roles().items() if role not in instead_of}
        for role, value in roles.items():
            if value is None or isinstance(value, int):
                written[role] = self.label(value)
            elif isinstance(value, str):
                written[role] = value
            elif len(value) > 2 and not self.names and (np.diff(value) == 1).all():
                written[role] = f"{value[0] + 1}-{value[-1] + 1}"
            else:
                written[role] = "+".join(map(self.label, value))
        return flag("columns", ",".join(f"{role}={value}" for role, value in written.items()))

    def find(self, *patterns: str) -> int | None:
        """The first column whose plain name matches the earliest pattern that any name matches."""
        plain = [plain_name(BRACKETS.sub("", name.text)) for name in self.names]
        return next((k for p in patterns for k, n in enumerate(plain) if re.fullmatch(p, n)), None)

    def _matches(self, wanted: str) -> list[int]:
        spellings: list[Callable[[str], str]] = [str, plain_name]
        for spell in spellings:
            for texts in (
                [name.text for name in self.names],
                [BRACKETS.sub("", name.text) for name in self.names],
            ):
                if found := [
                    k for k, text in enumerate(texts) if spell(text) == spell(wanted) != ""
                ]:
                    return found
        return []

    def index(self, wanted: str) -> int:
        """The column of that name, in any case and with or without its unit; or of that number."""
        found = self._matches(wanted)
        if len(found) > 1:
            numbers = " and ".join(str(k + 1) for k in found)
            raise DataError(self.source, f"columns {numbers} are named {wanted!r}: give its number")
        if found or (wanted.isdecimal() and 1 <= int(wanted) <= self.width):
            return found[0] if found else int(wanted) - 1
        listed = [name.text for name in self.names[:40]]
        known = f"its header has {listed}" if listed else "it has no header"
        cause = f"has no column {wanted!r}: {known}, and its columns count from 1 to {self.width}"
        raise DataError(self.source, cause)

    def indices(self, wanted: str) -> list[int]:
        """The columns of ``a``, ``a+b`` or ``2-4``."""
        if self._matches(wanted) and "+" not in wanted or wanted in (n.text for n in self.names):
            return [self.index(wanted)]
        if span := re.fullmatch(r"(\d+)-(\d+)", wanted):
            return list(range(self.index(span[1]), self.index(span[2]) + 1))
        return [self.index(part.strip()) for part in wanted.split("+")]

    @functools.cached_property
    def given(self) -> dict[str, list[int]]:
        """The columns of each role in ``--columns``. A role that is ``none`` has none."""
        given: dict[str, list[int]] = {}
        for role, wanted in self.stated.roles().items():
            absent = wanted.lower() == "none" and not self._matches(wanted)
            given[role] = [] if absent else self.indices(wanted)
            if not absent and len(given[role]) not in ROLES[role]:
                counts = " or ".join(map(str, ROLES[role]))
                raise DataError(self.source, f"--columns: {role} takes {counts} column(s)")
        used = [k for columns in given.values() for k in columns]
        if twice := [k for k in used if used.count(k) > 1]:
            raise DataError(self.source, f"--columns gives column {twice[0] + 1} two roles")
        return given

    def unit(self, columns: Sequence[int], dimension: Dimension) -> tuple[list[float], str] | None:
        """How many of each column's unit make the base unit, and who says so, if anyone does."""
        units, who = [self.name(k).unit for k in columns], "the header"
        if stated := self.stated.unit(dimension):
            units, who = [stated], f"--{dimension}-unit"
        elif not any(units):
            units, who = self.remarks.units(dimension), "a line above the header"
        spelled = list(dict.fromkeys(filter(None, units)))
        sizes = {unit: per_base(unit, dimension) or 0.0 for unit in spelled}
        advice = f"say which it is, as in {flag(f'{dimension}_unit', _EXAMPLES[dimension])}"
        if unknown := [unit for unit, size in sizes.items() if not size]:
            cause = f"{who} gives {unknown[0]!r}, which is not a known unit of {dimension}"
            raise DataError(self.source, f"{cause}: {advice}")
        if not sizes:
            return None
        why = f"in {' and '.join(spelled)}, as {who} says"
        if len(set(sizes.values())) == 1:
            return [sizes[spelled[0]]] * len(columns), why
        if who != "the header" or not all(units):
            raise DataError(self.source, f"{who} gives both {' and '.join(spelled)}: {advice}")
        return [sizes[unit] for unit in units], why

    def is_numeric(self, column: int) -> bool:
        return self.cells[column].dtype != object

    def text(self, column: int) -> np.ndarray:
        """A column's cells as they are written, less the spaces around them."""
        cells = self.cells[column]
        if self.body and pd.api.types.infer_dtype(cells, skipna=False) != "string":
            cells = self.body.as_written(column)
        codes, distinct = pd.factorize(cells[self.rows], use_na_sentinel=False)
        return np.array([str(cell).strip() for cell in distinct], object)[codes]

    def _converted(self, column: int) -> tuple[Any, Mask]:
        """A column of text as numbers, and where a cell is neither a number nor missing."""
        text = pd.Series(self.cells[column][self.rows]).fillna("").astype(str).str.strip()
        other_mark = "." if self.body and self.body.layout.decimal == "," else ","
        odd = text[text.str.contains(other_mark, regex=False)]
        values = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
        if len(odd) and odd.str.fullmatch(THOUSANDS).all():
            values[odd.index] = np.nan
        return values.to_numpy(), (values.isna() & ~text.isin(MISSING)).to_numpy()

    def values(self, column: int) -> Float[np.ndarray, " rows"]:
        """A column's numbers, with NaN for any other cell."""
        cells = (
            self.cells[column][self.rows] if self.is_numeric(column) else self._converted(column)[0]
        )
        return cells.astype(np.float64, copy=False)

    def faulty(self, column: int) -> Mask:
        """Where a cell holds something that is no number."""
        return np.zeros(len(self), bool) if self.is_numeric(column) else self._converted(column)[1]

    def missing(self, columns: Sequence[int]) -> Mask:
        """Where all of these columns are empty, NaN or infinite."""
        missing = np.ones(len(self), bool)
        for k in columns:
            if missing.any():
                missing &= ~np.isfinite(self.values(k)) & ~self.faulty(k)
        return missing

    def filled(self, columns: Sequence[int]) -> "Table":
        """Without the rows where all of these columns are missing, which are counted aloud."""
        missing = self.missing(columns)
        self.refuse(missing & missing.all(), "every row is empty")
        if missing.any():
            self.warn(f"dropped {missing.sum()} row(s) with no values")
        return self.take(~missing)

    def column(self, index: int) -> np.ndarray:
        """Numbers if the column has nothing else, with NaN where one is missing; or else text."""
        if self.is_numeric(index):
            return self.cells[index][self.rows]
        values, faulty = self._converted(index)
        if not faulty.any():
            return values
        return (
            pd.Series(self.cells[index][self.rows]).fillna("").astype(str).str.strip().to_numpy(str)
        )

    def refuse_cells(self, column: int, bad: Mask) -> None:
        """Raise at the first bad cell, and quote it."""
        if bad.any():
            cell = self.take(bad).text(column)[0][:60]
            what = f"holds {cell!r}, which is not a finite number" if cell else "is empty"
            if re.fullmatch(THOUSANDS, cell):
                what = f"holds {cell!r}: save it with one decimal mark, and none for thousands"
            self.refuse(bad, f"column {column + 1} {what}")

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
