"""Trajectories from pose files, bags, folders and globs; and to TUM's format."""

from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Unpack

import numpy as np
from scipy.spatial.transform import Rotation

from manijax._core.errors import DataError, option
from manijax._core.files import replacing
from manijax.data.schema import Keywords, Options
from manijax.data.tabular import read_table
from manijax.data.trajectories.bags import is_bag, read_bag
from manijax.data.trajectories.paths import Paths, expand
from manijax.data.trajectories.recording import Recording, read_recording
from manijax.data.trajectory import Trajectory


def read_recordings(
    paths: Paths, options: Options, rate: float, signals: Sequence[str] = ()
) -> Iterator[Recording]:
    """Each file's tracks, with how it was read."""
    for file in expand(paths):
        table = read_bag(file, options) if is_bag(file) else read_table(file, options)
        yield read_recording(table, rate, [signals] if isinstance(signals, str) else signals)


def read_trajectories(
    paths: Paths, *, rate: float = 10.0, signals: Sequence[str] = (), **options: Unpack[Keywords]
) -> list[Trajectory]:
    """A trajectory for each track of each file or bag. A path may also be a folder or a glob.

    Times come out in seconds and positions in metres. Repairs are logged as warnings. A fault, or
    something that the file leaves open, raises `DataError`, which names the option that settles it.

    Args:
        rate: for a file that states neither times nor a rate, whose row i is at ``i / rate``.
        signals: the names of other columns to keep beside the poses.
        options: ``format``, ``columns``, ``time_unit``, ``length_unit``, ``angle_unit``, ``euler``,
            ``quaternion_order``, ``matrix_order``, ``track``, ``topic``, ``missing``,
            ``thousands``, ``decimal`` and ``encoding``, as the command line's flags of those names.
    """
    recordings = read_recordings(paths, Options(**options), rate, signals)
    return [track for recording in recordings for track in recording.tracks]


def read_trajectory(
    path: str | PathLike[str],
    *,
    rate: float = 10.0,
    signals: Sequence[str] = (),
    **options: Unpack[Keywords],
) -> Trajectory:
    """Read a pose file that holds one track. The arguments are those of `read_trajectories`."""
    found = read_trajectories(path, rate=rate, signals=signals, **options)
    if len(found) > 1:
        advice = f"read them with read_trajectories, or as one with {option('track', 'none')}"
        raise DataError(path, f"holds {len(found)} tracks: {advice}")
    return found[0]


def write_tum(path: str | PathLike[str], trajectory: Trajectory) -> None:
    """Write rows of ``time x y z qx qy qz qw``, with the time in seconds."""
    q = Rotation.from_matrix(trajectory.poses[:, :3, :3]).as_quat(canonical=True)
    rows = np.column_stack([trajectory.times, trajectory.poses[:, :3, 3], q])
    with replacing(path) as file:
        np.savetxt(file, rows, "%.9f", header="timestamp tx ty tz qx qy qz qw")
