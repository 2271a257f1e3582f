"""The windows to learn from and to validate on, and the folds that keep them apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from manijax._core.errors import DataError
from manijax.data.trajectory import Trajectory
from manijax.data.windows import Motion, Moves, Rows, Window
from manijax.forecast.arrays import evenly
from manijax.forecast.timing import Timing

_FOLDS = 5
# Beyond this share of all the time, one recording is too much to hold out whole.
_LARGEST = 0.7
_VALIDATED = 8192


class Examples(NamedTuple):
    """``folds`` says which folds' models learn from each window, or are validated on it."""

    window: Window
    moves: Moves
    folds: Bool[np.ndarray, "windows folds"]


@dataclass(frozen=True)
class Split:
    """Attributes:
    fold: for each row, the fold that holds it out. Rows that are never held out have -1.
    method: the same, in words.
    """

    timing: Timing
    motion: Motion
    fold: Int[np.ndarray, " n"]
    method: str

    @property
    def across(self) -> bool:
        """Whether a model is validated on other recordings than it learns from."""
        return not self.method.startswith("pieces")

    def _rows(self, signals: bool, speed: float = 1, rate: float | None = None) -> Rows:
        before, after = speed * self.timing.before, speed * self.timing.after
        rows = self.motion.moments(before, after, rate)
        return rows[self.motion.has_signals(rows, before)] if signals else rows

    def _touched(self, rows: Rows, speed: float = 1) -> Bool[np.ndarray, "windows folds"]:
        """The folds that hold out any pose of each window."""
        start = self.fold[self.motion.earlier(rows, speed * self.timing.before), None]
        end = self.fold[self.motion.later(rows, speed * self.timing.after), None]
        folds = np.arange(self.fold.max() + 1)
        return (np.minimum(start, end) <= folds) & (folds <= np.maximum(start, end))

    def _cut(self, rows: Rows, lags: np.ndarray, speed: float = 1) -> tuple[Window, Moves]:
        knots = speed * self.timing.knots
        return self.motion.past(rows, lags, speed), self.motion.future(rows, knots)

    def training(
        self, lags: Float[np.ndarray, " lags"], signals: bool, most: int, speed: float = 1
    ) -> Examples:
        """Up to ``most`` windows, played at ``speed``, which need all ``signals`` or none."""
        rows = self._rows(signals, speed)
        rows = evenly(rows[~self._touched(rows, speed).all(1)], most)
        return Examples(*self._cut(rows, lags, speed), ~self._touched(rows, speed))

    def validation(self, lags: Float[np.ndarray, " lags"], signals: bool) -> Examples:
        """The moments that `evaluate` scores, where one fold holds out the whole window."""
        rows = self._rows(signals, rate=self.timing.rate)
        rows = evenly(rows[self._touched(rows).sum(1) == 1], _VALIDATED)
        return Examples(*self._cut(rows, lags), self._touched(rows))

    def usable(self, signals: bool) -> bool:
        """Whether each fold has a window to learn from, and one to be validated on."""
        ticks = self._touched(self._rows(signals, rate=self.timing.rate))
        return bool((~ticks).any(0).all() and ticks[ticks.sum(1) == 1].any(0).all())


def split(
    timing: Timing,
    motion: Motion,
    recordings: Sequence[Sequence[Trajectory]],
    held: Sequence[Sequence[Trajectory]],
) -> Split:
    """Folds for ``motion``, which is the stretches of ``recordings`` and then those of ``held``."""
    sizes = [sum(map(len, stretches)) for stretches in recordings]
    windows = np.zeros(len(motion.times))
    windows[motion.moments(timing.before, timing.after, timing.rate)] = 1
    options = []
    if held:
        options.append((np.where(np.arange(len(windows)) < sum(sizes), -1, 0), "the files given"))
    else:
        shares = np.add.reduceat(windows, np.cumsum(sizes) - sizes) / max(windows.sum(), 1)
        middles = np.cumsum(shares) - shares / 2
        groups = middles if len(sizes) <= _FOLDS else np.floor(middles * _FOLDS)
        groups = np.unique(groups, return_inverse=True)[1]
        if np.bincount(groups, shares).max() <= _LARGEST:
            options.append(
                (np.repeat(groups, sizes), f"whole recordings, in {groups[-1] + 1} folds")
            )
        for count in range(_FOLDS, 1, -1):
            pieces = np.arange(len(windows)) * count // len(windows)
            options.append((pieces, f"pieces of the time, in {count} folds"))
    splits = [Split(timing, motion, fold, method) for fold, method in options]
    if found := next((option for option in splits if option.usable(True)), None):
        return found
    name, span = recordings[0][0].name, timing.before + timing.after
    if any(option.usable(False) for option in splits):
        cause = f"the signals are not known for {timing.before:g} s in a row often enough to train"
        raise DataError(name, f"{cause}; fill them in, leave them out, or shorten the history")
    cause = f"too short to train on one part and validate on another of {span:g} s"
    raise DataError(name, f"{cause}; add files, or shorten the history or horizon")
