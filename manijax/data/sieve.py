"""Which rows of a table hold a usable point. Those that do not are counted aloud."""

import numpy as np
import pandas as pd

from manijax._core.errors import DataError
from manijax.data import marks, rotations
from manijax.data.factors import LARGEST, Factor, compass, heading, of_words
from manijax.data.table import Mask, Table
from manijax.data.units import dimension_of

# In a table to score, so many faulty rows are no longer typos, but a misreading.
_MOST_FAULTY = 0.25


class Sieve:
    """The rows that are still usable. Each that is left out is counted aloud, under one cause."""

    def __init__(self, table: Table) -> None:
        self.table, self.kept = table, np.ones(len(table), bool)

    def drop(self, bad: Mask, cause: str, *, where: bool = True) -> None:
        if (bad := bad & self.kept).any():
            self.kept &= ~bad
            if not self.kept.any():
                raise DataError(self.table.source, f"has no usable row, but {bad.sum():,} {cause}")
            first = f", the first in line {self.table.lines[bad.argmax()]}" * where
            self.table.warn(f"left out {bad.sum():,} {cause}{first}")


def _missing(table: Table, factor: Factor) -> tuple[Mask, list[str]]:
    """Where a part of the point is empty, or is a mark such as 999 or VRB; and those marks."""
    found, seen = np.any([table.missing([k]) for k in factor.columns], 0), []
    has_angles = factor.form in ("place", "trend", "torus", "angles")
    limits = LARGEST.get(factor.form, [360] * len(factor.columns))
    for k, largest in zip(factor.columns, limits) if has_angles else ():
        values = table.values(k)
        is_mark = marks.among_angles(values, largest)
        lone = marks.lone_negatives(np.where(is_mark, np.nan, values))
        if factor.form in ("trend", "torus") and lone.any() and (values > 0).sum() >= 20:
            cause = (
                f"{values[lone][0]:g} was read as an angle, but {heading(table, k)} has no other"
            )
            table.doubt(f"{cause} negative one: empty those cells if it marks a missing value")
        seen += [f"{value:g}" for value in np.unique(values[is_mark])]
        found |= is_mark
        if k in factor.bearings and (is_stray := of_words(table, k, marks.is_stray, False)).any():
            seen += [repr(word[:20]) for word in pd.unique(table.take(is_stray).text(k))[:5]]
            found |= is_stray
    return found, list(dict.fromkeys(seen))


def _faulty(table: Table, factor: Factor) -> Mask:
    """Where `point_reading.read` would refuse a row."""
    if len(factor.columns) == 1 and factor.form == "matrix":
        return np.zeros(len(table), bool)
    values = np.stack([table.values(k) for k in factor.columns], 1)
    for at, k in enumerate(factor.bearings):
        values[np.isfinite(compass(table, k)), at] = 0
    bad = ~np.isfinite(values).all(1)
    values = np.clip(np.nan_to_num(values), -1e6, 1e6)
    if factor.form in ("place", "trend") and not table.stated.angle_unit:
        is_plain = all(dimension_of(table.name(k).unit) is None for k in factor.columns)
        bad |= (np.abs(values) > LARGEST[factor.form]).any(1) & is_plain
        bad |= (values[:, 1] < 0) & ("dip" in factor.roles)
    elif factor.form == "vector":
        bad |= ~values.any(1)
    elif factor.form == "quaternion":
        bad |= np.abs(np.linalg.norm(values, axis=1) - 1) > rotations.WRONG
    elif factor.form == "matrix":
        m = values.reshape(-1, 3, 3)
        bad |= np.abs(m.mT @ m - np.eye(3)).max((1, 2)) > rotations.WRONG
        bad |= np.linalg.det(m) < 0
    return bad


def drop_unusable(sieve: Sieve, factor: Factor, is_scored: bool) -> None:
    what = "angle" if factor.form == "torus" else factor.kind
    absent, seen = _missing(sieve.table, factor)
    sieve.drop(absent, f"row(s) with a missing {what}" + f" ({', '.join(seen)})" * bool(seen))
    if is_scored:
        bad, count = _faulty(sieve.table, factor) & sieve.kept, sieve.kept.sum()
        if bad.sum() <= max(_MOST_FAULTY * count, 1) < count:
            sieve.drop(bad, f"row(s) whose cells are no {what}")
