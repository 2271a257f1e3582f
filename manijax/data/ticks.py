"""What the size and the steps of a clock's numbers tell of their unit."""

import re

import numpy as np
from jaxtyping import Float

from manijax._core.errors import DataError
from manijax.data.names import Name
from manijax.data.table import Table

Times = Float[np.ndarray, " rows"]

_NAMES = {1: "seconds", 10**3: "milliseconds", 10**6: "microseconds", 10**9: "nanoseconds"}
# Seconds since 1970, from 1998 to 2096.
_OUR_TIME = (0.9e9, 4e9)
# Of cameras, headsets and loggers. Their steps in milliseconds are unusual ones in seconds.
_FRAME_RATES = (15, 20, 24, 25, 30, 40, 50, 60, 72, 90, 120, 240)


def usual_step(ticks: Times) -> float:
    """The median step forward, or NaN if there is none."""
    steps = np.diff(ticks)
    steps = steps[steps > 0]
    return float(np.quantile(steps, 0.5, method="lower")) if len(steps) else np.nan


def is_whole(values: Times, within: float = 0) -> bool:
    return bool((np.abs(values - np.round(values)) <= within).all())


def _is_minutes(step: float) -> bool:
    """Whether a step is round in minutes, as 600 is, and not in thousands, as 6,000 is."""
    return step % 60 == 0 and step % 1000 != 0


def _since_1970(ticks: Times) -> int | None:
    """Ticks a second, if the size is that of a date of our time and the steps agree."""
    size, step = np.median(np.abs(ticks)), usual_step(ticks)
    n = next((n for n in _NAMES if _OUR_TIME[0] < size / n < _OUR_TIME[1]), None)
    # A count since start-up can be as large, but would then seem to step by minutes or days.
    is_count = n and step / n > 500 and is_whole(ticks) and not _is_minutes(step / n)
    return None if is_count else n


def _may_be_days(ticks: Times, name: Name) -> bool:
    """Whether the numbers look like a spreadsheet's dates or times, which count days."""
    step = usual_step(ticks)
    if not 36_000 < np.median(ticks) < 66_000:
        return step < 9e-5 and not is_whole(np.array(step * 1e6), 1e-3)
    # Seconds of the day are as large, but step at a tracker's rate and fall on no round times.
    on_the_clock = is_whole(ticks * 1440, 0.01) or is_whole(ticks * 86400, 0.05)
    if on_the_clock and not is_whole(ticks * 1000, 1e-4) or not step > 9e-4:
        return True
    return "date" in name.text.lower() or bool(name.text) and step < 4 and is_whole(ticks * 4)


def _denies_seconds(ticks: Times) -> str:
    """What speaks against seconds, for steps of 4 or more, if anything does."""
    steps, step = np.diff(ticks), usual_step(ticks)
    if _is_minutes(step):
        return ""
    if step >= 99:
        return f"steps of {step:g} are too long for seconds"
    hertz = 1000 / steps[np.abs(steps - step) < step / 2].mean()
    # In whole milliseconds, a frame of 16.7 may be written as 16.
    slack = 0.7 if is_whole(ticks) and step > 10 else 0
    if np.isclose(1000 / hertz, 1000 / np.array(_FRAME_RATES), 0.012, slack).any():
        return f"steps of {step:g} are frames at {hertz:.0f} Hz, if they are milliseconds"
    if is_whole(ticks) and (ticks[0] > 1000 or ticks.max() > 86400):
        return f"whole steps of {step:g} from {ticks[0]:.0f} look like milliseconds since start-up"
    return ""


def unstated_unit(
    table: Table, column: int, ticks: Times, usual: tuple[int, str] | None
) -> tuple[float, str, str]:
    """Ticks a second where nobody states them; the reason; and any doubt that is left."""
    step, name, whole = usual_step(ticks), table.name(column), is_whole(ticks)
    if usual and whole and (_since_1970(ticks) in (None, usual[0]) or step > 100):
        return usual[0], f"in {_NAMES[usual[0]]}, as in {usual[1]}", ""
    if per_second := _since_1970(ticks):
        return per_second, f"in {_NAMES[per_second]} since 1970, by its size", ""
    size, taken = np.median(np.abs(ticks)), f"time states no unit, and steps of {step:g} were taken"
    if whole and step > 5e5 and size < 1e17:
        doubt = f"{taken} as nanoseconds: if not, give --time-unit us" if step < 2e6 else ""
        return 10**9, "in nanoseconds, by the size of its steps", doubt
    guess = "s" if not step >= 4 else "ms" if step < 1001 else "us" if step <= 1e6 else "ns"
    if whole and step >= 4 and (rate := table.remarks.rate()):
        guess = f"{rate * step:.0f}Hz"
    shared = any(name.suffix in other.frame for other in table.names if other.axis)
    # A last word may name a clock, as in time_vicon. A unit is a plural, or counts whole ticks.
    is_strange = name.suffix and not shared and not table.given.get("time")
    if is_strange and (whole or re.fullmatch(r"\w+s|tick|week|wk|month|year|yr|m?jd", name.suffix)):
        denial = f"{name.suffix!r} in {name.text!r} is not a known unit"
    elif _may_be_days(ticks, name):
        denial, guess = "the numbers could be days, as a spreadsheet's dates are", "days"
    elif size > 1e10:
        denial = "the numbers are too large for seconds"
    elif not (step >= 4 and (denial := _denies_seconds(ticks))):
        guess = guess if step >= 4 else "ms"
        doubt = f"{taken} as seconds: if not, give --time-unit {guess}"
        return 1, "in seconds, as no unit is stated", doubt if step >= 4 or is_strange else ""
    cause = f"the unit of time in column {column + 1} is not stated, and {denial}"
    advice = (
        f"give what is right, as in --time-unit {guess} (s, ms, us, ns, days, or 120Hz for frames)"
    )
    raise DataError(table.source, f"{cause}: {advice}")


def check_stated_unit(table: Table, ticks: Times, per_second: float, why: str) -> None:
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
