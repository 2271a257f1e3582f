"""A table's rows, parsed a block at a time, each with its line number."""

import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from manijax._core.errors import DataError
from manijax.data.layout import (
    COMMENT,
    DATE_AND_TIME,
    MISSING,
    Layout,
    cut,
    is_blank,
    is_value,
    whole_record,
)
from manijax.data.text import UNDECODED, Text

Lines = Int[np.ndarray, " rows"]
_BLOCK = 4_000_000


def is_hashed_row(line: str, layout: Layout) -> bool:
    """Whether a line that starts with # has a row's cells, as one with the id ``#1`` has."""
    if not re.match(r'\s*"?#[^\s#]', line):
        return False
    return layout.is_whole_row(["0", *cut(line, layout.separator)[1:]]) and any(layout.numeric[1:])


@dataclass(frozen=True)
class Rows:
    """The lines of ``text`` from number ``start`` on. With ``hashed``, a row may start with #."""

    text: Text
    layout: Layout
    start: int
    hashed: bool
    # The first row with bytes that are not in the encoding, once it is read.
    undecoded: list[int] = field(default_factory=list)

    def read(self, capacity: int) -> tuple[list[np.ndarray], Lines, Counter[str]]:
        """Each column, as numbers where it can be; the rows' lines; and the lines skipped."""
        skipped: Counter[str] = Counter()
        columns: list[np.ndarray] = []
        lines, size = np.empty(capacity, np.int32), 0
        # Among words, NA is a word.
        missing = {k: [] if worded else MISSING for k, worded in enumerate(self.layout.worded)}
        words = {k: object for k, worded in enumerate(self.layout.worded) if worded}
        for cells, numbers in self._blocks(skipped, na_values=missing, dtype=words):
            block = [cells[k].to_numpy() for k in cells]
            # Filled in place, since joining the blocks would need the memory twice.
            columns = columns or [np.empty(capacity, values.dtype) for values in block]
            for k, values in enumerate(block):
                columns[k] = columns[k].astype(np.result_type(columns[k], values), copy=False)
                columns[k][size : size + len(values)] = values
            lines[size : size + len(numbers)] = numbers
            size += len(numbers)
        columns = [column[:size] for column in columns]
        for k, column in enumerate(columns):
            # Words that first come late were read among numbers, whose spelling is lost.
            if column.dtype == object and not (self.layout.numeric[k] or self.layout.worded[k]):
                columns[k] = self.as_written(k)
        return columns, lines[:size], skipped

    def as_written(self, column: int) -> np.ndarray:
        """One column's cells as text, from the file again."""
        blocks = self._blocks(Counter(), dtype={column: object}, na_values={column: []})
        return np.concatenate([cells[column].fillna("").to_numpy() for cells, _ in blocks])

    def written(self) -> Iterator[tuple[pd.DataFrame, Lines]]:
        """Every cell as text, from the file again, a block of rows at a time."""
        return self._blocks(Counter(), dtype=object, na_filter=False)

    def _blocks(self, skipped: Counter[str], **how: Any) -> Iterator[tuple[pd.DataFrame, Lines]]:
        with self.text.open() as file:
            number = self.start
            for _ in itertools.islice(file, number - 1):
                pass
            while block := (file.read(_BLOCK) + file.readline()).removeprefix("\ufeff"):
                cells = self._parse_regular(block, how)
                if cells is not None:
                    yield cells, np.arange(number, number + len(cells))
                    number += len(cells)
                    continue
                rows, number = self._tidy(io.StringIO(block), file, number, skipped)
                if rows:
                    yield self._parse("\n".join(rows.values()), how), np.array(list(rows))

    def _parse(self, body: str, how: dict[str, Any]) -> pd.DataFrame:
        separator = self.layout.separator
        return pd.read_csv(
            io.BytesIO(
                re.sub(r"−(?=[\d.,])", "-", body).encode() if "−" in body else body.encode()
            ),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            decimal=self.layout.decimal if separator != "," else ".",
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            low_memory=False,
            **how,
        )

    def _parse_regular(self, body: str, how: dict[str, Any]) -> pd.DataFrame | None:
        """The block, if each line is plainly one row of the right width. Most blocks are."""
        width, separator = self.layout.width, self.layout.separator
        count = body.count("\n") + (not body.endswith("\n"))
        marks = ["#", "%", "//", "`"] + [":"] * (separator == " ")
        if not body.isascii() or any(mark[0] in body and mark in body for mark in marks):
            return None
        if separator != " " and body.count(separator) != count * (width - 1):
            return None
        try:
            cells = self._parse(body, how)
        except (pd.errors.ParserError, pd.errors.EmptyDataError):
            return None
        if cells.shape != (count, width):
            return None
        # pandas refuses a long row, but fills a short one.
        if (
            separator == " "
            and (unsure := cells[width - 1].isna() | (cells[width - 1] == "")).any()
        ):
            lines = itertools.compress(io.StringIO(body), unsure)
            return cells if all(len(line.split()) == width for line in lines) else None
        return cells

    def _tidy(
        self, block: IO[str], file: IO[str], number: int, skipped: Counter[str]
    ) -> tuple[dict[int, str], int]:
        """A block's rows by line number, each of the right width; and the next line's number."""
        rows = {}
        separator, width = self.layout.separator, self.layout.width
        for line in block:
            at, number = number, number + 1
            if COMMENT.match(line):
                is_row = is_hashed_row(line, self.layout)
                if not (is_row and self.hashed):
                    skipped["line(s) that start with # and look like rows"] += is_row
                    continue
            if '"' in line:
                line = whole_record(line, itertools.chain(block, file))
                number += self._check_quotes(line, at)
            line = line.rstrip("\n")
            if not line.isascii() and UNDECODED.search(line):
                self.undecoded[:] = self.undecoded or [at]
                line = line.encode(errors="backslashreplace").decode()
            if separator == " ":
                line = DATE_AND_TIME.sub("T", line) if ":" in line else line
                line = " ".join(line.split())
            found = len(cut(line, separator)) if '"' in line else line.count(separator) + 1
            if found == width and line.strip():
                rows[at] = line
            elif is_blank(line):
                skipped["empty row(s)"] += 1
            else:
                rows[at] = self._to_width(line, at)
        return rows, number

    def _check_quotes(self, record: str, number: int) -> int:
        """How many more lines a record takes. A stray quotation mark must not swallow rows."""
        record, separator = record.rstrip("\n"), self.layout.separator
        quoted = (part for part in record.split('"')[1::2] if "\n" in part)
        lines = (line for part in quoted for line in part.split("\n"))
        counts = (sum(map(is_value, cut(line, separator))) for line in lines)
        # A closed record leaves the line after it alone.
        still_open = whole_record(record, iter("?")) != record
        if still_open or any(count >= max(sum(self.layout.numeric), 2) for count in counts):
            raise DataError(self.text.source, "has a quotation mark that is not closed", number)
        return record.count("\n")

    def _to_width(self, line: str, number: int) -> str:
        """A row with separators to spare or lacking at its end, or a time with nothing after it."""
        separator, width = self.layout.separator, self.layout.width
        cells = cut(line, separator)
        time_alone = width > 4 and is_value(cells[0]) and not any(cells[2:])
        if not (self.layout.has_width(cells) or time_alone):
            cause = f"expected {width} columns, found {len(cells)}"
            raise DataError(self.text.source, cause, number)
        quoted = ('"' + cell.replace('"', '""') + '"' for cell in [*cells, *[""] * width][:width])
        return separator.join(quoted)
