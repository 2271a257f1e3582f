"""The windows to learn from and to validate on. A group is a recording, or else a piece of time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from manijax._core.errors import DataError
from manijax.evaluation import consecutive_blocks, group_k_fold
from manijax.forecast.relative_poses import RelativePoses
from manijax.forecast.timing import Timing
from manijax.forecast.windows import Inputs, Motion, Recording, Rows, Window

_FOLDS = 5
# Beyond this share of all the time, one recording is too much to hold out whole.
_LARGEST = 0.7
# The most windows that a ridge learns from, and that are validated on.
_TRAINED = 16_384
_VALIDATED = 8192


class Examples(NamedTuple):
    """``folds`` says which folds' models learn from each window, or are validated on it."""

    window: Window
    targets: RelativePoses
    folds: Bool[np.ndarray, "windows folds"]


def evenly(rows: Rows, most: int) -> Rows:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)]


@dataclass(frozen=True)
class Split:
    """Motion in folds. No fold learns from a window that has any pose which it holds out.

    Attributes:
        fold: for each row, the fold that holds it out, in rising order. Rows that are never held
            out have -1.
        description: the same, in words.
        across: whether a model is validated on other recordings than it learns from.
    """

    timing: Timing
    motion: Motion
    fold: Int[np.ndarray, " n"]
    description: str
    across: bool = True

    def _candidates(
        self, signals: bool, speed: float = 1, rate: float | None = None
    ) -> tuple[Rows, Bool[np.ndarray, "windows folds"]]:
        """The moments with a whole window, and the folds that hold out any pose of each."""
        start, end = sorted([-speed * self.timing.before, speed * self.timing.after])
        rows = self.motion.moments(-start, end, rate)
        if signals:
            rows = rows[self.motion.has_signals(rows, speed * self.timing.before)]
        first = self.fold[self.motion.shifted(rows, start), None]
        last = self.fold[self.motion.shifted(rows, end), None]
        folds = np.arange(self.fold.max() + 1)
        return rows, (first <= folds) & (folds <= last)

    def _examples(self, inputs: Inputs, rows: Rows, folds: np.ndarray, speed: float) -> Examples:
        targets = self.motion.future(rows, speed * self.timing.knots)
        return Examples(inputs.window(self.motion, rows, speed), targets, folds)

    def inputs(self, fine: bool, signals: bool) -> Inputs:
        """With or without the detail between poses at the rate, and the signals."""
        lags = self.timing.lags(fine)
        means = None
        if signals:
            rows, touched = self._candidates(signals)
            past = self.motion.past(evenly(rows[~touched.all(1)], _TRAINED), lags)
            means = tuple(past.signals.mean((0, 1)).tolist())
        return Inputs(tuple(lags.tolist()), self.timing.slowest, means)

    def training(self, inputs: Inputs, most: int = _TRAINED, speed: float = 1) -> Examples:
        """Up to ``most`` windows, played at ``speed``, which is negative for backward."""
        rows, touched = self._candidates(inputs.signal_means is not None, speed)
        chosen = evenly(np.flatnonzero(~touched.all(1)), most)
        return self._examples(inputs, rows[chosen], ~touched[chosen], speed)

    def validation(self, inputs: Inputs) -> Examples:
        """The moments that `evaluate` scores, where one fold holds out the whole window."""
        rows, touched = self._candidates(inputs.signal_means is not None, rate=self.timing.rate)
        chosen = evenly(np.flatnonzero(touched.sum(1) == 1), _VALIDATED)
        return self._examples(inputs, rows[chosen], touched[chosen], 1)

    def suffices(self, signals: bool) -> bool:
        """Whether each fold has a window to learn from, and one to be validated on."""
        _, touched = self._candidates(signals, rate=self.timing.rate)
        trains = (~touched).any(0)
        validates = touched[touched.sum(1) == 1].any(0)
        return bool(np.all(trains & validates))


def _cross_validations(timing: Timing, motion: Motion) -> Iterator[Split]:
    """The best first."""
    windows = np.zeros(len(motion.times))
    windows[motion.moments(timing.before, timing.after, timing.rate)] = 1
    fold = group_k_fold(motion.recording, _FOLDS, weights=windows)
    if np.bincount(fold, windows).max() <= _LARGEST * windows.sum():
        yield Split(timing, motion, fold, f"whole recordings, in {fold.max() + 1} folds")
    for count in range(_FOLDS, 1, -1):
        fold = consecutive_blocks(motion.times, count)
        yield Split(timing, motion, fold, f"pieces of the time, in {count} folds", across=False)


def split(
    timing: Timing, train: Sequence[Recording], valid: Sequence[Recording], signals: Sequence[str]
) -> Split:
    """Hold out ``valid``, or without it each part of ``train`` in turn."""
    motion = Motion.of([*train, *valid], signals, timing.gap)
    if valid:
        fold = np.where(motion.recording < len(train), -1, 0)
        options = [Split(timing, motion, fold, "the files given")]
    else:
        options = list(_cross_validations(timing, motion))
    for option in options:
        if option.suffices(signals=True):
            return option
    name = train[0][0].name
    if any(option.suffices(signals=False) for option in options):
        cause = f"the signals are not known for {timing.before:g} s in a row often enough to train"
        raise DataError(name, f"{cause}; fill them in, leave them out, or shorten the history")
    span = timing.before + timing.after
    cause = f"too short to train on one part and validate on another of {span:g} s"
    raise DataError(name, f"{cause}; add files, or shorten the history or horizon")
