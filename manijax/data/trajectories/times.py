"""Each row's time in seconds, by the schema's clock."""

import re

import numpy as np
from jaxtyping import Int

from manijax._core.errors import option
from manijax.data.schema import per_base
from manijax.data.schema.clocks import Clock
from manijax.data.schema.header import BY_NAME
from manijax.data.schema.poses import PoseSchema
from manijax.data.schema.rotations import orders
from manijax.data.schema.vocabulary import LABELS
from manijax.data.tabular import Table, Values
from manijax.data.trajectories import stamps
from manijax.data.trajectories.stamps import DAY, is_whole
from manijax.data.trajectory import usual_step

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


def _sum_of_parts(table: Table, clock: Clock) -> Values:
    """Each part must be whole, but for the last, and must count within the one before."""
    alone = table.header.option({"time": clock.columns[0]}, instead_of=["nsec"])
    advice = f"give {alone} for one clock, or {option('columns', 'time=A,nsec=B')}"
    total = np.zeros(len(table))
    span = np.inf
    for k, per_second in zip(clock.columns, clock.per_second):
        if k in table.header.words:
            part = stamps.read_text(table, k)[0]
            size: float = DAY if is_whole(part / DAY) and k == clock.columns[0] else 1
        else:
            part = table.numbers([k])[:, 0] / (per_second or np.nan)
            size = 1 / (per_second or np.nan)
        is_inside = (part >= 0) & (part < span) if span < np.inf else np.isfinite(part)
        is_fractional = k != clock.columns[-1] and not is_whole(part / size, 1e-6)
        table.refuse(~is_inside | is_fractional, f"column {k + 1} is no part of one time: {advice}")
        total += part
        span = size
    return total


def _from_numbers(table: Table, schema: PoseSchema) -> tuple[Values, str]:
    (column,) = schema.clock.columns
    (stated,) = schema.clock.per_second
    ticks = table.numbers([column])[:, 0]
    usual = per_base(schema.format.time_unit or "", "time") if schema.format else None
    unit, why = stamps.unit_of(table, column, ticks, stated, usual)
    # Nanoseconds in 8 columns are as often in EuRoC's order as in TUM's.
    is_open = schema.is_by_width and schema.rotation.is_order_assumed
    if is_open and usual and unit != usual and (max(unit, usual) >= 1e6 or not stated):
        cause = "its times are not in the unit of its width's format"
        raise table.header.error(f"{cause}, so w comes first or last: {orders()}")
    return ticks / unit, why


def _refuse_unnamed(table: Table, used: set[int]) -> None:
    """A column that is not understood and runs like a clock may be one."""
    header = table.header
    for k, name in enumerate(header.names if len(table) > 1 else ()):
        if k in used or not name.text or name.quantity or name.understood or LABELS & {*name.words}:
            continue
        if k in header.words:
            is_clock = bool(re.search(r"\d:\d\d|^\d{4}-\d\d-\d", table.text(k)[0]))
        else:
            steps = np.diff(np.clip(table.values(k), -1e30, 1e30))
            is_clock = bool((steps > 0).mean() > 0.8 and np.median(steps) != 1)
        if is_clock:
            cause = f"no column is named time, but column {k + 1} runs like a clock"
            choices = f"{header.option({'time': k})}, or else {header.option({'time': None})}"
            raise header.error(f"{cause}: give {choices}")


def _counted(table: Table, schema: PoseSchema, numbers: Numbers, rate: float) -> tuple[Values, str]:
    """Rows or frames, at the rate that is stated, or else at ``rate``."""
    header = table.header
    clock = schema.clock
    (stated,) = clock.per_second
    rate = stated or rate
    why = f"at {rate:g} Hz" if stated else f"at {rate:g} Hz, as no rate is stated"
    if not header.given.keys() & {"time", "frame"}:
        _refuse_unnamed(table.take(_SAMPLE), schema.used)
        if not stated and (header.is_named or header.given):
            table.doubt(f"no column is named time, so {clock.kind} are {1 / rate:g} s apart")
    if clock.kind == "rows":
        return numbers / rate, f"rows are counted {why}"
    (column,) = clock.columns
    frames = table.numbers([column])[:, 0]
    if clock.why != BY_NAME:
        return frames / rate, f"frames {why}"
    step = usual_step(frames)
    if not is_whole(frames) or (len(frames) > 1 and not (step == 1 or (stated and step > 0))):
        choices = [header.option({role: column}) for role in ("time", "frame")]
        choices.append(header.option({"frame": None}))
        cause = f"{header.title(column)} does not count the frames one by one"
        raise header.error(f"{cause}: give {', or '.join(choices)}")
    return (frames - frames[0] + numbers[0]) / rate, f"frames {why}"


def read_times(
    table: Table, schema: PoseSchema, numbers: Numbers, rate: float
) -> tuple[Values, str]:
    """The seconds, and what to say of them beside the clock's own reason."""
    clock = schema.clock
    if clock.kind != "stamps":
        return _counted(table, schema, numbers, rate)
    if len(clock.columns) > 1:
        return _sum_of_parts(table, clock), "parts that are added up"
    if clock.columns[0] not in table.header.words:
        return _from_numbers(table, schema)
    times, kind = stamps.read_text(table, clock.columns[0])
    return (_past_midnight(table, times, numbers) if kind == stamps.TIME_OF_DAY else times), kind
