"""A table's rows without what lies between them, each with its line number, for pandas to parse."""

import io
import itertools
import re
import warnings
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from manijax._core.errors import DataError
from manijax.data.tabular.cells import COMMENT, MISSING, is_blank, is_value
from manijax.data.tabular.dialect import Dialect
from manijax.data.tabular.heading import count_understood, uncommented
from manijax.data.tabular.text import MAX_LINE, UNDECODED, Text

_BLOCK = 4096
_OPEN_QUOTE = re.compile(r'(?:^|[,;|\t ])"(?:[^"]|"")*+\Z')


def records(lines: Iterable[str], skip: int, has_second_lines: bool) -> Iterator[tuple[int, str]]:
    """Each line after ``skip`` by its number, with the next ones that a quoted cell runs over."""
    numbered = itertools.islice(enumerate(lines, 1), skip, None)
    for number, line in numbered:
        if '"' in line and line.count('"') % 2 and _OPEN_QUOTE.search(line):
            for _, more in () if COMMENT.match(line) else numbered:
                line += more
                if more.count('"') % 2 or len(line) > MAX_LINE:
                    break
        yield number, line
        if has_second_lines and not COMMENT.match(line):
            next(numbered, None)


class Body:
    """The rows of a file. ``heading`` has the header's lines, which recur where files were joined.

    Attributes:
        skipped: how many lines of each kind were left out.
        undecoded: the first row with bytes that are not in the encoding.
    """

    def __init__(self, text: Text, dialect: Dialect, heading: Collection[str]) -> None:
        self.text = text
        self.dialect = dialect
        self.heading = heading
        self.lines = array("i")
        self.skipped: Counter[str] = Counter()
        self.undecoded: int | None = None
        self._rows = io.BytesIO()

    def collect(self, numbered: Iterator[tuple[int, str]]) -> None:
        """Gather the rows, a block at a time."""
        while block := dict(itertools.islice(numbered, _BLOCK)):
            if not self._is_regular(block.values()):
                block = {k: row for k, line in block.items() if (row := self._row(line, k))}
            self._rows.write("".join(block.values()).encode("utf-8", "backslashreplace"))
            self.lines.extend(block)

    def _is_regular(self, lines: Collection[str]) -> bool:
        """Whether each line is plainly one row, as in most blocks."""
        separator = self.dialect.separator
        whole = "".join(lines)
        if not whole.isascii() and (separator == " " or UNDECODED.search(whole)):
            return False
        has_comment = any(mark in whole for mark in "#%/`") and any(map(COMMENT.match, lines))
        if has_comment or any(line in lines for line in self.heading):
            return False
        if '"' in whole:
            whole = re.sub(rf'"(?<![^{separator}\n]")[^"\n]*"("[^"\n]*")*', "text", whole)
            lines = io.StringIO(whole).readlines()
        if separator == " ":
            return '"' not in whole and set(map(len, map(str.split, lines))) == {self.dialect.width}
        counts = {line.count(separator) + 1 for line in lines}
        return '"' not in whole and counts == {self.dialect.width} and "\n" not in lines

    def _row(self, line: str, number: int) -> str:
        """A line with the table's number of cells, or nothing if it is no row."""
        dialect = self.dialect
        if line in self.heading:
            self.skipped["line(s) that repeat the header"] += 1
            return ""
        if dialect.is_comment(line):
            self._check_comment(dialect.cut(uncommented(line)), number)
            return ""
        if "\n" in line[:-1] and sum(map(dialect.is_whole, line.replace('"', "").split("\n"))) > 1:
            raise DataError(self.text.source, "has a quotation mark that is not closed", number)
        if self.undecoded is None and UNDECODED.search(line):
            self.undecoded = number
        row = dialect.cut(line)
        if len(row) == dialect.width and not line.isspace():
            return line
        if is_blank(line):
            self.skipped["empty row(s)"] += 1
            return ""
        # Trackers write a time with nothing after it where they lost the body.
        is_time_alone = dialect.width > 4 and is_value(row[0]) and not any(row[2:])
        if not (dialect.fits(row) or is_time_alone):
            advice = "write every cell, and quote any that holds the separator"
            cause = f"expected {dialect.width} columns, found {len(row)}: {advice}"
            raise DataError(self.text.source, cause, number)
        padded = [*row, *[""] * dialect.width][: dialect.width]
        return dialect.separator.join('"' + cell.replace('"', '""') + '"' for cell in padded) + "\n"

    def _check_comment(self, row: list[str], number: int) -> None:
        if not self.dialect.fits(row):
            return
        if count_understood(row) >= min(4, max(self.dialect.width, 2)):
            cause = "names the columns anew: split the file there"
            raise DataError(self.text.source, cause, number)
        if self.dialect.resembles_row(row):
            self.skipped["comment(s) that look like rows"] += 1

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
        mixed = [k for k in sorted(others) if columns[k].dtype.kind not in "iuf"]
        for k, column in zip(mixed, self.as_written(mixed) if mixed else ()):
            columns[k] = column
        return columns

    def as_written(self, columns: list[int]) -> list[np.ndarray]:
        frame = self._parse(usecols=columns, dtype=object, na_filter=False)
        return [frame[k].to_numpy() for k in columns]

    def blocks_as_written(self, size: int) -> Iterator[pd.DataFrame]:
        return self._parse(dtype=object, na_filter=False, chunksize=size)
