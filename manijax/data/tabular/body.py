"""A table's rows without what lies between them, each with its line number, for pandas to parse."""

import io
import itertools
import re
import warnings
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from manijax._core.errors import DataError
from manijax.data.tabular import cells
from manijax.data.tabular.cells import COMMENT, MISSING, is_value
from manijax.data.tabular.dialect import Dialect
from manijax.data.tabular.heading import count_understood
from manijax.data.tabular.text import UNDECODED, Text

_BLOCK = 1_000_000
# A comment or a rule has one of these.
_OTHER_LINES = ("#", "%", "//", "`", "---", "===")
_MINUS = re.compile(r"−(?=[\d.,])|(?<![^\s,;|])–(?=\d)")


@dataclass(eq=False)
class Body:
    """The rows of a file.

    Attributes:
        has_hashed_rows: a line that starts with # may be a row.
        heading: the lines that name the columns, which come again where files were joined.
        skipped: how many lines of each kind were left out.
        undecoded: the first row with bytes that are not in the encoding.
    """

    text: Text
    dialect: Dialect
    has_hashed_rows: bool
    heading: Sequence[str]
    lines: array = field(default_factory=lambda: array("i"))
    skipped: Counter[str] = field(default_factory=Counter)
    undecoded: int | None = None
    _rows: io.BytesIO = field(default_factory=io.BytesIO)

    def collect(self, start: int, has_second_lines: bool) -> None:
        """Gather the rows from line ``start`` on."""
        with self.text.open() as file:
            for _ in itertools.islice(file, start - 1):
                pass
            if has_second_lines:
                for number, line in itertools.islice(enumerate(file, start), 0, None, 2):
                    self._add_each(iter([line]), iter(()), number)
            while block := file.readlines(_BLOCK):
                if self._is_regular(block):
                    self._rows.write("".join(block).encode())
                    self.lines.extend(range(start, start + len(block)))
                    start += len(block)
                else:
                    start = self._add_each(iter(block), file, start)

    def _is_regular(self, block: list[str]) -> bool:
        """Whether each line is plainly one row. Most blocks are so."""
        whole = "".join(block)
        separator = self.dialect.separator
        if not whole.isascii() and (
            separator == " " or _MINUS.search(whole) or UNDECODED.search(whole)
        ):
            return False
        may_have_others = any(mark[0] in whole and mark in whole for mark in _OTHER_LINES)
        if may_have_others and any(COMMENT.match(line) or cells.is_blank(line) for line in block):
            return False
        if any(line in whole for line in self.heading):
            return False
        if '"' in whole:
            whole = re.sub(rf'"(?<![^{separator}\n]")[^"\n]*"("[^"\n]*")*', "text", whole)
            block = io.StringIO(whole).readlines()
        if '"' in whole or (separator == " " and ":" in whole):
            return False
        if separator == " ":
            return set(map(len, map(str.split, block))) == {self.dialect.width}
        return {line.count(separator) for line in block} == {self.dialect.width - 1}

    def _add_each(self, block: Iterator[str], rest: Iterator[str], number: int) -> int:
        """Add a block's rows one at a time. Returns the next line's number."""
        for line in block:
            if self._is_skipped(line, number):
                number += 1
                continue
            record = cells.whole_record(line, itertools.chain(block, rest)).rstrip("\n")
            if (row := self._row(record, number)) is None:
                self.skipped["empty row(s)"] += 1
            else:
                self._rows.write(row.encode(errors="backslashreplace") + b"\n")
                self.lines.append(number)
            number += record.count("\n") + 1
        return number

    def _is_skipped(self, line: str, number: int) -> bool:
        """Whether a line is a comment, or the header again. One that could matter is counted."""
        if line.rstrip("\n") in self.heading:
            self.skipped["line(s) that repeat the header"] += 1
            return True
        if not COMMENT.match(line) or (self.has_hashed_rows and self.dialect.is_hashed_row(line)):
            return False
        row = self.dialect.cut(line.lstrip("#%/ "))
        if self.dialect.fits(row) and count_understood(row) >= min(4, max(self.dialect.width, 2)):
            cause = "names the columns anew: split the file there"
            raise DataError(self.text.source, cause, number)
        if self.dialect.fits(row) and self.dialect.resembles_row(row):
            self.skipped["comment(s) that look like rows"] += 1
        return True

    def _row(self, record: str, number: int) -> str | None:
        """A record with the table's number of cells, or None if it is blank."""
        separator = self.dialect.separator
        if '"' in record:
            self._check_quotes(record, number)
        if not record.isascii():
            record = _MINUS.sub("-", record)
            if self.undecoded is None and UNDECODED.search(record):
                self.undecoded = number
        if separator == " ":
            record = cells.squeezed(record)
        row = self.dialect.cut(record) if '"' in record else record.split(separator)
        width = self.dialect.width
        if cells.is_blank(record) and (len(row) != width or not record or "---" in record):
            return None
        if len(row) == width:
            return record
        row = [cell.strip() for cell in row]
        # Trackers write a time with nothing after it where they lost the body.
        is_time_alone = width > 4 and is_value(row[0]) and not any(row[2:])
        if not (self.dialect.fits(row) or is_time_alone):
            advice = "write every cell, and quote any that holds the separator"
            cause = f"expected {width} columns, found {len(row)}: {advice}"
            raise DataError(self.text.source, cause, number)
        padded = [*row, *[""] * width][:width]
        return separator.join('"' + cell.replace('"', '""') + '"' for cell in padded)

    def _check_quotes(self, record: str, number: int) -> None:
        """A stray quotation mark must not swallow rows."""
        quoted = [part for part in record.split('"')[1::2] if "\n" in part]
        lines = (self.dialect.cut(line) for part in quoted for line in part.split("\n"))
        enough = max(len(self.dialect.numeric), 2)
        is_open = cells.whole_record(record, iter("?")) != record
        if is_open or any(sum(map(is_value, row)) >= enough for row in lines):
            raise DataError(self.text.source, "has a quotation mark that is not closed", number)

    def _parse(self, **how: Any) -> Any:
        self._rows.seek(0)
        return pd.read_csv(
            self._rows,
            sep=r"\s+" if self.dialect.separator == " " else self.dialect.separator,
            header=None,
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            **how,
        )

    def columns(self) -> list[np.ndarray]:
        """Each column: as numbers if all its cells are numbers or missing, and else as text."""
        # Among words, NA is a word.
        worded = self.dialect.worded
        others = set(range(self.dialect.width)) - worded
        # A column that turns to text after many rows is read again below.
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = self._parse(
                decimal=self.dialect.decimal,
                dtype=dict.fromkeys(worded, object),
                na_values=dict.fromkeys(others, MISSING) if worded else MISSING,
            )
        columns = [column.to_numpy() for _, column in frame.items()]
        mixed = [
            k for k, one in enumerate(columns) if one.dtype.kind not in "iuf" and k not in worded
        ]
        for k, column in zip(mixed, self.as_written(mixed) if mixed else ()):
            columns[k] = column
        return columns

    def as_written(self, columns: list[int]) -> list[np.ndarray]:
        frame = self._parse(usecols=columns, dtype=object, na_filter=False)
        return [frame[k].to_numpy() for k in columns]

    def blocks_as_written(self, size: int) -> Iterator[pd.DataFrame]:
        return self._parse(dtype=object, na_filter=False, chunksize=size)
