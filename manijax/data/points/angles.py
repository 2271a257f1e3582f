"""A column of angles: numbers, ``28.5°N`` and compass points; and the marks of missing ones."""

import math
import re
from typing import NamedTuple

import numpy as np

from manijax._core.errors import option
from manijax.data.schema.units import DEGREES
from manijax.data.tabular import Mask, Table, Values
from manijax.data.tabular.cells import ANGLE, compass_point

_MARKS = (99, 99.9, 99.99, 990, 999, 999.9, 999.99, 9999, 9999.9, 99999, 999999)
_MORE_MARKS = (777, 888, 8888, 32767, 32768)
_NEGATIVE_MARKS = (-1, -9, -9.9, -9.99)


class Angles(NamedTuple):
    """``values`` are in the column's unit, and NaN where a cell is ``missing`` or faulty."""

    values: Values
    missing: Mask
    marks: list[str]
    compass_points: int = 0


def is_mark(values: Values) -> Mask:
    """Where a number is one that people write for a missing value."""
    return np.isin(np.abs(values), _MARKS + _MORE_MARKS) | (np.abs(values) >= 1e20)


def _degrees(cell: str, sides: str, decimal: str) -> float:
    """Of ``28°30'N``, where ``sides`` are the letters for positive and negative. Or else NaN."""
    match = ANGLE.fullmatch(cell)
    if not match or (decimal == "." and "," in cell):
        return math.nan
    letter = (match["before"] or "") + (match["after"] or "")
    parts = [
        float((match[part] or "0").replace(",", ".")) for part in ("degrees", "minutes", "seconds")
    ]
    has_minus = match["sign"] in ("-", "−")
    is_plain = not letter and not match["minutes"]
    if is_plain or letter not in ("", *sides) or max(parts[1:]) >= 60:
        return math.nan
    if has_minus and letter and letter == sides[0]:
        return math.nan
    size = parts[0] + parts[1] / 60 + parts[2] / 3600
    return -size if has_minus or (letter and letter == sides[1]) else size


def _bearing(cell: str) -> float:
    point = compass_point(cell)
    return math.nan if point is None else point * 22.5


def _is_no_angle(cell: str) -> bool:
    """Whether a word, such as VRB or calm, says that there is none.

    One with a digit is a typo. And O is east or west by the language, so must not just be lost.
    """
    return not re.search(r"\d|^[NSEWOZ]{1,3}$", cell.upper())


def _out_of_range(table: Table, column: int, values: Values, largest: float) -> Mask:
    """The marks that lie where no angle of this column can. ``largest`` is in its unit."""
    found = is_mark(values) & (np.abs(values) > largest)
    rest = np.where(found, np.nan, values)
    if (np.abs(rest) > largest).any():
        return np.zeros_like(found)
    if largest != 360 or table.options.marks:
        return found
    negative = rest < 0
    if negative.any() and (is_mark(rest) | np.isin(rest, _NEGATIVE_MARKS))[negative].all():
        # The others run from 0 to 360.
        if ((rest > 180) & (rest < 360)).any():
            return found | negative
        if (rest > 0).sum() >= 20:
            mark = f"{rest[negative][0]:g}"
            title = table.header.title(column)
            cause = f"{mark} was read as an angle, but {title} has no other below 0"
            table.doubt(f"{cause}: or give {option('missing', mark)}")
    # DSSP writes 360 among angles that run from -180 to 180.
    is_signed = negative.any() and not (np.abs(rest[rest != 360]) > 180).any()
    return found | ((values == 360) & is_signed)


def read_angles(
    table: Table, column: int, per_radian: float, largest: float, sides: str, is_bearing: bool
) -> Angles:
    """No angle is past ``largest`` degrees. Only a bearing may be a word."""
    values = table.values(column)
    missing = table.missing([column])
    per_degree = per_radian / DEGREES
    marked = _out_of_range(table, column, values, round(largest * abs(per_degree), 9))
    marks = [f"{value:g}" for value in np.unique(values[marked])]
    missing |= marked
    values[missing] = np.nan
    words = np.flatnonzero(table.faulty(column))
    if not len(words):
        return Angles(values, missing, marks)
    some = table.take(words)
    degrees = some.map_text(column, lambda cell: _degrees(cell, sides, table.decimal))
    # Beside 12.3W, a bare 12.3 may be either.
    if sides and some.map_text(column, lambda cell: sides[1] in cell)[np.isfinite(degrees)].any():
        values[values > 0] = np.nan
    values[words] = degrees * per_degree
    if not is_bearing:
        return Angles(values, missing, marks)
    bearings = some.map_text(column, _bearing)
    is_point = np.isfinite(bearings)
    values[words[is_point]] = bearings[is_point] * per_degree
    is_none = some.map_text(column, _is_no_angle) & ~is_point
    missing[words[is_none]] = True
    marks += [repr(word[:20]) for word in dict.fromkeys(some.text(column)[is_none])][:5]
    return Angles(values, missing, marks, int(is_point.sum()))
