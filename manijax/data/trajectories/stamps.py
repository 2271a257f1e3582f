"""One column of time stamps as seconds: dates, times of day, and numbers."""

from typing import NoReturn

import numpy as np
import pandas as pd

from manijax._core.errors import option
from manijax.data.tabular import Table, Values
from manijax.data.trajectory import usual_step

DAY = 86_400
TIME_OF_DAY = "a time of day"
_UNITS = {1: "s", 10**3: "ms", 10**6: "us", 10**9: "ns"}
# Seconds since 1970, from 1998 to 2096.
_OUR_TIME = (0.9e9, 4e9)
# With no unit, a longer step is rare in seconds; and past the second, it is a frame's milliseconds.
_LONG_STEP = 1.5
_LONGEST_STEP = 8


def is_whole(values: Values, within: float = 0) -> bool:
    return bool((np.abs(values - np.round(values)) <= within).all())


def _from_text(text: np.ndarray) -> tuple[Values, str]:
    """Seconds, with NaN for any other cell; and whether they are dates, durations or times."""
    cells = pd.Series(text, dtype=str).str.replace(",", ".")
    # With dots the day comes first everywhere, but with slashes it does not.
    cells = cells.str.replace(r"^(\d\d)\.(\d\d)\.(\d{4})\b", r"\3-\2-\1", regex=True)

    def mostly(pattern: str) -> bool:
        return bool(cells[:1000].str.match(pattern).mean() > 0.5)

    if mostly(r"-?\d+ days? \+?\d+:|-?[\d.]+ ?(sec|min|hr|[mun]?s)$"):
        spans = pd.to_timedelta(cells.mask(~cells.str.contains("[a-z]")), errors="coerce")
        return spans.dt.total_seconds().to_numpy(), "a duration with its unit"
    # Without a fraction, 12:30 could be hours or minutes.
    if mostly(clock := r"^(?:(\d+):(?=\d\d:)|(?=\d+:\d\d\.))(\d+):(\d\d(?:\.\d+)?)$"):
        parts = cells.str.extract(clock).astype(float).fillna({0: 0})
        return parts.to_numpy() @ [3600, 60, 1], TIME_OF_DAY
    cells = cells.str.removesuffix("UTC").str.strip().where(cells.str.match(r"\d{4}[-/]"))
    dates = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
    return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(), "an ISO 8601 date"


def read_text(table: Table, column: int) -> tuple[Values, str]:
    text = table.text(column)
    seconds, kind = _from_text(text)
    if (bad := np.isnan(seconds)).any():
        cause = f"column {column + 1} holds {text[bad][0][:60]!r}"
        advice = (
            f"write it as 2024-05-31 12:00:00.5, or give {table.header.option({'time': 'COLUMN'})}"
        )
        table.refuse(bad, f"{cause}, which is not {kind}: {advice}")
    return seconds, kind


def _as_date(ticks: Values, step: float) -> int | None:
    """Ticks a second, if the numbers are as large as a date of our time."""
    size = np.median(np.abs(ticks))
    unit = next((n for n in _UNITS if _OUR_TIME[0] < size / n < _OUR_TIME[1]), None)
    if not unit or step / unit <= 500 or not is_whole(ticks):
        return unit
    # A count since start-up can be as large, but would seem to step by odd hours or days.
    return unit if step / unit % 60 == 0 and step / unit % 1000 != 0 else None


def _may_be_days(ticks: Values, step: float) -> bool:
    """A spreadsheet's dates step faster than any tracker, or fall on whole minutes."""
    if not 36_000 < np.median(ticks) < 66_000:
        return step < (9e-4 if np.median(ticks) > 36_000 else 2e-5)
    is_on_the_clock = is_whole(ticks * 1440, 0.01) or is_whole(ticks * DAY, 0.05)
    return not step > 9e-4 or (is_on_the_clock and not is_whole(ticks * 1000, 1e-4))


def _is_hhmmss(ticks: Values, step: float) -> bool:
    return bool((ticks % 100 < 60).all() and (np.abs(np.diff(ticks) - 40 - step) < step).any())


def unit_of(
    table: Table, column: int, ticks: Values, stated: float | None, usual: float | None
) -> tuple[float, str]:
    """Ticks a second: as ``stated``, as is ``usual`` in the format, or by a convention; and why."""
    step = usual_step(ticks)
    as_date = _as_date(ticks, step)

    def ask(cause: str, example: str = "ms") -> NoReturn:
        rates = ", ".join(f"{n / step:.3g} Hz in {name}" for n, name in _UNITS.items() if step > 0)
        advice = f"give what is right, as in {option('time_unit', example)} (or 120Hz for frames)"
        advice += f". Its steps would be {rates}" if rates else ""
        raise table.header.error(f"the unit of time in column {column + 1} {cause}: {advice}")

    is_counted = is_whole(ticks)
    is_usual = (usual or 1) > 1 and is_counted and (as_date in (None, usual) or step > 100)
    if unit := stated or (usual if is_usual else None):
        shortest = 2e-4 if as_date == 1 and unit > 1 and not is_counted else 1e-6
        is_denied = step / unit < shortest or np.median(np.abs(ticks)) / unit > 1e11
        if is_denied and not table.options.time_unit:
            ask("is the file's, but the size of the numbers or of their steps denies it")
        return unit, "" if stated else f"in {_UNITS[int(unit)]}, by the format"
    if as_date == 10**6 and step >= 10**6:
        table.doubt(f"if time counts nanoseconds since start-up, give {option('time_unit', 'ns')}")
    if as_date:
        return as_date, f"in {_UNITS[as_date]} since 1970, by its size"
    if usual == 1 and step == 1:
        return 1, "in seconds, by the format"
    if _may_be_days(ticks, step):
        ask("is not stated, and could be days", "days")
    if _is_hhmmss(ticks, step):
        ask("is not stated, and it leaps from 59 to 100 as hhmmss does, which is not read")
    if (is_counted and step > 0) or step > _LONGEST_STEP or ticks.max() > 1e10:
        ask(f"is not stated, and steps of {step:g} leave it open")
    if step > _LONG_STEP:
        table.doubt(f"steps of {step:g} were taken as seconds: or give {option('time_unit', 'ms')}")
    return 1, "in seconds, as no unit is stated"
