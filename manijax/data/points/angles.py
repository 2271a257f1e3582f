"""A column of angles: numbers, ``28.5°N`` and compass points; and the marks of missing ones."""

import math
import re

import numpy as np

from manijax.data.points.row_filter import RowFilter
from manijax.data.schema.layout import Factor
from manijax.data.schema.units import DEGREES
from manijax.data.tabular import Mask, Values
from manijax.data.tabular.cells import ANGLE, compass_point

_MARKS = (99, 99.9, 99.99, 777, 888, 990, 999, 999.9, 999.99, 8888, 9999, 9999.9, 32767, 32768)
# These mark nothing but angles. DSSP writes 360.
_ANGLE_MARKS = (-1, -9, -9.9, -9.99, 360)
# The degrees that each column of a form stays within.
LARGEST = {"place": (90, 360), "trend": (360, 90)}
# A word such as VRB or calm says that there is no angle. One with a digit is a typo. And O is east
# or west by the language, so must not just be lost.
_MEANT_AS_ANGLE = re.compile(r"(?i)\d|^[NSEWOZ]{1,3}$")


def is_mark(values: Values) -> Mask:
    """Where a number is one that people write for a missing value."""
    return np.isin(np.abs(values), (*_MARKS, 99999, 999999)) | (np.abs(values) >= 1e20)


def _marked(values: Values, per_degree: float, largest: float) -> Mask:
    """The marks outside the range that the other angles keep to: 0° to 360°, ±180° or ±90°."""
    is_suspect = is_mark(values) | np.isin(values, _ANGLE_MARKS)
    degrees = values / per_degree
    low = np.nanmin(degrees[~is_suspect], initial=0)
    high = np.nanmax(degrees[~is_suspect], initial=0)
    if max(-low, high) > largest + 1e-9:
        return np.zeros(len(values), bool)
    is_outside = np.abs(degrees) > largest + 1e-9
    if low == 0 and high > 180:
        is_outside |= degrees < 0
    elif low < 0 and high <= 180:
        is_outside |= degrees > 180
    return is_suspect & is_outside


def _degrees(cell: str, sides: str, decimal: str) -> float:
    """Of ``28°30'N``, where ``sides`` are the letters for positive and negative. Or else NaN."""
    match = ANGLE.fullmatch(cell)
    if not match or (decimal == "." and "," in cell):
        return math.nan
    letter = (match["before"] or "") + (match["after"] or "")
    written = (match[part] or "0" for part in ("degrees", "minutes", "seconds"))
    degrees, minutes, seconds = (float(part.replace(",", ".")) for part in written)
    has_minus = match["sign"] in ("-", "−")
    # The letter must be the column's own, and must not deny a minus sign.
    is_clear = letter in list(sides[has_minus:]) if letter else match["minutes"]
    if not is_clear or max(minutes, seconds) >= 60:
        return math.nan
    size = degrees + minutes / 60 + seconds / 3600
    return -size if has_minus or letter in ("S", "W") else size


def read_angles(rows: RowFilter, factor: Factor, at: int) -> tuple[Values, bool]:
    """One of a factor's columns, in its unit; and whether it has compass points.

    Rows with no angle are left out, and a typo is NaN.
    """
    table = rows.table
    column = factor.columns[at]
    per_degree = factor.per_radian[at] / DEGREES
    largest = LARGEST[factor.form][at] if factor.form in LARGEST else 360
    values = table.values(column)
    missing = _marked(values, abs(per_degree), largest)
    marks = [*table.marks(column), *(f"{value:g}" for value in np.unique(values[missing]))]
    missing |= table.missing([column])
    has_compass = False
    if len(words := np.flatnonzero(table.faulty(column))):
        some = table.take(words)
        sides = ("NS", "EW")[at] if factor.form == "place" else ""
        degrees = some.map_text(column, lambda cell: _degrees(cell, sides, table.decimal))
        if sides and (some.map_text(column, lambda cell: sides[1] in cell) & (degrees < 0)).any():
            # Beside 12.3W, a bare 12.3 may be either.
            values[values > 0] = np.nan
        if factor.form in ("torus", "trend") and largest == 360:
            bearings = 22.5 * some.map_text(column, compass_point).astype(float)
            has_compass = bool(np.isfinite(bearings).any())
            degrees = np.where(np.isnan(bearings), degrees, bearings)
            is_none = np.isnan(degrees) & ~some.map_text(column, _MEANT_AS_ANGLE.search).astype(
                bool
            )
            missing[words[is_none]] = True
            marks += [repr(word[:20]) for word in dict.fromkeys(some.text(column)[is_none])][:5]
        values[words] = degrees * per_degree
    what = "angle" if factor.form == "torus" else factor.kind
    rows.drop(missing, f"row(s) with a missing {what}", marks)
    return values, has_compass
