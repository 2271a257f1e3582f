"""Units of time, length and angle, in their usual spellings."""

import math
import re
import unicodedata
from typing import Literal

Dimension = Literal["time", "length", "angle"]


def _spellings(sizes: dict[str, float]) -> dict[str, float]:
    words = {word: size for names, size in sizes.items() for word in names.split()}
    return words | {
        f"{word}s": size for word, size in words.items() if len(word) > 2 or word == "hr"
    }


# How many of each make a second, a metre or a radian.
_PER_BASE: dict[Dimension, dict[str, float]] = {
    "time": _spellings(
        {
            "s sec second": 1,
            "ms msec milli millisec millisecond": 1e3,
            "us μs usec μsec micro microsec microsecond": 1e6,
            "ns nsec nano nanosec nanosecond": 1e9,
            "ps psec picosecond": 1e12,
            "min minute": 1 / 60,
            "h hr hour": 1 / 3600,
            "d day": 1 / 86400,
        }
    ),
    "length": _spellings(
        {
            "m metre meter": 1,
            "dm decimetre decimeter": 10,
            "cm centimetre centimeter": 100,
            "mm millimetre millimeter": 1e3,
            "um μm micron micrometre micrometer": 1e6,
            "km kilometre kilometer": 1e-3,
            "in inch inches": 1 / 0.0254,
            # A foot is more often what is tracked.
            "ft feet": 1 / 0.3048,
            "yd yard": 1 / 0.9144,
        }
    ),
    "angle": _spellings(
        {
            "rad radian": 1,
            "mrad milliradian": 1e3,
            "° deg degree dd": 180 / math.pi,
            "cdeg centidegree": 18000 / math.pi,
            "dege7": 1.8e9 / math.pi,
        }
    ),
}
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
    size = _PER_BASE[dimension].get(match[2])
    return size and size / count


def dimension_of(unit: str) -> Dimension | None:
    return next((dimension for dimension in _PER_BASE if per_base(unit, dimension)), None)
