"""Which rows of a table are usable. Those that are not are counted aloud."""

from collections.abc import Sequence

import numpy as np

from manijax.data.tabular import Mask, Table

# In a table to score, so many faulty rows are no longer typos, but a misreading.
_MOST_FAULTY = 0.25


class RowFilter:
    """The rows that are still ``kept``. In a table that ``is_scored``, a few may be faulty."""

    def __init__(self, table: Table, is_scored: bool = False) -> None:
        self.table = table
        self.is_scored = is_scored
        self.kept = np.ones(len(table), bool)

    def drop(self, bad: Mask, what: str, marks: Sequence[str] = ()) -> None:
        """Leave rows out. Each is counted once, under its first cause."""
        bad = bad & self.kept
        if not bad.any():
            return
        self.kept &= ~bad
        if marks:
            what += f" ({', '.join(marks)})"
        if not self.kept.any():
            raise self.table.header.error(f"has no usable row, but {bad.sum():,} {what}")
        first = self.table.lines[bad.argmax()]
        self.table.repair(f"left out {bad.sum():,} {what}, the first in line {first}")

    def excuse(self, bad: Mask, cause: str) -> Mask:
        """Leave out a few faulty rows of a table to score. Returns those that must be refused."""
        count = self.kept.sum()
        if self.is_scored and (bad & self.kept).sum() <= max(_MOST_FAULTY * count, 1) < count:
            self.drop(bad, f"row(s) where {cause}")
        return bad & self.kept

    def reject(self, bad: Mask, cause: str, advice: str) -> None:
        self.table.refuse(self.excuse(bad, cause), f"{cause}: {advice}")

    def reject_cells(self, column: int, bad: Mask, advice: str = "") -> None:
        cause = f"column {column + 1} holds no number"
        self.table.refuse_cells(column, self.excuse(bad, cause), advice)
