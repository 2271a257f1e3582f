"""Each row's time in seconds, and the checks that the schema's clock is the right one."""

import re
from collections.abc import Collection

import numpy as np
from jaxtyping import Int

from manijax._core.errors import option
from manijax.data.schema.clocks import Clock
from manijax.data.schema.header import BY_NAME
from manijax.data.schema.vocabulary import LABELS
from manijax.data.tabular import Table, Values
from manijax.data.trajectories import stamps
from manijax.data.trajectories.stamps import DAY, Seconds, in_any_unit, is_whole, usual_step

# Each row's number within its track, with the lost ones counted.
Numbers = Int[np.ndarray, " rows"]

# Enough rows to tell a clock from another column.
_SAMPLE = slice(5000)


def _past_midnight(table: Table, seconds: Values, numbers: Numbers) -> Values:
    """A time of day that falls back by over half a day has gone on to the next."""
    is_same_track = np.diff(numbers, prepend=numbers[0]) > 0
    is_new_day = (np.diff(seconds, prepend=seconds[0]) < -DAY / 2) & is_same_track
    if is_new_day.any():
        table.repair(f"the time of day passes midnight {is_new_day.sum()} time(s)")
    days = np.cumsum(is_new_day)
    return seconds + DAY * (days - np.maximum.accumulate(np.where(is_same_track, 0, days)))


def _sum_of_parts(table: Table, clock: Clock) -> Seconds:
    """Each part must be whole, but for the last, and must count within the one before."""
    total = np.zeros(len(table))
    span = np.inf
    for k, per_second in zip(clock.columns, clock.per_second):
        if k in table.header.words:
            part = stamps.read_text(table, k).values
            size: float = DAY if is_whole(part / DAY) and k == clock.columns[0] else 1
        else:
            part = table.numbers([k])[:, 0] / (per_second or np.nan)
            size = 1 / (per_second or np.nan)
        is_inside = (part >= 0) & (part < span) if span < np.inf else np.isfinite(part)
        is_fractional = k != clock.columns[-1] and not is_whole(part / size, 1e-6)
        alone = table.header.option({"time": clock.columns[0]}, instead_of=["nsec"])
        advice = f"give {alone} for one clock, or {option('columns', 'time=A,nsec=B')}"
        table.refuse(~is_inside | is_fractional, f"column {k + 1} is no part of one time: {advice}")
        total += part
        span = size
    return Seconds(total, "parts that are added up")


def _check_rivals(table: Table, clock: Clock, times: Values) -> None:
    """Another clock that runs must keep the same pace in some unit, and be no steadier."""

    def jitter(ticks: Values) -> float:
        return float(np.abs(np.diff(ticks, 2)).sum() / np.ptp(ticks))

    for rival in clock.rivals if np.ptp(times) else ():
        ticks = in_any_unit(table, rival[0])
        steps = np.diff(ticks)
        if not (steps > 0).sum() > 5 * (steps < 0).sum():
            continue
        # A coarse clock, such as a date in whole seconds, tells nothing of the pace.
        if (np.abs(steps) > 0).all():
            thousands = np.log10(np.ptp(ticks) / np.ptp(times)) / 3
            keeps_pace = abs(thousands - round(thousands)) < 0.003
            if not keeps_pace or jitter(times) > 2 * jitter(ticks) + 0.01:
                choices = [{"time": one} for one in (clock.columns, *clock.rivals)]
                raise table.header.rivals_error("the time", choices)
        taken = table.header.label(clock.columns[0])
        other = table.header.option({"time": rival})
        table.doubt(f"of the clocks, {taken} was taken: or give {other}")


def _refuse_unnamed(table: Table, used: Collection[int]) -> None:
    """A column that is not understood and runs like a clock may be one."""
    header = table.header
    for k, name in enumerate(header.names if len(table) > 1 else ()):
        if k in used or not name.text or name.quantity or name.understood or LABELS & {*name.words}:
            continue
        ticks = in_any_unit(table, k)
        steps = np.diff(ticks)
        usual = np.median(steps)
        is_even = (np.abs(steps - usual) < 0.5 * usual).mean() > 0.8
        is_index = is_whole(ticks) and usual == 1 and k not in header.words
        is_dated = k in header.words and re.match(r"\d+/\d+/\d+,? \d+:\d\d", table.text(k)[0])
        if is_dated or (is_even and not is_index):
            cause = f"no column is named time, but column {k + 1} runs like a clock"
            choices = f"{header.option({'time': k})}, or else {header.option({'time': None})}"
            raise header.error(f"{cause}: give {choices}")


def _counted(table: Table, clock: Clock, numbers: Numbers, rate: float) -> Seconds:
    """Rows or frames, at the rate that is stated, or else at ``rate``."""
    header = table.header
    stated = clock.per_second[0]
    rate = stated or rate
    why = f"at {rate:g} Hz" if stated else f"at {rate:g} Hz, as no rate is stated"
    is_chosen = "time" in header.given or "frame" in header.given
    if not (stated or is_chosen) and (header.is_named or header.given):
        table.doubt(f"no column is named time, so {clock.kind} are {1 / rate:g} s apart")
    if clock.kind == "rows":
        return Seconds(numbers / rate, f"rows are counted {why}")
    frames = table.numbers(clock.columns)[:, 0]
    if clock.why != BY_NAME:
        return Seconds(frames / rate, f"frames {why}")
    (column,) = clock.columns
    step = usual_step(frames)
    if not is_whole(frames) or (len(frames) > 1 and not (step == 1 or (stated and step > 0))):
        choices = [header.option({role: column}) for role in ("time", "frame")]
        choices.append(header.option({"frame": None}))
        cause = f"{header.title(column)} does not count the frames one by one"
        raise header.error(f"{cause}: give {', or '.join(choices)}")
    return Seconds((frames - frames[0] + numbers[0]) / rate, f"frames {why}")


def read_times(
    table: Table, clock: Clock, numbers: Numbers, rate: float, used: Collection[int]
) -> Seconds:
    """``used`` are the columns that have a role."""
    if clock.kind != "stamps":
        if not table.header.given.keys() & {"time", "frame"}:
            _refuse_unnamed(table.take(_SAMPLE), used)
        return _counted(table, clock, numbers, rate)
    if len(clock.columns) > 1:
        found = _sum_of_parts(table, clock)
    elif clock.columns[0] in table.header.words:
        found = stamps.read_text(table, clock.columns[0])
    else:
        found = stamps.read_numbers(table, clock)
    if found.why.endswith(stamps.TIME_OF_DAY):
        found = found._replace(values=_past_midnight(table, found.values, numbers))
    _check_rivals(table.take(_SAMPLE), clock, found.values[_SAMPLE])
    return found
