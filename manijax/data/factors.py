"""One factor of a table's space, such as a place or a rotation, and the columns that hold it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from jaxtyping import Float

from manijax._core.errors import DataError
from manijax.data import crystals, marks
from manijax.data.names import parse
from manijax.data.roles import RotationColumns
from manijax.data.table import Table

Form = Literal["place", "vector", "trend", "torus", "quaternion", "matrix", "angles", "rotvec"]
ROTATIONS = ("quaternion", "matrix", "angles", "rotvec")
# One of ``layout["factors"]``.
Entry = dict[str, Any]
# How a table's columns became points, as JSON.
Layout = dict[str, Any]

# The roles of an angle without a sign, which is doubled so that its two ends are one point.
AXIAL = ("axial",)
# A plane's pole lies so far clockwise of its strike, or of its dip's direction.
TO_POLE = {"strike": -math.pi / 2, "dipdir": math.pi}
# The degrees that each column of a form stays within.
LARGEST = {"place": (90, 360), "trend": (360, 90)}


@dataclass(frozen=True)
class Factor:
    """Some columns of a table, in their form's order.

    ``like`` is how the same columns were read when a model was fitted, for what this table leaves
    unsaid. ``crystal`` has the facts of a phase.
    """

    kind: str
    form: Form
    columns: Sequence[int]
    why: str
    roles: Sequence[str] = ()
    like: Entry = field(default_factory=dict)
    crystal: Entry = field(default_factory=dict)

    @property
    def bearings(self) -> Sequence[int]:
        """The columns that may hold words."""
        return {"torus": self.columns, "trend": self.columns[:1]}.get(self.form, ())


def heading(table: Table, column: int) -> str:
    """A column's name in a file that is written, with the unit that stood in a row below it."""
    name = table.name(column)
    if not name.text:
        return f"column_{column + 1}"
    return f"{name.text} [{name.unit}]" if name.unit != parse(name.text).unit else name.text


def of_words(table: Table, column: int, meaning: Callable[[str], Any], blank: Any) -> np.ndarray:
    """The meaning of each cell that holds a word, and ``blank`` for the others."""
    found = np.full(len(table), blank)
    if (is_word := table.faulty(column)).any():
        codes, words = pd.factorize(table.take(is_word).text(column))
        found[is_word] = np.array([meaning(word) for word in words])[codes]
    return found


def compass(table: Table, column: int) -> Float[np.ndarray, " rows"]:
    """Radians where a cell is a compass point, and NaN elsewhere."""
    return of_words(table, column, marks.compass, np.nan)


def axes(entry: Entry) -> Float[np.ndarray, "3 3"]:
    return crystals.to_file_axes(entry.get("lattice", ()), entry.get("x_along", "a"))


def of_rotation(table: Table, rotation: RotationColumns) -> Factor:
    if None in rotation.columns:
        cause = "a rotation with a part that is none has no density among all rotations"
        raise DataError(table.source, f"{cause}: give its angles with --angles")
    return Factor("rotation", rotation.form, rotation.used, rotation.why, rotation.roles)
