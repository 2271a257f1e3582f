"""Which times a forecaster reads and predicts, from its files and its horizon."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from manijax._core.errors import option
from manijax.data.trajectory import GAP, Trajectory, period
from manijax.forecast.recordings import duration

MAX_STEPS = 500
# The rate of files with no time stamps, unless one is given.
ROW_RATE = 10.0
_LAGS = 20
_KNOTS = 12


def _growing_times(span: float, step: float, count: int) -> Float[np.ndarray, " times"]:
    """From 0 to ``span`` in ``count`` intervals or fewer, which grow from ``step``.

    All but the last time are whole steps, so that evenly sampled files need no interpolation.
    """
    steps = max(round(span / step), 1)
    growth = np.arange(min(count, steps)) ** 2
    widths = 1 + growth * (steps - len(growth)) / max(growth.sum(), 1)
    return np.r_[0, np.round(np.cumsum(widths))[:-1] * step, span]


@dataclass(frozen=True)
class Timing:
    """The times of one forecaster.

    Attributes:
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
        return max(GAP / self.rate, GAP * self.slowest, self.before / 16)

    @property
    def fine(self) -> bool:
        """Whether the files have detail that poses at ``rate`` lack."""
        return self.step * self.rate < 0.75

    def lags(self, fine: bool) -> Float[np.ndarray, " lags"]:
        # A longer history gets more intervals, so that as many of them lie within the last horizon.
        count = round(_LAGS * np.clip(self.before / self.after / 2, 1, 6) ** (1 / 3))
        step = self.step if fine or not self.fine else 1 / self.rate
        return _growing_times(self.before, step, count)

    @property
    def knots(self) -> Float[np.ndarray, " knots"]:
        """The times ahead that are predicted. Others are interpolated."""
        return _growing_times(self.after, self.step, _KNOTS)[1:]


def _count(name: str, seconds: float, rate: float, least: int) -> int:
    if not least - 0.5 < seconds * rate < MAX_STEPS + 0.5:
        raise ValueError(
            f"the {name} must span {least} to {MAX_STEPS} poses, "
            f"and {seconds:g} s at {rate:g} Hz spans {seconds * rate:g}"
        )
    return round(seconds * rate)


def _median_by_pose(values: Sequence[float], trajectories: Sequence[Trajectory]) -> float:
    sizes = [len(trajectory) for trajectory in trajectories]
    return float(np.quantile(values, 0.5, weights=sizes, method="inverted_cdf"))


def _default_rate(usual: float, history: float | None, horizon: float) -> float:
    """A multiple of 10 Hz that gives ten steps or more, unless the files are slower."""
    steps = min(horizon * 10 * math.ceil(1 / horizon - 1e-6), horizon / usual, 100)
    # From 0.3 s on, 10 Hz has steps enough, and most files get the same shapes.
    if horizon > 0.25 and math.isclose(10 * horizon, round(10 * horizon)) and usual < 0.11:
        steps = min(10 * horizon, 100)
    if history:
        steps = min(steps, int(horizon * MAX_STEPS / history))
    return float(f"{max(round(steps), 1) / horizon:.12g}")


def choose(
    trajectories: Sequence[Trajectory], rate: float | None, history: float | None, horizon: float
) -> Timing:
    """Fill in the rate and the history where they are not given."""
    if not trajectories:
        raise ValueError("give one trajectory or more")
    for name, value in (("rate", rate), ("history", history), ("horizon", horizon)):
        if value is not None and not 0 < value < np.inf:
            raise ValueError(f"{option(name, value)} must be positive")
    periods = [period(trajectory) for trajectory in trajectories]
    usual = _median_by_pose(periods, trajectories) or horizon
    rate = float(rate or _default_rate(usual, history, horizon))
    if history is None:
        wanted = max(min(10 * horizon, 2), horizon, 10 * usual)
        # Short tracks must keep half of their moments to learn from.
        spare = _median_by_pose([duration(one) for one in trajectories], trajectories) - horizon
        history = float(np.clip(min(wanted, spare / 2), 2 / rate, MAX_STEPS / rate))
    poses_before = _count("history", history, rate, 2)
    poses_after = _count("horizon", horizon, rate, 1)
    step = usual * max(round(poses_after / rate / 100 / usual), 1)
    # A stub, or a file far slower than the rest, must not turn every gap into a step.
    slowest = max(p for p in (*periods, step) if p <= max(4 * usual, step, 1 / rate))
    return Timing(rate, poses_before, poses_after, step, slowest)
