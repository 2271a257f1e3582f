"""Units of time, length and angle, in their usual spellings."""

import functools
import math
import re
import unicodedata
from typing import Literal

Dimension = Literal["time", "length", "angle"]
DEGREES = 180 / math.pi

# How many of each make a second, a metre or a radian.
_PER_BASE: dict[Dimension, dict[str, float]] = {
    "time": {
        "s|sec(ond)?s?": 1,
        "ms|msecs?|milli(sec(ond)?)?s?": 1e3,
        "[uμ](s|secs?)|micro(sec(ond)?)?s?": 1e6,
        "ns|nsecs?|nano(sec(ond)?)?s?": 1e9,
        "ps|psecs?|picoseconds?": 1e12,
        "min(ute)?s?": 1 / 60,
        "h|hrs?|hours?": 1 / 3600,
        "d|days?": 1 / 86400,
    },
    "length": {
        "m|met(re|er)s?": 1,
        "dm|decimet(re|er)s?": 10,
        "cm|centimet(re|er)s?": 100,
        "mm|millimet(re|er)s?": 1e3,
        "[uμ]m|microns?|micromet(re|er)s?": 1e6,
        "km|kilomet(re|er)s?": 1e-3,
        "in|inch(es)?": 1 / 0.0254,
        # A foot is more often what is tracked.
        "ft|feet": 1 / 0.3048,
        "yd|yards?": 1 / 0.9144,
    },
    "angle": {
        "rad(ian)?s?": 1,
        "mrads?|milliradians?": 1e3,
        "°|deg(ree)?s?|degt|dd": DEGREES,
        "cdegs?|centidegrees?": 100 * DEGREES,
        "dege7": 1e7 * DEGREES,
    },
}
_ANY_UNIT = re.compile("|".join(pattern for units in _PER_BASE.values() for pattern in units))
_MULTIPLE = re.compile(r"(?:in )?(\d+\.?\d*(?:e-?\d+)?)? ?(\S+?)\.?(?: (?:since|from) .*)?")


def per_base(unit: str, dimension: Dimension) -> float | None:
    """How many of a unit make a second, a metre or a radian, or None if it is not known.

    A unit may be a multiple, as ``100us`` is. A rate, such as ``120Hz``, is the unit of its frames.
    """
    spelling = unicodedata.normalize("NFKC", unit).lower().strip()
    match = _MULTIPLE.fullmatch(re.sub("(milli|micro|nano)[- ]", r"\1", spelling))
    if not match or not 0 < (count := float(match[1] or 1)) < math.inf:
        return None
    if dimension == "time" and match[1] and match[2] in ("hz", "fps"):
        return count
    if not _ANY_UNIT.fullmatch(match[2]):
        return None
    for pattern, size in _PER_BASE[dimension].items():
        if re.fullmatch(pattern, match[2]):
            return size / count
    return None


@functools.lru_cache(65_536)
def dimension_of(unit: str) -> Dimension | None:
    return next((dimension for dimension in _PER_BASE if per_base(unit, dimension)), None)
