"""One column of time stamps as seconds: dates, times of day, and numbers."""

import re
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd

from manijax._core.errors import DataError, option
from manijax.data.schema.clocks import Clock
from manijax.data.tabular import Table, Values

DAY = 86_400
TIME_OF_DAY = "a time of day"
_UNITS = {1: "s", 10**3: "ms", 10**6: "us", 10**9: "ns"}
# Seconds since 1970, from 1998 to 2096.
_OUR_TIME = (0.9e9, 4e9)
# Of cameras and headsets. Their steps in milliseconds are unusual ones in seconds.
_FRAME_RATES = np.array([15, 20, 24, 25, 30, 40, 50, 60, 72, 90, 120, 240])


class Seconds(NamedTuple):
    values: Values
    why: str
    per_second: float = 1


def usual_step(ticks: Values) -> float:
    """The median step forward, or NaN if there is none."""
    steps = np.diff(ticks)
    steps = steps[steps > 0]
    return float(np.quantile(steps, 0.5, method="lower")) if len(steps) else np.nan


def is_whole(values: Values, within: float = 0) -> bool:
    return bool((np.abs(values - np.round(values)) <= within).all())


def from_text(table: Table, column: int) -> Seconds | None:
    """Dates, durations or times of day, with NaN for any other cell. None if it holds none."""
    cells = pd.Series(table.text(column), dtype=str).str.replace(",", ".")

    def mostly(pattern: str) -> bool:
        return bool(cells[:1000].str.match(pattern).mean() > 0.5)

    # With dots the day comes first everywhere, but with slashes it does not.
    if mostly(dotted := r"^(\d\d)\.(\d\d)\.(\d{4})\b"):
        cells = cells.str.replace(dotted, r"\3-\2-\1", regex=True)
    if mostly(r"\d{4}[-/]\d"):
        cells = cells.str.removesuffix("UTC").str.strip()
        dates = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
        since = dates - pd.Timestamp(0, tz="UTC")
        return Seconds(since.dt.total_seconds().to_numpy(), "an ISO 8601 date")
    if mostly(r"-?\d+ days? \+?\d+:|-?[\d.]+ ?(sec|min|hr|[mun]?s)$"):
        spans = pd.to_timedelta(cells.mask(~cells.str.contains("[a-z]")), errors="coerce")
        return Seconds(spans.dt.total_seconds().to_numpy(), "a duration with its unit")
    # Without a fraction, 12:30 could be hours or minutes.
    if mostly(clock := r"^(?:(\d+):(?=\d\d:)|(?=\d+:\d\d\.))(\d+):(\d\d(?:\.\d+)?)$"):
        parts = cells.str.extract(clock).astype(float).fillna({0: 0})
        return Seconds(parts.to_numpy() @ [3600, 60, 1], TIME_OF_DAY)
    return None


def in_any_unit(table: Table, column: int) -> Values:
    """A column that may be a clock, with NaN for a faulty cell."""
    text = from_text(table, column) if column in table.header.words else None
    values = text.values if text else table.values(column)
    return np.where(np.abs(values) < 1e30, values, np.nan)


def read_text(table: Table, column: int) -> Seconds:
    if not (found := from_text(table, column)):
        cause = f"column {column + 1} holds {table.text(column)[0][:60]!r}"
        wanted = "neither a number nor a date such as 2024-05-31 12:00:00.5, with the year first"
        advice = f"rewrite it, or give {table.header.option({'time': 'COLUMN'})}"
        raise DataError(table.source, f"{cause}, which is {wanted}: {advice}", int(table.lines[0]))
    table.refuse(np.isnan(found.values), f"column {column + 1} is not {found.why}")
    return found._replace(why=f"as {found.why}")


def _is_minutes(step: float) -> bool:
    """Whether a step is round in minutes, as 600 is, and not in thousands, as 6,000 is."""
    return step % 60 == 0 and step % 1000 != 0


def _as_date(ticks: Values) -> int | None:
    """Ticks a second, if the numbers are as large as a date of our time."""
    size = np.median(np.abs(ticks))
    unit = next((n for n in _UNITS if _OUR_TIME[0] < size / n < _OUR_TIME[1]), None)
    if not unit:
        return None
    # A count since start-up can be as large, but would then seem to step by odd hours or days.
    step = usual_step(ticks) / unit
    return None if step > 500 and is_whole(ticks) and not _is_minutes(step) else unit


def _ask(table: Table, column: int, cause: str, example: str) -> NoReturn:
    advice = f"give what is right, as in {option('time_unit', example)}"
    units = "s, ms, us, ns, days, or 120Hz for frames"
    raise table.header.error(f"the unit of time in column {column + 1} {cause}: {advice} ({units})")


