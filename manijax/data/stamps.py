"""Time stamps as seconds: dates, times of day, and numbers whose unit is stated or plain."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float

from manijax._core.errors import DataError
from manijax.data.names import Name
from manijax.data.table import Table
from manijax.data.units import per_base

Times = Float[np.ndarray, " rows"]

_NAMES = {1: "seconds", 10**3: "milliseconds", 10**6: "microseconds", 10**9: "nanoseconds"}
# Seconds since 1970, from 1998 to 2096.
_OUR_TIME = (0.9e9, 4e9)


@dataclass(frozen=True)
class Clock:
    """The columns whose sum is the time. ``usual`` has a format's ticks a second, and its name."""

    columns: Sequence[int]
    why: str
    usual: tuple[int, str] | None = None


def usual_step(ticks: Times) -> float:
    """The median step forward, or NaN if there is none."""
    steps = np.diff(ticks)
    steps = steps[steps > 0]
    return float(np.quantile(steps, 0.5, method="lower")) if len(steps) else np.nan


def _from_text(table: Table, column: int) -> tuple[Times, str] | None:
    """Dates or times of day as seconds, with NaN for other cells. None if most are neither."""
    if table.is_numeric(column):
        return None
    cells = pd.Series(table.text(column), dtype=str).str.replace(",", ".")
    if cells[:1000].str.match(r"\d{4}[-/]\d").mean() > 0.5:
        dates = cells.str.removesuffix("UTC").str.strip()
        dates = pd.to_datetime(dates, format="ISO8601", utc=True, errors="coerce")
        return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(), "an ISO 8601 date"
    # Without a fraction, 12:30 could be hours or minutes.
    pattern = r"^(?:(\d+):(?=\d\d:)|(?=\d+:\d\d\.))(\d+):(\d\d(?:\.\d+)?)$"
    if cells[:1000].str.match(pattern).mean() > 0.5:
        parts = cells.str.extract(pattern).astype(float).fillna({0: 0})
        return parts.to_numpy() @ [3600, 60, 1], "a time of day"
    return None


def rough_ticks(table: Table, column: int) -> Times:
    """A column as numbers in any unit, with NaN for a faulty cell."""
    text = _from_text(table, column)
    return text[0] if text else table.values(column)


def _since_1970(ticks: Times) -> int | None:
    """Ticks a second, if the size is that of a date of our time and the steps agree."""
    size, step = np.median(np.abs(ticks)), usual_step(ticks)
    fitting = (n for n in _NAMES if _OUR_TIME[0] < size / n < _OUR_TIME[1])
    # A count since start-up can be as large, but would then step by minutes or days.
    return next((n for n in fitting if not step / n > 500), None)


def _may_be_days(ticks: Times, name: Name) -> bool:
    """Whether the numbers look like a spreadsheet's dates, which count days from 1900."""
    if not 36_000 < np.median(ticks) < 66_000:
        return False

    def is_whole(per_day: int, within: float) -> bool:
        return bool(np.abs(ticks * per_day - np.round(ticks * per_day)).max() < within)

    # Seconds of the day are as large, but step at a tracker's rate and fall on no round times.
    on_the_clock = (is_whole(1440, 0.01) or is_whole(86400, 0.05)) and not is_whole(1000, 1e-4)
    return on_the_clock or "date" in name.text.lower() or not 9e-4 < usual_step(ticks) < 0.25


