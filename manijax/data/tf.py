"""The pose of one frame in another, along a ROS tf tree."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from manijax._core.errors import DataError
from manijax.data.names import printable
from manijax.data.options import flag
from manijax.data.trajectory import Poses, Trajectory, interpolate, relative, rigid

# The stamp, the time of recording, x, y, z, qx, qy, qz and qw.
Rows = Float[np.ndarray, "n 9"]
Links = Mapping[tuple[str, str], "Link"]


@dataclass(frozen=True, eq=False)
class Link:
    """A child frame in its parent. A static link holds at all times."""

    rows: Rows
    moves: bool

    def at(self, times: Float[np.ndarray, " n"]) -> Poses:
        rows = self.rows if self.moves else self.rows[-1:]
        rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
        poses = rigid(Rotation.from_quat(rows[:, 5:]).as_matrix(), rows[:, 2:5])
        return interpolate(Trajectory(rows[:, 0], poses), times)


def _to_root(source: str, links: Links, frame: str) -> list[tuple[str, str]]:
    """The links from the tree's root down to a frame."""
    chain: list[tuple[str, str]] = []
    while above := [link for link in links if link[1] == frame]:
        if len(above) > 1 or above[0] in chain:
            raise DataError(source, f"tf is no tree: {frame!r} has two parents, or is its own")
        chain.insert(0, above[0])
        frame = above[0][0]
    return chain


def between(source: str, links: Links, topic: str, frames: str) -> Rows:
    """The rows of ``parent.child``, at the stamps of the busiest link between the two.

    The other links are interpolated, as tf does, and none is extrapolated.
    """
    known = sorted({frame for link in links for frame in link})
    wanted = frames.lstrip("/").replace("./", ".")
    pair = next(((a, b) for a in known for b in known if f"{a}.{b}" == wanted), None)
    if pair is None:
        example = flag("topic", printable(f"{topic}:{'.'.join(next(iter(links), ('a', 'b')))}"))
        raise DataError(source, f"has no frames {frames!r}: name two of {known}, as in {example}")
    if pair in links and links[pair].moves:
        return links[pair].rows
    up, down = (_to_root(source, links, frame) for frame in pair)
    if (up[0][0] if up else pair[0]) != (down[0][0] if down else pair[1]):
        raise DataError(source, f"no chain of transforms joins {pair[0]!r} and {pair[1]!r}")
    up, down = [link for link in up if link not in down], [link for link in down if link not in up]
    moving = [links[link].rows for link in (*up, *down) if links[link].moves]
    if not moving:
        raise DataError(source, f"{pair[1]!r} does not move in {pair[0]!r}")
    rows = max(moving, key=len)
    start, end = max(r[:, 0].min() for r in moving), min(r[:, 0].max() for r in moving)
    rows = rows[(rows[:, 0] >= start) & (rows[:, 0] <= end)]
    if not len(rows):
        raise DataError(source, f"the transforms between {frames!r} share no time")

    def composed(chain: list[tuple[str, str]]) -> Poses:
        poses = np.broadcast_to(np.eye(4), (len(rows), 4, 4))
        for link in chain:
            poses = poses @ links[link].at(rows[:, 0])
        return poses

    poses = relative(composed(up), composed(down))
    return np.c_[rows[:, :2], poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3]).as_quat()]
