"""The pose of one frame in another, along a ROS tf tree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial.transform import Rotation

from manijax._core.errors import DataError, option
from manijax._core.text import printable
from manijax.data.matrices import from_quaternions
from manijax.data.trajectory import (
    GAP,
    Poses,
    Trajectory,
    interpolate,
    period,
    relative,
    rigid,
    usual_step,
)

# The stamp, the time of recording, x, y, z, qx, qy, qz and qw.
Rows = Float[np.ndarray, "n 9"]

# Seconds by which a message may come late. A longer step back is a clock that was reset.
LATE = 1.0
# The seconds that tf's own buffer holds, and so the longest step that it would bridge.
_BUFFER = 10.0


@dataclass(frozen=True, eq=False)
class Link:
    """A child frame in its parent. A static link holds until it is published anew."""

    parent: str
    child: str
    rows: Rows
    moves: bool

    def poses(self, source: str) -> Poses:
        rows = self.rows

        def refuse(bad: np.ndarray, cause: str) -> None:
            if bad.any():
                where = printable(f"{self.parent}.{self.child}, at {rows[bad.argmax(), 0]:.3f} s")
                raise DataError(source, f"in the transform {where}, {cause}")

        refuse(~np.isfinite(rows).all(1), "a number is not finite")
        if self.moves:
            refuse(np.maximum.accumulate(rows[:, 0]) - rows[:, 0] >= LATE, "time runs backward")
        return rigid(from_quaternions(rows[:, 5:], refuse)[0], rows[:, 2:5])


def _sample(
    source: str, link: Link, rows: Rows, step: float
) -> tuple[Poses, Bool[np.ndarray, " n"]]:
    """A link at the times of ``rows``, which are ``step`` apart, and where it is known."""
    poses = link.poses(source)
    if not link.moves:
        latest = np.searchsorted(link.rows[:, 1], rows[:, 1], "right") - 1
        return poses[np.maximum(latest, 0)], np.ones(len(rows), bool)
    stamps, first = np.unique(link.rows[:, 0], return_index=True)
    motion = Trajectory(stamps, poses[first])
    longest = min(GAP * max(period(motion), step), max(_BUFFER, GAP * step))
    # For the time before each stamp, and that after the last.
    is_bridged = np.r_[False, np.diff(stamps) <= longest, False]
    times = rows[:, 0]
    known = is_bridged[np.searchsorted(stamps, times, "left")]
    known |= is_bridged[np.searchsorted(stamps, times, "right")]
    return interpolate(motion, times), known


def _from_root(source: str, links: Sequence[Link], frame: str) -> list[Link]:
    chain: list[Link] = []
    while above := [link for link in links if link.child == frame]:
        if len(above) > 1 or above[0] in chain:
            raise DataError(source, f"tf is no tree: {frame!r} has two parents, or is its own")
        chain.insert(0, above[0])
        frame = above[0].parent
    return chain


def _frames(source: str, links: Sequence[Link], topic: str, written: str) -> tuple[str, str]:
    """The two frames of ``parent.child``, whose own names may have dots."""
    known = sorted({frame for link in links for frame in (link.parent, link.child)})
    wanted = written.lstrip("/").replace("./", ".")
    for parent in known:
        child = wanted.removeprefix(f"{parent}.")
        if child != wanted and child in known:
            return parent, child
    example = f"{links[0].parent}.{links[0].child}" if links else "map.base_link"
    advice = f"name two of {known}, as in {option('topic', printable(f'{topic}:{example}'))}"
    raise DataError(source, f"has no frames {written!r}: {advice}")


def between(source: str, links: Sequence[Link], topic: str, frames: str) -> tuple[Rows, int]:
    """The rows of ``parent.child`` at the stamps of the busiest link, and how many were left out.

    The other links are interpolated, as tf does, but never across a gap or beyond their ends.
    """
    parent, child = _frames(source, links, topic, frames)
    for link in links:
        if (link.parent, link.child) == (parent, child) and link.moves:
            return link.rows, 0
    up = _from_root(source, links, parent)
    down = _from_root(source, links, child)
    if (up[0].parent if up else parent) != (down[0].parent if down else child):
        raise DataError(source, f"no chain of transforms joins {parent!r} and {child!r}")
    shared = set(up) & set(down)
    moving = [link.rows for link in (*up, *down) if link.moves and link not in shared]
    if not moving:
        raise DataError(source, f"{child!r} does not move in {parent!r}")
    rows = max(moving, key=len)
    step = np.nan_to_num(usual_step(np.sort(rows[:, 0])))
    known = np.ones(len(rows), bool)
    ends = []
    for chain in (up, down):
        composed = np.broadcast_to(np.eye(4), (len(rows), 4, 4))
        for link in chain[len(shared) :]:
            poses, is_known = _sample(source, link, rows, step)
            composed = composed @ poses
            known &= is_known | (link.rows is rows)
        ends.append(composed)
    if not known.any():
        raise DataError(source, f"the transforms between {frames!r} share no time, gaps aside")
    poses = relative(*ends)[known]
    quaternions = Rotation.from_matrix(poses[:, :3, :3]).as_quat()
    return np.c_[rows[known, :2], poses[:, :3, 3], quaternions], int((~known).sum())
