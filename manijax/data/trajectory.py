"""Timed poses, and their resampling to a fixed rate."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from manijax._core.errors import DataError

Poses = Float[np.ndarray, "*batch 4 4"]

MAX_POSES = 10_000_000
# A step this many times the usual one is a gap, so one dropped frame is bridged and two are not.
GAP = 2.5


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Body-to-world poses at increasing times in seconds. ``name`` appears in messages.

    ``signals`` maps a column's name to its value at each pose, which is NaN where it is unknown.
    """

    times: Float[np.ndarray, " n"]
    poses: Float[np.ndarray, "n 4 4"]
    name: str = "trajectory"
    signals: Mapping[str, Float[np.ndarray, " n"]] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        times = np.asarray(self.times, np.float64)
        poses = np.asarray(self.poses, np.float64)
        if times.ndim != 1 or poses.shape != (len(times), 4, 4) or not len(times):
            shapes = f"{times.shape} and {poses.shape}"
            raise ValueError(f"times and poses must have shapes (n,) and (n, 4, 4), got {shapes}")
        if not (np.isfinite(times).all() and np.isfinite(poses).all()):
            raise DataError(self.name, "times and poses must be finite")
        if np.any(np.diff(times) <= 0):
            raise DataError(self.name, "times must increase")
        signals = {name: np.asarray(values, np.float64) for name, values in self.signals.items()}
        for name, values in signals.items():
            if values.shape != times.shape:
                raise ValueError(f"signal {name} must have shape {times.shape}, got {values.shape}")
        object.__setattr__(self, "signals", signals)
        object.__setattr__(self, "times", times)
        object.__setattr__(self, "poses", poses)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice) -> "Trajectory":
        signals = {name: values[rows] for name, values in self.signals.items()}
        return Trajectory(self.times[rows], self.poses[rows], self.name, signals=signals)


def rigid(
    rotation: Float[np.ndarray, "*batch 3 3"], position: Float[np.ndarray, "*batch 3"]
) -> Poses:
    poses = np.zeros((*position.shape[:-1], 4, 4))
    poses[..., :3, :3] = rotation
    poses[..., :3, 3] = position
    poses[..., 3, 3] = 1
    return poses


def relative(origin: Poses, poses: Poses) -> Poses:
    """``origin⁻¹ @ poses``. Positions are subtracted first, so a far world origin costs nothing."""
    back = origin[..., :3, :3].mT
    shift = poses[..., :3, 3:] - origin[..., :3, 3:]
    return rigid(back @ poses[..., :3, :3], (back @ shift)[..., 0])


def usual_step(ticks: Float[np.ndarray, " n"]) -> float:
    """The median step forward, or NaN if there is none."""
    steps = np.diff(ticks)
    steps = steps[steps > 0]
    return float(np.quantile(steps, 0.5, method="lower")) if len(steps) else np.nan


def period(trajectory: Trajectory) -> float:
    """The usual time between poses."""
    return usual_step(trajectory.times) if len(trajectory) > 1 else 0.0


def unbroken(trajectory: Trajectory, rate: float) -> list[Trajectory]:
    """The stretches between gaps."""
    longest = GAP * max(period(trajectory), 1 / rate)
    cuts = np.flatnonzero(np.diff(trajectory.times) > longest) + 1
    return [trajectory[a:b] for a, b in zip([0, *cuts], [*cuts, len(trajectory)])]


def interpolate(stretch: Trajectory, times: Float[np.ndarray, "*batch"]) -> Poses:
    """Poses within a stretch: rotations along geodesics, positions along lines."""
    index = np.interp(times.ravel(), stretch.times, np.arange(len(stretch)))
    before = index.astype(int)
    a = stretch.poses[before]
    b = stretch.poses[np.minimum(before + 1, len(stretch) - 1)]
    share = (index - before)[:, None]
    turn = Rotation.from_matrix(a[:, :3, :3].mT @ b[:, :3, :3], assume_valid=True).as_rotvec()
    rotation = a[:, :3, :3] @ Rotation.from_rotvec(share * turn).as_matrix()
    poses = rigid(rotation, a[:, :3, 3] + share * (b[:, :3, 3] - a[:, :3, 3]))
    return poses.reshape(*times.shape, 4, 4)


def count_ticks(stretch: Trajectory, rate: float) -> int:
    """How many poses at ``rate`` fit in a stretch, allowing for rounded time stamps."""
    return int((stretch.times[-1] - stretch.times[0]) * rate + 1e-3) + 1


def resample(trajectory: Trajectory, rate: float) -> list[Trajectory]:
    """The stretches between gaps, each sampled at ``rate`` Hz from its own first pose.

    A gap is a step over 2.5 times the longer of ``1 / rate`` and the trajectory's usual step.
    Signals are interpolated along lines, as positions are.
    """
    if not 0 < rate < np.inf:
        raise ValueError(f"rate must be positive, got {rate}")
    stretches = unbroken(trajectory, rate)
    counts = [count_ticks(stretch, rate) for stretch in stretches]
    if sum(counts) > MAX_POSES:
        cause = f"at {rate:g} Hz it has {sum(counts):.3g} poses, over the limit of {MAX_POSES:,}"
        raise DataError(trajectory.name, f"{cause}; check the time stamps, or lower the rate")
    grids = [stretch.times[0] + np.arange(n) / rate for stretch, n in zip(stretches, counts)]
    return [_sampled(stretch, times) for stretch, times in zip(stretches, grids)]


def _sampled(stretch: Trajectory, times: Float[np.ndarray, " n"]) -> Trajectory:
    signals = {name: np.interp(times, stretch.times, v) for name, v in stretch.signals.items()}
    return Trajectory(times, interpolate(stretch, times), stretch.name, signals=signals)
