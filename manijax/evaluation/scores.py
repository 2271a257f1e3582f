"""The table of scores, in which a model stands beside the simple methods."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

Row = TypeVar("Row")


class Column(NamedTuple):
    """A heading, and the format of the numbers below it, such as ``"{:.1%}"``."""

    heading: str
    format: str


@dataclass(frozen=True)
class ScoreTable:
    """Scores by row and key. ``print`` and ``rich.print`` show those whose key has a column.

    A column that no row has is left out, and a cell that a row lacks is blank.
    """

    rows: Mapping[str, Mapping[str, float]]
    columns: Mapping[str, Column]
    title: str = ""
    note: str = ""

    def metrics(self) -> dict[str, float]:
        """Every score, in a flat map from ``"row/key"``."""
        flat: dict[str, float] = {}
        for name, row in self.rows.items():
            flat |= {f"{name}/{key}": value for key, value in row.items()}
        return flat

    def __rich__(self) -> Group:
        keys = [key for key in self.columns if any(key in row for row in self.rows.values())]
        table = Table(box=None, pad_edge=False)
        table.add_column(overflow="fold")
        for key in keys:
            table.add_column(Text(self.columns[key].heading), justify="right")
        for name, row in self.rows.items():
            cells = [
                self.columns[key].format.format(row[key]) if key in row else "" for key in keys
            ]
            table.add_row(Text(name), *map(Text, cells))
        parts: list[Text | Table] = [Text(self.title, "italic"), table, Text(self.note)]
        return Group(*filter(None, parts))

    def __str__(self) -> str:
        text = io.StringIO()
        Console(file=text, width=1000, color_system=None, force_jupyter=False).print(self)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def spaced(rows: Mapping[str, Row]) -> dict[str, Row]:
    """Rows named for a reader: ``constant_velocity`` becomes ``constant velocity``."""
    return {name.replace("_", " "): row for name, row in rows.items()}
