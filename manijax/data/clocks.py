"""Which column is the time, and what stands for it where there is none."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Int

from manijax._core.errors import DataError
from manijax.data import stamps
from manijax.data.names import FRACTIONS, LABELS
from manijax.data.roles import refuse_rivals
from manijax.data.stamps import Clock, rough_ticks
from manijax.data.table import Table
from manijax.data.ticks import Times, is_whole, usual_step
from manijax.data.units import per_base

_PLAIN = {"t", "ts", "time", "timestamp", "timestamps", "stamp", "date"}
_SLASHED_DATE = r"\s*\d+/\d+/\d+,? \d+:\d\d"
# Enough rows to tell a clock from another column.
_SAMPLE = slice(5000)


def _advances(table: Table, column: int) -> bool:
    """Whether the column runs forward, but for a few steps back where tracks start again."""
    steps = np.diff(rough_ticks(table, column))
    return (steps > 0).sum() > 5 * (steps < 0).sum()


def _is_counter(table: Table, column: int) -> bool:
    ticks = table.values(column)
    return is_whole(ticks) and not usual_step(ticks) > 1


def _joined(table: Table, candidates: Sequence[int]) -> list[list[int]]:
    """The candidates, with the parts of one time together: each counts within the one before."""

    def size(column: int) -> float:
        """Seconds in one of its units."""
        if not table.is_numeric(column):
            return 86400 if (rough_ticks(table, column) % 86400 == 0).all() else 0
        return 1 / (per_base(table.name(column).unit or "s", "time") or np.inf)

    def continues(upper: int, lower: int) -> bool:
        if "".join(table.name(lower).words) in FRACTIONS:
            return is_whole(rough_ticks(table, upper))
        frames = [set(table.name(k).frame) - _PLAIN for k in (upper, lower)]
        if (all(frames) and frames[0] != frames[1]) or size(upper) <= size(lower):
            return False
        if table.is_numeric(upper) != table.is_numeric(lower) and size(upper) == 86400:
            return False
        # Beside a column named time, hr may be a heart rate. An hour turns as the time wraps.
        if _PLAIN & set(table.name(lower).words) and not table.name(upper).frame:
            turns, steps = (np.diff(rough_ticks(table, k)) for k in (upper, lower))
            if (steps[turns != 0] > 0).any() or (size(upper) > 1 and not turns.any()):
                return False
        within = rough_ticks(table, lower) * (size(lower) or 1)
        inside = ((within >= 0) & (within < size(upper))).all()
        return bool(inside) and is_whole(rough_ticks(table, upper))

    groups: list[list[int]] = []
    for column in sorted(candidates, key=size, reverse=True):
        home = next((group for group in groups if continues(group[-1], column)), None)
        if home is None:
            groups.append([column])
        else:
            home.append(column)
    return sorted(groups)


def _by_convention(table: Table, clocks: Sequence[Clock]) -> Clock | None:
    """The clock that the program which wrote the file means."""
    by_words = {table.name(clock.columns[0]).frame: clock for clock in clocks}
    own = [clock for words, clock in by_words.items() if words[-2:] == ("header", "stamp")]
    if len(own) == 1:
        return replace(own[0], why="the message's own stamp, by ROS's convention")
    if set(by_words) == {("timestamp",), ("timestamp", "sample")} and len(clocks) == 2:
        return replace(by_words["timestamp",], why="PX4's own clock")
    if set(by_words) == {("tracking", "timestamp"), ("utc", "timestamp")} and len(clocks) == 2:
        return replace(by_words["tracking", "timestamp"], why="Project Aria's own clock")
    return None


def _usual_unit(table: Table) -> tuple[int, str] | None:
    """The ticks a second of a program that states none, known by its names for other columns."""
    words = {name.words for name in table.names}
    if any(name.text.startswith("field.") for name in table.names):
        return 10**9, "ROS"
    if words & {("timestamp", "sample"), ("quat", "reset", "counter")}:
        return 10**6, "PX4"
    return (10**9, "EuRoC") if ("p", "rs", "r", "x") in words else None


def _keep_pace(table: Table, first: Clock, others: Sequence[Clock]) -> bool:
    """Whether the others measure the same span as the first, and none is steadier."""
    try:
        times, *rest = (stamps.trial(table, clock) for clock in (first, *others))
    except DataError:
        return False

    def jitter(times: Times) -> float:
        return float(np.abs(np.diff(times, 2)).sum() / len(times))

    def keeps_pace(other: Times) -> bool:
        # A coarse clock, such as a date in whole seconds, may be behind by one of its ticks.
        tick = usual_step(other) if (np.diff(other) == 0).any() else 0
        is_steadier = jitter(times) > 2 * jitter(other) + 0.01 * usual_step(times)
        return abs(np.ptp(other) - np.ptp(times)) <= 0.02 * np.ptp(times) + tick and not is_steadier

    return len(times) > 1 and all(map(keeps_pace, rest))


def _named(table: Table, taken: Collection[int]) -> Clock | None:
    """The one column, or sum of columns, that the header names as the time."""
    some, usual = table.take(_SAMPLE), _usual_unit(table)
    free = {k: name for k, name in enumerate(table.names) if k not in taken}
    timed = [k for k, name in free.items() if name.quantity == "time"]
    timed = [k for k in timed if not some.missing([k]).all()]
    timed = timed if any("".join(free[k].words) not in FRACTIONS for k in timed) else []
    # The time since the start is derived from the other.
    timed = [k for k in timed if "elapsed" not in free[k].words] or timed
    timed = timed or [k for k, n in free.items() if not n.quantity and per_base(n.unit, "time")]
    steps = [k for k, name in free.items() if "timestep" in name.words]
    if not timed:
        steps = [k for k in steps if not _is_counter(some, k)]
    groups = _joined(some, timed) + [[k] for k in steps]
    clocks = [Clock(group, "named in the header", usual) for group in groups]
    if len(clocks) > 1:
        running = [c for c in clocks if any(_advances(some, k) for k in c.columns) or c.columns[1:]]
        running = [c for c in running if any(rough_ticks(some, k).any() for k in c.columns)]
        if len(running) == 1 and len(some) > 1:
            return replace(running[0], why="the only one of the named times that advances")
        clocks = running or clocks
    if len(clocks) < 2:
        return clocks[0] if clocks else None
    if clock := _by_convention(table, clocks):
        return clock
    first, *others = sorted(clocks, key=lambda c: not set(table.name(c.columns[0]).frame) <= _PLAIN)
    if _keep_pace(some, first, others):
        taken_one, option = table.label(first.columns[0]), table.option({"time": others[0].columns})
        table.doubt(f"of clocks that keep the same pace, {taken_one} was taken: or give {option}")
        return replace(first, why="named in the header, and the other times keep pace with it")
    refuse_rivals(table, "the time", [table.option({"time": clock.columns}) for clock in clocks])


def _refuse_unnamed(table: Table, taken: Collection[int]) -> None:
    """A column that is not understood and runs like a clock may be one."""
    some = table.take(_SAMPLE)
    for k, name in enumerate(table.names if len(some) > 1 else ()):
        if k in taken or name.quantity or name.understood or LABELS & set(name.words):
            continue
        steps = np.diff(rough_ticks(some, k))
        is_even = (np.abs(steps - np.median(steps)) < 0.5 * np.median(steps)).mean() > 0.8
        is_dated = not some.is_numeric(k) and re.match(_SLASHED_DATE, str(some.cells[k][0]))
        if is_dated or (is_even and not _is_counter(some, k)):
            cause = f"no column is named time, but column {k + 1} runs like a clock"
            options = f"{table.option({'time': k})}, or else {table.option({'time': None})}"
            raise DataError(table.source, f"{cause}: give {options}")


def _counter(table: Table, taken: Collection[int], is_rate_known: bool) -> int | None:
    """The header's one column that counts frames, and so shows where some are left out."""
    some = table.take(_SAMPLE)
    found = [k for k, n in enumerate(table.names) if n.quantity == "counter" and k not in taken]
    found = [k for k in found if is_whole(some.values(k)) and _advances(some, k)]
    if len(found) == 1 and (is_rate_known or _is_counter(some, found[0])):
        return found[0]
    return None


