"""Which times a forecaster reads and predicts, from its files and its horizon."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from manijax.data.trajectory import Trajectory, period

MAX_STEPS = 500
# The rate of files with no time stamps, unless one is given.
ROW_RATE = 10.0
_LAGS, _KNOTS = 20, 12


def spaced(span: float, step: float, count: int) -> Float[np.ndarray, " times"]:
    """From 0 to ``span`` in ``count`` intervals or fewer, which grow from ``step``.

    All but the last time are whole steps, so that evenly sampled files need no interpolation.
    """
    steps = max(round(span / step), 1)
    growth = np.arange(min(count, steps)) ** 2
    widths = 1 + growth * (steps - len(growth)) / max(growth.sum(), 1)
    return np.r_[0, np.round(np.cumsum(widths))[:-1] * step, span]


@dataclass(frozen=True)
class Timing:
    """Attributes:
    rate: forecasts a second, and the steps that they are reported in.
    history, horizon: counts of poses at that rate.
    step: the finest time that is told apart.
    slowest: the longest of the usual files' periods.
    """

    rate: float
    history: int
    horizon: int
    step: float
    slowest: float

    @property
    def before(self) -> float:
        return (self.history - 1) / self.rate

    @property
    def after(self) -> float:
        return self.horizon / self.rate

    @property
    def gap(self) -> float:
        """A longer step between poses breaks a history. Shorter ones are bridged."""
        return max(2.5 / self.rate, 2.5 * self.slowest, self.before / 16)

    @property
    def fine(self) -> bool:
        """Whether the files have detail that poses at ``rate`` lack."""
        return self.step * self.rate < 0.75

    def lags(self, fine: bool) -> Float[np.ndarray, " lags"]:
        # A longer history gets more intervals, so that as many of them lie within the last horizon.
        count = round(_LAGS * np.clip(self.before / self.after / 2, 1, 6) ** (1 / 3))
        return spaced(self.before, self.step if fine or not self.fine else 1 / self.rate, count)

    @property
    def knots(self) -> Float[np.ndarray, " knots"]:
        """The times ahead that are predicted. Others are interpolated."""
        return spaced(self.after, self.step, _KNOTS)[1:]


def _count(name: str, seconds: float, rate: float, least: int) -> int:
    if not least - 0.5 < seconds * rate < MAX_STEPS + 0.5:
        raise ValueError(
            f"the {name} must span {least} to {MAX_STEPS} poses, "
            f"and {seconds:g} s at {rate:g} Hz spans {seconds * rate:g}"
        )
    return round(seconds * rate)


def _median_by(values: Sequence[float], weights: Sequence[float]) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def choose(
    trajectories: Sequence[Trajectory], rate: float | None, history: float | None, horizon: float
) -> Timing:
    """Fill in the rate and the history where they are not given."""
    for name, value in (("rate", rate), ("history", history), ("horizon", horizon)):
        if value is not None and not 0 < value < np.inf:
            raise ValueError(f"{name} must be positive, got {value}")
    sizes, periods = [len(t) for t in trajectories], [period(t) for t in trajectories]
    usual = _median_by(periods, sizes) or horizon
    if rate is None:
        # A multiple of 10 Hz that gives ten steps or more, unless the files are slower.
        steps = min(horizon * 10 * math.ceil(1 / horizon - 1e-6), horizon / usual, 100)
        # From 0.3 s on, 10 Hz has steps enough, and most files get the same shapes.
        if horizon > 0.25 and math.isclose(10 * horizon, round(10 * horizon)) and usual < 0.11:
            steps = min(10 * horizon, 100)
        steps = min(steps, int(horizon * MAX_STEPS / history) if history else steps)
        rate = float(f"{max(round(steps), 1) / horizon:.12g}")
    if history is None:
        wanted = max(min(10 * horizon, 2), horizon, 10 * usual)
        # Short tracks must keep half of their moments to learn from.
        spare = _median_by([t.times[-1] - t.times[0] for t in trajectories], sizes) - horizon
        history = float(np.clip(min(wanted, spare / 2), 2 / rate, MAX_STEPS / rate))
    counts = _count("history", history, rate, 2), _count("horizon", horizon, rate, 1)
    step = usual * max(round(counts[1] / rate / 100 / usual), 1)
    # A stub, or a file far slower than the rest, must not turn every gap into a step.
    slowest = max(p for p in (*periods, step) if p <= max(4 * usual, step, 1 / rate))
    return Timing(float(rate), *counts, step, slowest)
