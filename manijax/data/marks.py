"""What people write in place of a number: a mark for a missing value, or a compass point."""

import math
import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

Values = Float[np.ndarray, " rows"]
Mask = Bool[np.ndarray, " rows"]

_MARKS = [99, 99.9, 99.99, 990, 999, 999.9, 999.99, 9999, 9999.9, 99999, 999999]
_MARKS += [777, 888, 8888, 32767, 32768]
_POINTS = re.findall(r"\w+", "N NNE NE ENE E ESE SE SSE S SSW SW WSW W WNW NW NNW")


def compass(cell: str) -> float:
    """Radians clockwise from north, of ``SSW`` or ``north-east``; NaN for any other cell."""
    letters = re.sub(r"(?<=[NS])(ORTH|OUTH)|(?<=[EW])[AE]ST|(?<=\w)[ _-](?=\w)", "", cell.upper())
    return _POINTS.index(letters) * math.pi / 8 if letters in _POINTS else math.nan


def is_stray(cell: str) -> bool:
    """Whether a word, such as VRB or calm, says that there is no angle.

    One with a digit is a typo. And O is east or west by the language, so must not just be lost.
    """
    return not re.search(r"\d|^[NSEWOZ]{1,3}$", cell.upper()) and math.isnan(compass(cell))


def _is_mark(values: Values) -> Mask:
    return np.isin(np.abs(values), _MARKS) | (np.abs(values) >= 1e20)


def lone_negatives(values: Values) -> Mask:
    """Where values such as -1 or -99 are a column's only negative ones."""
    is_mark = _is_mark(values) | np.isin(values, (-1, -9, -9.9, -9.99))
    return (values < 0) & is_mark[values < 0].all()


def among_angles(values: Values, largest: float) -> Mask:
    """The marks that the other angles' range leaves no room for. No angle is past ``largest``."""
    is_past = _is_mark(values) & (np.abs(values) > largest)
    rest = np.where(is_past, np.nan, values)
    if (np.abs(rest) > largest).any():
        return np.zeros(len(values), bool)
    found = is_past | lone_negatives(rest) & ((rest > 180) & (rest < 360)).any()
    # DSSP writes 360 among angles that run from -180 to 180.
    rest = rest[~found & (rest != 360)]
    return found | (values == 360) & ((rest < 0).any() and not (np.abs(rest) > 180).any())


def among_numbers(values: Values, span: Sequence[float] | None) -> Mask:
    """The marks that lie far outside a ``span``, which is by default that of the other values."""
    is_mark = _is_mark(values)
    rest = values[np.isfinite(values) & ~is_mark]
    if not (span or len(rest)):
        return np.zeros(len(values), bool)
    low, high = span or (rest.min(), rest.max())
    is_far = np.maximum(low - values, values - high) > np.maximum(high - low, np.abs(values) / 2)
    return is_mark & (is_far | (values < 0) & (low >= 0))