def read_times(
    table: Table,
    taken: Collection[int],
    rows: Int[np.ndarray, " rows"],
    rate: float,
    clock: Clock | None,
) -> Times:
    """Each row's time in seconds.

    Args:
        taken: the columns that have another role.
        rows: each row's number within its track, lost ones counted.
        clock: the time of a file without a header, by its width.
    """
    given = table.given
    if given.get("time"):
        clock = Clock(
            given["time"] + given.get("nsec", []), "given by --columns", _usual_unit(table)
        )
    elif "time" in given or given.get("frame"):
        clock = None
    elif table.names:
        clock = _named(table, taken)
        if clock is None:
            _refuse_unnamed(table, taken)
    if clock and given.get("nsec") and not given.get("time"):
        clock = replace(clock, columns=[clock.columns[0], *given["nsec"]])
    if clock:
        return stamps.read(table, clock)

    # A plain unit, such as ms, is meant for the files of a set that have times.
    unit = table.stated.time_unit or ""
    stated = per_base(unit, "time") if unit[:1].isdecimal() or given.get("frame") else None
    remarked = table.remarks.rate()
    who = "as --time-unit says" if stated else "as the file says" if remarked else "by --rate"
    rate = stated or remarked or rate
    if frame := given.get("frame"):
        table.explain("time", frame, f"frames, given by --columns; at {rate:g} Hz, {who}")
        return table.numbers(frame)[:, 0] / rate
    if not (stated or remarked or "time" in given) and (table.names or table.stated.columns):
        table.doubt(f"no column is named time, so rows are {1 / rate:g} s apart")
    counter = None if "frame" in given else _counter(table, taken, bool(stated or remarked))
    if counter is None:
        table.explain("time", [], f"rows are counted at {rate:g} Hz, {who}")
        return rows / rate
    table.explain("time", [counter], f"frames, named in the header; at {rate:g} Hz, {who}")
    frames = table.numbers([counter])[:, 0]
    return (frames - frames[0] + rows[0]) / rate