def _unstated(table: Table, column: int, ticks: Times, clock: Clock) -> tuple[float, str]:
    """Ticks a second where nobody states them, and the reason."""
    step, name = usual_step(ticks), table.name(column)
    is_whole = bool((ticks == ticks.round()).all())
    if clock.usual and is_whole and (_since_1970(ticks) in (None, clock.usual[0]) or step > 100):
        return clock.usual[0], f"in {_NAMES[clock.usual[0]]}, as in {clock.usual[1]}"
    if per_second := _since_1970(ticks):
        return per_second, f"in {_NAMES[per_second]} since 1970, by its size"
    size = np.median(np.abs(ticks))
    if is_whole and step >= 2e6 and size < 1e17:
        return 10**9, "in nanoseconds, by the size of its steps"
    shared = any(name.suffix in other.frame for other in table.names if other.axis)
    if name.suffix and not shared and not table.given.get("time"):
        doubt, guess = f"{name.suffix!r} in {name.text!r} is not a known unit", "s"
    elif step < 9e-5 or (_may_be_days(ticks, name) and not step >= 4):
        doubt, guess = "the numbers could be days, as a spreadsheet's dates are", "days"
    elif step >= 4 or size > 1e10:
        doubt = f"steps of {step:g} could be seconds or less" if step >= 4 else "they are too large"
        guess = "ms" if step < 1001 else "us" if step <= 1e6 else "ns"
    else:
        return 1, "in seconds, as no unit is stated"
    cause = f"the unit of time in column {column + 1} is not stated, and {doubt}"
    advice = (
        f"give what is right, as in --time-unit {guess} (s, ms, us, ns, days, or 120Hz for frames)"
    )
    raise DataError(table.source, f"{cause}: {advice}")


def _check_stated(table: Table, ticks: Times, per_second: float, why: str) -> None:
    """Refuse a unit in the file that its own numbers deny."""
    by_size = _since_1970(ticks)
    is_absurd = (
        np.median(np.abs(ticks)) / per_second > 1e11 or usual_step(ticks) / per_second < 1e-6
    )
    if by_size == 1 and per_second > 1 and usual_step(ticks) < 1:
        is_absurd |= usual_step(ticks) / per_second < 2e-4
    if is_absurd:
        guess = {10**3: "ms", 10**6: "us", 10**9: "ns"}.get(by_size or 0, "s")
        cause = f"time is {why}, but the size of its numbers or of their steps denies that"
        raise DataError(table.source, f"{cause}: give what is right, as in --time-unit {guess}")


def _part(table: Table, column: int, ticks: Times, is_first: bool) -> tuple[Times, str]:
    """One of several columns that add up to the time."""
    unit = "ns" if [column] == table.given.get("nsec") else table.name(column).unit
    unit = unit or ("s" if is_first or (ticks < 1).all() else "")
    if not (per_second := per_base(unit, "time")):
        cause = f"column {column + 1} is a part of the time, and states no known unit"
        raise DataError(table.source, f"{cause}: for nanoseconds, give --columns time=A,nsec=B")
    return ticks / per_second, f"in {unit}"


def _seconds(table: Table, column: int, clock: Clock) -> tuple[Times, str]:
    if text := _from_text(table, column):
        table.refuse(np.isnan(text[0]), f"column {column + 1} is not {text[1]}")
        return text[0], f"as {text[1]}"
    if not table.is_numeric(column) and table.faulty(column).all():
        cause = (
            f"column {column + 1} holds {table.text(column)[0][:60]!r}, which is neither a number"
        )
        cause += " nor a date such as 2024-05-31 12:00:00.5 (with the year first)"
        table.refuse(
            np.ones(len(table), bool), f"{cause}: rewrite it, or name another in --columns"
        )
    ticks = table.numbers([column])[:, 0]
    if len(clock.columns) > 1:
        return _part(table, column, ticks, is_first=column == clock.columns[0])
    if unit := table.unit([column], "time"):
        (per_second,), why = unit
        if not table.stated.time_unit:
            _check_stated(table, ticks, per_second, why)
    else:
        per_second, why = _unstated(table, column, ticks, clock)
    return ticks / per_second, why


def read(table: Table, clock: Clock) -> Times:
    """Each row's time in seconds."""
    parts, reasons = zip(*(_seconds(table, column, clock) for column in clock.columns))
    table.explain("time", clock.columns, f"{clock.why}; {', plus '.join(reasons)}")
    return sum(parts[1:], parts[0])
