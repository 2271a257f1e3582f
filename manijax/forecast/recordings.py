"""From a user's trajectories to the stretches that can be used, saying what is left out."""

import logging
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from manijax._core.errors import DataError
from manijax.data.trajectory import GAP, Trajectory, period, unbroken
from manijax.forecast.windows import SLACK, Recording

log = logging.getLogger("manijax")
Trajectories = Trajectory | Sequence[Trajectory]


def as_list(trajectories: Trajectories) -> list[Trajectory]:
    return [trajectories] if isinstance(trajectories, Trajectory) else list(trajectories)


def file_of(trajectory: Trajectory) -> str:
    """Its name, less the track."""
    return trajectory.name.partition(", track ")[0]


def duration(trajectory: Trajectory) -> float:
    return float(trajectory.times[-1] - trajectory.times[0])


def stretches_of(trajectory: Trajectory, gap: float, signals: Sequence[str]) -> Recording:
    """Split at steps over ``gap``, or over 2.5 of the trajectory's own if that is longer."""
    if absent := [name for name in signals if name not in trajectory.signals]:
        cause = f"lacks the signal(s) {', '.join(absent)}"
        raise DataError(trajectory.name, f"{cause}: read them with it, or give them as NaN")
    rotations = trajectory.poses[:, :3, :3]
    skew = np.abs(rotations.mT @ rotations - np.eye(3)).max((1, 2))
    is_bad = np.maximum(skew, np.abs(trajectory.poses[:, 3, :3]).max(1)) > 0.05
    if is_bad.any():
        raise DataError(trajectory.name, f"pose {is_bad.argmax()} is not a rigid motion")
    return unbroken(trajectory, GAP / gap)


def without_repeats(
    trajectories: Sequence[Trajectory], earlier: Sequence[Trajectory] = ()
) -> list[Trajectory]:
    """Less those whose poses came before, since validation on them would flatter a model."""
    seen = {hash(one.poses.tobytes()): one.name for one in earlier}
    kept = []
    for one in trajectories:
        mark = hash(one.poses.tobytes())
        if mark in seen:
            log.warning("%s: repeats %s, so it is left out", one.name, seen[mark])
        else:
            seen[mark] = one.name
            kept.append(one)
    return kept


def warn_of_mixtures(trajectories: Sequence[Trajectory]) -> None:
    placed = {bool(one.poses[:, :3, 3].any()): one.name for one in trajectories}
    if len(placed) > 1:
        text = "%s: has no positions, where %s has, so it counts as standing still"
        log.warning(text, placed[False], placed[True])


def usable(
    trajectories: Sequence[Trajectory],
    seconds: float,
    rate: float,
    gap: float,
    signals: Sequence[str],
) -> list[Recording]:
    """For each trajectory that has any, its stretches of ``seconds`` or more. There must be one."""
    if not trajectories:
        raise ValueError("give one trajectory or more")
    files = defaultdict(list)
    for trajectory in trajectories:
        files[file_of(trajectory)].append(stretches_of(trajectory, gap, signals))
    stretches = {name: [s for track in tracks for s in track] for name, tracks in files.items()}
    longest = max((max(found, key=duration) for found in stretches.values()), key=duration)
    least = seconds * (1 - SLACK)
    if duration(longest) < least:
        cause = f"{seconds:g} s without a gap are needed, and the longest stretch has"
        raise DataError(longest.name, f"too short: {cause} {duration(longest):.4g} s")
    kept: list[Recording] = []
    for name, tracks in files.items():
        kept += [[stretch for stretch in track if duration(stretch) >= least] for track in tracks]
        gaps = len(stretches[name]) - len(tracks)
        unused = sum(len(stretch) for stretch in stretches[name] if duration(stretch) < least)
        if gaps or unused:
            text = "%s: split at %d gap(s), leaving %d pose(s) in stretches too short to use"
            log.warning(text, name, gaps, unused)
        usual = period(max(stretches[name], key=len))
        if usual * rate > 1.5:
            text = "%s: has %.3g poses a second, so most poses at %g Hz are interpolated"
            log.warning(text, name, 1 / usual, rate)
    return [recording for recording in kept if recording]
