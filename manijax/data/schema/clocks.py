"""Which columns hold the time, and what stands for it where none does."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from manijax._core.errors import option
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

    ``per_second`` has the unit of each column, or the rate. It is None where nobody states it.
    """

    kind: Literal["stamps", "frames", "rows"]
    columns: Sum
    why: str
    per_second: tuple[float | None, ...]


def _per_second(name: Name) -> float:
    return per_base(name.unit or "s", "time") or 1


def _is_part(upper: Name, lower: Name) -> bool:
    """Whether ``lower`` counts within ``upper``, as nsec does in sec, and a time in a date."""
    if "date" in upper.words and "time" not in upper.words:
        return "time" in lower.words and "date" not in lower.words and not lower.unit
    if "".join(lower.words) in FRACTIONS:
        return _per_second(upper) == 1
    if _per_second(lower) <= _per_second(upper) or not lower.unit:
        return False
    if not lower.frame:
        return not upper.frame or _per_second(upper) == 1
    # stamp.sec and stamp.nanosec are parts, where time_s and time_ms are two clocks.
    return upper.frame == lower.frame and bool(upper.unit) and len(lower.unit) > 2


def _named(header: Header, taken: Collection[int]) -> list[Sum]:
    """The clocks that the header names."""
    free = {k: name for k, name in enumerate(header.names) if k not in taken}
    timed = [k for k, name in free.items() if name.quantity == "time"]
    timed = timed or [k for k, n in free.items() if not n.quantity and per_base(n.unit, "time")]
    # The time since the start is derived from the other.
    timed = [k for k in timed if "elapsed" not in free[k].words] or timed
    sums: list[Sum] = []
    for k in sorted(timed[:50], key=lambda k: (_per_second(free[k]), "date" not in free[k].words)):
        home = next((one for one in sums if _is_part(free[one[-1]], free[k])), ())
        sums = [*(one for one in sums if one != home), (*home, k)]
    return sorted(sums)


def _meant(header: Header, clocks: list[Sum]) -> Sum:
    """Of several: ROS's or Aria's own, the first with a plain name, or the one with a unit."""
    names = {one: header.names[one[0]] for one in clocks}
    own = [one for one, name in names.items() if name.frame[-2:] in _OWN_CLOCKS]
    plain = [one for one, name in names.items() if name.frame and _PLAIN.issuperset(name.frame)]
    with_unit = [one for one, name in names.items() if per_base(name.unit, "time")]
    meant = own[:1] or plain[:1] or with_unit or clocks
    if len(meant) > 1:
        raise header.rivals_error("the time", [{"time": one} for one in clocks])
    return meant[0]


def _stamps(header: Header, columns: Sum, nsec: Sum, why: str) -> Clock:
    clock = Clock("stamps", (columns[0], *nsec) if nsec else columns, why, (None,))
    if len(clock.columns) > 1:
        units = ["ns" if k in nsec else header.names[k].unit or "s" for k in clock.columns]
        return replace(clock, per_second=tuple(per_base(unit, "time") for unit in units))
    if columns[0] in header.words:
        return clock
    # A word that is not understood may be a unit, unless other columns have it too.
    name = header.names[columns[0]]
    is_shared = any(name.suffix in other.frame for other in header.names if other.axis)
    suffix = "" if is_shared or name.unit or why == BY_OPTION else name.suffix
    word = next((word for word in name.words if word in TIME_SCALES), suffix)
    if word and not header.options.time_unit:
        cause = f"{word!r} in {name.text!r} is not a known unit of time"
        raise header.error(f"{cause}: say which it is, as in {option('time_unit', 'ms')}")
    if stated := header.units(columns, "time"):
        return replace(clock, why=f"{why}; {stated.why}", per_second=stated.per_base)
    return clock


def _counted(header: Header, frames: Sum, why: str) -> Clock:
    # A plain unit, such as ms, is meant for the files of a set that have times.
    unit = header.options.time_unit or ""
    is_meant = re.match(r"\d", unit) or header.given.get("frame")
    rate = per_base(unit, "time") if is_meant else None
    return Clock("frames" if frames else "rows", frames, why, (rate or header.comments.rate(),))


def find_clock(header: Header, by_format: Roles, taken: Collection[int]) -> Clock:
    """``by_format`` has a format's roles, if it places the columns. ``taken`` have other roles."""
    roles = by_format | header.given
    nsec = roles.get("nsec", ())
    for stated, why in ((header.given, BY_OPTION), (roles, "by the format")):
        if stated.get("time"):
            return _stamps(header, stated["time"], nsec, why)
        if stated.get("frame"):
            return _counted(header, stated["frame"], why)
    idle = {*taken, *header.words, *header.constant}
    counters = [k for k, n in enumerate(header.names) if n.quantity == "counter" and k not in idle]
    clocks = [] if "time" in roles else _named(header, taken)
    # A clock that was never set gives way to another, or to a counter.
    running = [one for one in clocks if not header.constant.issuperset(one)]
    if clocks := running if running or counters else clocks:
        return _stamps(header, _meant(header, clocks), nsec, BY_NAME)
    is_counted = len(counters) == 1 and "frame" not in roles
    return _counted(header, tuple(counters) if is_counted else (), BY_NAME)
