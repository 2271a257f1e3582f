"""Which columns hold the time, and what stands for it where none does."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from manijax.data.schema.header import BY_NAME, BY_OPTION, Header, Roles
from manijax.data.schema.names import Name
from manijax.data.schema.units import per_base
from manijax.data.schema.vocabulary import FRACTIONS, TIME_SCALES

_PLAIN = {"t", "ts", "time", "timestamp", "timestamps", "stamp", "date", "epoch"}
# The last words of the clock that ROS and Project Aria mean, among their others.
_OWN_CLOCKS = (("header", "stamp"), ("tracking", "timestamp"))

# The columns that add up to one time, the largest unit first.
Sum = tuple[int, ...]


@dataclass(frozen=True)
class Clock:
    """Time stamps, or else the numbers of frames or of rows.

    Attributes:
        per_second: the unit of each column, or the rate. None where nobody states it.
        rivals: other columns that are named as times.
        usual: the unit that the file's format has.
        strange: a word in its name that may be a unit, and is not known.
    """

    kind: Literal["stamps", "frames", "rows"]
    columns: Sum
    why: str
    per_second: tuple[float | None, ...]
    rivals: tuple[Sum, ...] = ()
    usual: float | None = None
    strange: str = ""


def _is_fraction(name: Name) -> bool:
    return "".join(name.words) in FRACTIONS


def _per_second(name: Name) -> float:
    return per_base(name.unit or "s", "time") or 1


def _is_part(upper: Name, lower: Name) -> bool:
    """Whether ``lower`` counts within ``upper``, as nsec does in sec, and a time in a date."""
    if "date" in upper.words and "time" not in upper.words:
        return "time" in lower.words and "date" not in lower.words and not lower.unit
    if _is_fraction(lower):
        return _per_second(upper) == 1
    if _per_second(lower) <= _per_second(upper) or not lower.unit:
        return False
    if not lower.frame:
        return not upper.frame or _per_second(upper) == 1
    # stamp.sec and stamp.nanosec are parts, where time_s and time_ms are two clocks.
    return upper.frame == lower.frame and bool(upper.unit) and len(lower.unit) > 2


def _sums(header: Header, columns: Sequence[int]) -> list[Sum]:
    def fineness(k: int) -> tuple[float, bool, bool]:
        name = header.names[k]
        return _per_second(name), _is_fraction(name), "date" not in name.words

    sums: list[list[int]] = []
    for k in sorted(columns, key=fineness):
        homes = (one for one in sums if _is_part(header.names[one[-1]], header.names[k]))
        if home := next(homes, None):
            home.append(k)
        elif not _is_fraction(header.names[k]):
            sums.append([k])
    return sorted(map(tuple, sums))


def _named(header: Header, taken: Collection[int], has_counter: bool) -> list[Sum]:
    """The clocks that the header names, with any that has a plain name first."""
    free = {k: name for k, name in enumerate(header.names) if k not in taken}
    timed = [k for k, name in free.items() if name.quantity == "time"]
    timed = timed or [k for k, n in free.items() if not n.quantity and per_base(n.unit, "time")]
    # The time since the start is derived from the other.
    timed = [k for k in timed if "elapsed" not in free[k].words] or timed
    sums = _sums(header, timed[:50])
    filled = [one for one in sums if not header.blank.issuperset(one)]
    sums = filled if filled or has_counter else sums
    if own := [one for one in sums if free[one[0]].frame[-2:] in _OWN_CLOCKS]:
        sums = own
    elif header.format and header.format.clock:
        sums = [one for one in sums if free[one[0]].text == header.format.clock] or sums
    plain = [one for one in sums if free[one[0]].frame and set(free[one[0]].frame) <= _PLAIN]
    return list(dict.fromkeys(plain + sums))


def _strange_word(header: Header, column: int) -> str:
    """A word that is not understood may be a unit, unless other columns have it too."""
    name = header.names[column]
    is_shared = any(name.suffix in other.frame for other in header.names if other.axis)
    suffix = "" if is_shared or name.unit or column in header.taken else name.suffix
    return next((word for word in name.words if word in TIME_SCALES), suffix)


def _stamps(header: Header, columns: Sum, nsec: Sum, why: str, rivals: Sequence[Sum]) -> Clock:
    clock = Clock("stamps", (columns[0], *nsec) if nsec else columns, why, (None,), tuple(rivals))
    if len(clock.columns) > 1:
        units = ["ns" if k in nsec else header.names[k].unit or "s" for k in clock.columns]
        return replace(clock, per_second=tuple(per_base(unit, "time") for unit in units))
    if columns[0] in header.words:
        return clock
    if not header.options.time_unit and (word := _strange_word(header, columns[0])):
        return replace(clock, strange=word)
    if stated := header.units(columns, "time"):
        return replace(clock, why=f"{why}; {stated.why}", per_second=stated.per_base)
    return clock


def _counted(header: Header, frames: Sum, why: str) -> Clock:
    # A plain unit, such as ms, is meant for the files of a set that have times.
    unit = header.options.time_unit or ""
    is_meant = re.match(r"\d", unit) or header.given.get("frame")
    rate = per_base(unit, "time") if is_meant else None
    kind: Literal["frames", "rows"] = "frames" if frames else "rows"
    return Clock(kind, frames, why, (rate or header.comments.rate(),))


def find_clock(header: Header, by_format: Roles, taken: Collection[int]) -> Clock:
    """``by_format`` has a format's roles, if it places the columns. ``taken`` have other roles."""
    given = header.given
    nsec = given.get("nsec", by_format.get("nsec", ()))
    if given.get("time"):
        return _stamps(header, given["time"], nsec, BY_OPTION, ())
    if given.get("frame"):
        return _counted(header, given["frame"], BY_OPTION)
    if by_format.get("time") and "time" not in given:
        return _stamps(header, by_format["time"], nsec, "by the format", ())
    if by_format.get("frame") and "frame" not in given:
        return _counted(header, by_format["frame"], "by the format")
    counters = [k for k, name in enumerate(header.names) if name.quantity == "counter"]
    counters = [k for k in counters if k not in taken and k not in header.words | header.blank]
    if "time" not in given and (sums := _named(header, taken, bool(counters))):
        return _stamps(header, sums[0], nsec, BY_NAME, sums[1:])
    is_counted = len(counters) == 1 and "frame" not in given
    return _counted(header, tuple(counters) if is_counted else (), BY_NAME)