def _check_unit(table: Table, column: int, ticks: Values, per_second: float) -> None:
    """Refuse a unit of the file's or of its format's that the numbers deny."""
    step = usual_step(ticks) / per_second
    as_date = _as_date(ticks)
    shortest = 2e-4 if as_date == 1 and per_second > 1 and not is_whole(ticks) else 1e-6
    if step < shortest or np.median(np.abs(ticks)) / per_second > 1e11:
        cause = "is the file's, but the size of the numbers or of their steps denies it"
        _ask(table, column, cause, _UNITS[as_date or 1])


def _may_be_days(ticks: Values) -> bool:
    """Whether the numbers look like Julian dates, or a spreadsheet's, which count days."""
    step = usual_step(ticks)
    if 2.4e6 < np.median(ticks) < 2.5e6:
        return step < 9e-4
    if not 36_000 < np.median(ticks) < 66_000:
        return step < 9e-5 and not is_whole(np.array(step * 1e6), 1e-3)
    # Seconds of the day are as large, but step at a tracker's rate and fall on no round times.
    if not step > 9e-4 or (step <= 1 and is_whole(ticks * 4)):
        return True
    is_on_the_clock = is_whole(ticks * 1440, 0.01) or is_whole(ticks * DAY, 0.05)
    return is_on_the_clock and not is_whole(ticks * 1000, 1e-4)


def _example(table: Table, ticks: Values) -> str:
    """A unit that would give a usual rate, for a refusal."""
    step = usual_step(ticks)
    if is_whole(ticks) and step > 0 and (rate := table.header.comments.rate()):
        return f"{rate * step:.0f}Hz"
    return "s" if not step > 1 else "ms" if step < 1001 else "us" if step <= 1e6 else "ns"


def _check_seconds(table: Table, column: int, ticks: Values, is_usual: bool) -> None:
    """Numbers with no unit are seconds if they have fractions, and nothing in them denies it.

    ``is_usual`` if the format has seconds: whole numbers may then count them one by one.
    """
    step = usual_step(ticks)
    if is_usual and step == 1:
        return
    if _may_be_days(ticks):
        _ask(table, column, "is not stated, and could be days", "days")
    if step < 10 and (ticks % 100 < 60).all() and (np.abs(np.diff(ticks) - 40 - step) < step).any():
        cause = f"column {column + 1} leaps from 59 to 100, as hhmmss does"
        raise table.header.error(
            f"{cause}: write it as 12:00:59.8, or give {option('time_unit', 's')}"
        )
    example = _example(table, ticks)
    # Whole numbers that are written as 1.0 have fractions only if something else speaks for it.
    if step > 0 and is_whole(ticks):
        has_point = re.search("[.,]", table.text(column)[0])
        if not (has_point and (is_usual or step == 1)):
            _ask(table, column, f"is not stated, and it has whole steps of {step:g}", example)
    is_long = step >= 99 and not _is_minutes(step)
    if is_long or np.isclose(1000 / step, _FRAME_RATES, 0.012).any() or ticks.max() > 1e10:
        _ask(table, column, f"is not stated, and steps of {step:g} are odd in seconds", example)
    if step >= 1:
        cause = f"time states no unit, and steps of {step:g} were taken as seconds"
        table.doubt(f"{cause}: if not, give {option('time_unit', 'ms')}")


def read_numbers(table: Table, clock: Clock) -> Seconds:
    """A clock's one column, in the unit that is stated or that a convention gives."""
    (column,) = clock.columns
    ticks = table.numbers([column])[:, 0]
    if clock.strange:
        cause = (
            f"is open, as {clock.strange!r} in {table.header.title(column)!r} is not a known unit"
        )
        _ask(table, column, cause, _example(table, ticks))
    if per_second := clock.per_second[0]:
        if not table.options.time_unit:
            _check_unit(table, column, ticks, per_second)
        return Seconds(ticks / per_second, "", per_second)
    as_date = _as_date(ticks)
    usual = clock.usual or 1
    if usual > 1 and is_whole(ticks) and (as_date in (None, usual) or usual_step(ticks) > 100):
        _check_unit(table, column, ticks, usual)
        return Seconds(ticks / usual, f"in {_UNITS[int(usual)]}, by the format", usual)
    if as_date == 10**6 and usual_step(ticks) >= 10**6:
        table.doubt(f"if time counts nanoseconds since start-up, give {option('time_unit', 'ns')}")
    if as_date:
        return Seconds(ticks / as_date, f"in {_UNITS[as_date]} since 1970, by its size", as_date)
    _check_seconds(table, column, ticks, clock.usual == 1)
    return Seconds(ticks, "in seconds, as no unit is stated")
