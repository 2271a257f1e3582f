"""Time stamps as seconds: dates, times of day, and numbers whose unit is stated or plain."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from manijax._core.errors import DataError
from manijax.data.table import Table
from manijax.data.ticks import Times, check_stated_unit, unstated_unit
from manijax.data.units import per_base


@dataclass(frozen=True)
class Clock:
    """The columns whose sum is the time. ``usual`` has a format's ticks a second, and its name."""

    columns: Sequence[int]
    why: str
    usual: tuple[int, str] | None = None


def _from_text(table: Table, column: int) -> tuple[Times, str] | None:
    """Dates, durations or times of day as seconds, with NaN for other cells; or None."""
    if table.is_numeric(column):
        return None
    cells = pd.Series(table.text(column), dtype=str).str.replace(",", ".")

    def mostly(pattern: str) -> bool:
        return bool(cells[:1000].str.match(pattern).mean() > 0.5)

    # With dots the day comes first everywhere, but with slashes it does not.
    if mostly(dotted := r"^(\d\d)\.(\d\d)\.(\d{4})\b"):
        cells = cells.str.replace(dotted, r"\3-\2-\1", regex=True)
    if mostly(r"\d{4}[-/]\d"):
        dates = cells.str.removesuffix("UTC").str.strip()
        dates = pd.to_datetime(dates, format="ISO8601", utc=True, errors="coerce")
        return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(), "an ISO 8601 date"
    if mostly(r"-?\d+ days? \+?\d+:|-?[\d.]+ ?(sec|min|hr|[mun]?s)$"):
        spans = pd.to_timedelta(cells.mask(~cells.str.contains("[a-z]")), errors="coerce")
        return spans.dt.total_seconds().to_numpy(), "a duration with its unit"
    # Without a fraction, 12:30 could be hours or minutes.
    pattern = r"^(?:(\d+):(?=\d\d:)|(?=\d+:\d\d\.))(\d+):(\d\d(?:\.\d+)?)$"
    if mostly(pattern):
        parts = cells.str.extract(pattern).astype(float).fillna({0: 0})
        return parts.to_numpy() @ [3600, 60, 1], "a time of day"
    return None


def rough_ticks(table: Table, column: int) -> Times:
    """A column as numbers in any unit, with NaN for a faulty cell."""
    text = _from_text(table, column)
    return text[0] if text else table.values(column)


def _part(table: Table, column: int, ticks: Times, is_first: bool) -> tuple[Times, str]:
    """One of several columns that add up to the time."""
    unit = "ns" if [column] == table.given.get("nsec") else table.name(column).unit
    unit = unit or ("s" if is_first or (ticks < 1).all() else "")
    if not (per_second := per_base(unit, "time")):
        cause = f"column {column + 1} is a part of the time, and states no known unit"
        raise DataError(table.source, f"{cause}: for nanoseconds, give --columns time=A,nsec=B")
    return ticks / per_second, f"in {unit}"


def _seconds(table: Table, column: int, clock: Clock) -> tuple[Times, str, str]:
    """One column in seconds; the reason for its unit; and any doubt that is left."""
    if text := _from_text(table, column):
        table.refuse(np.isnan(text[0]), f"column {column + 1} is not {text[1]}")
        return text[0], f"as {text[1]}", ""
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
        return *_part(table, column, ticks, is_first=column == clock.columns[0]), ""
    if unit := table.unit([column], "time"):
        (per_second,), why = unit
        if not table.stated.time_unit:
            check_stated_unit(table, ticks, per_second, why)
        return ticks / per_second, why, ""
    per_second, why, doubt = unstated_unit(table, column, ticks, clock.usual)
    return ticks / per_second, why, doubt


def trial(table: Table, clock: Clock) -> Times:
    """What `read` would give, with nothing said or recorded."""
    return np.sum([_seconds(table, column, clock)[0] for column in clock.columns], 0)


def read(table: Table, clock: Clock) -> Times:
    """Each row's time in seconds."""
    parts, reasons, doubts = zip(*(_seconds(table, column, clock) for column in clock.columns))
    table.explain("time", clock.columns, f"{clock.why}; {', plus '.join(reasons)}")
    for doubt in filter(None, doubts):
        table.doubt(doubt)
    return sum(parts[1:], parts[0])
