"""The motion before a moment and the motion after it, from poses at any times."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial.transform import Rotation

from manijax.data.trajectory import Trajectory

Rows = Int[np.ndarray, " windows"]
# Poses relative to the present one: the position in its frame, then the rotation vector.
Moves = Float[Any, "windows times 6"]
# Time stamps are rounded, so a span may fall short by this share of itself.
SLACK = 1e-4


class Window(NamedTuple):
    """What is known at a moment. An interval lies between two lags, and the newest comes first.

    Attributes:
        velocity: the mean over each interval. First the linear one, in the present body frame;
            then the angular one, in the body frame of its own time.
        signals: the mean over each interval.
        orientation: the present rotation, from the body to the world.
    """

    velocity: Float[Any, "windows intervals 6"]
    signals: Float[Any, "windows intervals signals"]
    orientation: Float[Any, "windows 3 3"]


def steps_between(rotations: Float[np.ndarray, "n 3 3"]) -> Float[np.ndarray, "n-1 3"]:
    """The rotation vector from each rotation to the next, in the body frame."""
    return Rotation.from_matrix(rotations[:-1].mT @ rotations[1:], assume_valid=True).as_rotvec()


@dataclass(frozen=True, eq=False)
class Motion:
    """Stretches without gaps, laid end to end on one clock. A row is a pose.

    Attributes:
        stamps: the times on the stretches' own clocks.
        totals: the position, the sum of the turns so far, and each signal's integral. Their
            differences give means over any interval, even one that spans many whole turns.
        unknown: how many rows so far lack a signal.
        first, last: the rows at the ends of each row's stretch.
    """

    times: Float[np.ndarray, " n"]
    stamps: Float[np.ndarray, " n"]
    rotations: Float[np.ndarray, "n 3 3"]
    totals: Float[np.ndarray, "n 6+signals"]
    unknown: Int[np.ndarray, " n"]
    first: Int[np.ndarray, " n"]
    last: Int[np.ndarray, " n"]

    @staticmethod
    def of(stretches: Sequence[Trajectory], signals: Sequence[str], hold: float) -> "Motion":
        """A signal's last value stands in for an unknown one for up to ``hold`` seconds."""
        sizes = np.array([len(stretch) for stretch in stretches])
        ends = np.cumsum(sizes)
        first, last = np.repeat(ends - sizes, sizes), np.repeat(ends - 1, sizes)
        starts = np.cumsum([0, *(s.times[-1] - s.times[0] + 2 * hold for s in stretches)])
        times = np.concatenate([s.times - s.times[0] + t for s, t in zip(stretches, starts)])
        poses = np.concatenate([stretch.poses for stretch in stretches])
        rotations = np.ascontiguousarray(poses[:, :3, :3])

        values = np.zeros((len(times), len(signals)))
        for k, name in enumerate(signals):
            given = np.concatenate([stretch.signals[name] for stretch in stretches])
            known = np.maximum.accumulate(np.where(np.isfinite(given), np.arange(len(given)), 0))
            values[:, k] = np.where(times - times[known] <= hold, given[known], np.nan)
        unknown = np.asarray(~np.isfinite(values).all(1))
        areas = np.where(unknown[1:, None], 0, values[1:]) * np.diff(times)[:, None]
        sums = np.cumulative_sum(
            np.c_[steps_between(rotations), areas], axis=0, include_initial=True
        )
        stamps, totals = np.concatenate([s.times for s in stretches]), np.c_[poses[:, :3, 3], sums]
        return Motion(times, stamps, rotations, totals, unknown.cumsum(), first, last)

    def moments(self, before: float, after: float, rate: float | None = None) -> Rows:
        """The rows with that many seconds of their stretch on each side.

        With a ``rate``, only the row nearest to each tick of a clock that starts with the stretch.
        """
        since, left = self.times - self.times[self.first], self.times[self.last] - self.times
        wanted = (since >= before * (1 - SLACK)) & (left >= after * (1 - SLACK))
        if rate:
            step = np.minimum(np.diff(self.times, prepend=0), since)
            tick = tick_of(since, step, rate)
            # Offset so that each stretch counts on from the one before.
            tick = np.maximum.accumulate(tick + self.first * (tick.max() + 1))
            wanted &= np.diff(tick, prepend=-1) > 0
        return np.flatnonzero(wanted)

    def later(self, rows: Rows, seconds: Float[np.ndarray, "*times"] | float) -> np.ndarray:
        """The first row that is at least ``seconds`` after each, or its stretch's last."""
        rows = rows.reshape(-1, *[1] * np.ndim(seconds))
        found = self.times.searchsorted(self.times[rows] + seconds * (1 - SLACK))
        return np.minimum(found, self.last[rows])

    def earlier(self, rows: Rows, seconds: float) -> Rows:
        """The last row that is at least ``seconds`` before each, or its stretch's first."""
        found = self.times.searchsorted(self.times[rows] - seconds * (1 - SLACK), "right") - 1
        return np.maximum(found, self.first[rows])

    def has_signals(self, rows: Rows, seconds: float) -> Bool[np.ndarray, " windows"]:
        return self.unknown[rows] == self.unknown[self.earlier(rows, seconds)]

    def _between(self, rows: Rows, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each shifted time, the row before it, and how far `totals` have moved since."""
        times = self.times[rows, None] + shifts
        after = self.times.searchsorted(times)
        after = np.minimum(np.maximum(after, self.first[rows, None] + 1), self.last[rows, None])
        share = (times - self.times[after - 1]) / (self.times[after] - self.times[after - 1])
        return after - 1, share[..., None] * (self.totals[after] - self.totals[after - 1])

    def past(self, rows: Rows, lags: Float[np.ndarray, " lags"], speed: float = 1.0) -> Window:
        """The window at each row, played at ``speed``. ``lags`` are seconds ago, from 0 up.

        A moment is always a pose's own time, so interpolation never reads a later pose.
        """
        before, since = self._between(rows, -speed * lags)
        totals, orientation = self.totals[before] + since, self.rotations[rows]
        means = (totals[:, :-1] - totals[:, 1:]) / np.diff(lags)[:, None]
        means[..., :3] = means[..., :3] @ orientation
        parts = means[..., :6], means[..., 6:] / speed, orientation
        return Window(*(part.astype(np.float32) for part in parts))

    @cached_property
    def _quaternions(self) -> Float[np.ndarray, "n 4"]:
        return Rotation.from_matrix(self.rotations, assume_valid=True).as_quat()

    def future(self, rows: Rows, ahead: Float[np.ndarray, " times"]) -> Moves:
        """Where the body is at those seconds after each row. Turns may exceed a half turn."""
        before, since = self._between(rows, ahead)
        moved = self.totals[before, :6] + since[..., :6] - self.totals[rows, None, :6]
        now, then = (Rotation.from_quat(self._quaternions[r]) for r in (rows[:, None], before))
        turn = (now.inv() * then * Rotation.from_rotvec(since[..., 3:6])).as_rotvec()
        angle = np.linalg.norm(turn, axis=-1, keepdims=True)
        axis = turn / np.maximum(angle, 1e-300)
        laps = np.round((np.vecdot(moved[..., 3:], axis)[..., None] - angle) / (2 * np.pi))
        parts = moved[..., :3] @ self.rotations[rows], turn + 2 * np.pi * laps * axis
        return np.concatenate(parts, -1, dtype=np.float32)


def tick_of(since: Any, step: Any, rate: float) -> Any:
    """The latest tick that a pose is nearer to than the next will be, if it is as far again."""
    return np.floor((since + step / 2) * rate)
