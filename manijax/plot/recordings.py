"""What was read from a file, drawn so that a misread shows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure

if TYPE_CHECKING:
    from manijax.data import Trajectory

_TRACKS = 10
_POINTS = 5000


def _titled(title: str, size: tuple[float, float]) -> Figure:
    figure = Figure(figsize=size, dpi=100, layout="constrained")
    # A file's name may hold dollar signs, which are no mathematics.
    figure.suptitle(title, fontsize=10, parse_math=False, wrap=False)
    return figure


def tracks(trajectories: Sequence["Trajectory"], title: str) -> Figure:
    """The paths; the first track's orientation and position over time; and the steps in time."""
    shown = trajectories[:_TRACKS]
    if len(shown) < len(trajectories):
        title += f" (the first {len(shown)} of {len(trajectories):,} tracks)"
    figure = _titled(title, (11, 6.5))
    is_placed = any(track.poses[:, :3, 3].any() for track in shown)
    (path, turn), (clock, move) = figure.subplots(2, 2)
    first = shown[0]
    stride = len(first) // _POINTS + 1
    times = first.times[::stride] - first.times[0]
    poses = first.poses[::stride]
    which = ", first track" if len(shown) > 1 else ""
    lower = (3, "Position (m)") if is_placed else (2, "The body's z axis")
    for axes, (column, label) in ((turn, (0, "The body's x axis")), (move, lower)):
        for k, name in enumerate("xyz"):
            axes.plot(times, poses[:, k, column], ".", ms=2, label=name)
        axes.set(title=label + which, xlabel="time (s)")
        axes.legend(markerscale=4, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)

    points = [t.poses[:: len(t) // _POINTS + 1, :3, 3 if is_placed else 0] for t in shown]
    a, b = sorted(np.argsort(np.ptp(np.concatenate(points), axis=0))[1:])
    for track, drawn in zip(shown, points):
        path.plot(drawn[:, a], drawn[:, b], ".-", ms=1.5, lw=0.5)
        steps = np.diff(track.times)
        # The longest steps are the gaps, so thinning must keep them.
        rows = np.union1d(
            np.argsort(steps)[-500:], np.arange(0, len(steps), len(steps) // _POINTS + 1)
        )
        clock.plot(track.times[rows] - track.times[0], steps[rows], ".", ms=3)
    unit = " (m)" if is_placed else ""
    path.set(xlabel="xyz"[a] + unit, ylabel="xyz"[b] + unit)
    path.set_title("Path" if is_placed else "Where the body's x axis points")
    path.set_aspect("equal", "datalim")
    clock.set(title="Time to the next pose (s)", xlabel="time (s)")
    clock.set_ylim(0, 1.1 * max(np.diff(track.times).max(initial=1e-9) for track in shown))
    return figure


def directions(points: Float[np.ndarray, "n 3"], title: str) -> Figure:
    """Unit vectors by their longitude and latitude."""
    figure = _titled(title, (8, 4.5))
    axes = figure.add_subplot(projection="mollweide")
    x, y, z = points[:: len(points) // (10 * _POINTS) + 1].T
    axes.plot(np.arctan2(y, x), np.arcsin(np.clip(z, -1, 1)), ".", ms=2)
    axes.tick_params(labelsize=7)
    axes.grid(alpha=0.3)
    return figure
