"""Trajectories from pose files, bags, folders and globs; and the files that a forecast writes."""

from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Unpack

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from manijax._core.errors import DataError
from manijax._core.files import replacing
from manijax.data.bags import is_bag, read_bag
from manijax.data.options import Options, QuaternionOrder, Stated
from manijax.data.paths import Paths, expand
from manijax.data.recording import Recording, read_recording
from manijax.data.table import Table
from manijax.data.table_files import read_table
from manijax.data.trajectory import Trajectory
from manijax.data.writing import write_csv


def read_file(path: str, stated: Stated) -> Table:
    """A table, or a bag's messages as one."""
    return read_bag(path, stated) if is_bag(path) else read_table(path, stated)


def read_recordings(
    paths: Paths, stated: Stated, rate: float, signals: Sequence[str] = ()
) -> Iterator[Recording]:
    """Each file's tracks, with an account of how it was read."""
    signals = [signals] if isinstance(signals, str) else signals
    return (read_recording(read_file(file, stated), rate, signals) for file in expand(paths))


def read_trajectories(
    paths: Paths,
    *,
    rate: float = 10.0,
    quaternion_order: QuaternionOrder | None = None,
    signals: Sequence[str] = (),
    **options: Unpack[Options],
) -> list[Trajectory]:
    """A trajectory for each track of each file or bag. A path may also be a folder or a glob.

    Times come out in seconds and positions in metres. Repairs are logged as warnings, and a fault
    or a doubt raises `DataError`, which names the option that settles it.

    Args:
        rate: for a file that states neither times nor a rate, whose row i is at ``i / rate``.
        quaternion_order: for files whose header does not say which column is w.
        signals: the names of other columns to keep beside the poses.
        options: ``columns``, ``time_unit``, ``length_unit``, ``angle_unit``, ``euler``,
            ``encoding``, ``track`` and ``topic``, as the command line's flags of those names.
    """
    recordings = read_recordings(paths, Stated(quaternion_order, **options), rate, signals)
    return [track for recording in recordings for track in recording.tracks]


def read_trajectory(
    path: str | PathLike[str],
    *,
    rate: float = 10.0,
    quaternion_order: QuaternionOrder | None = None,
    signals: Sequence[str] = (),
    **options: Unpack[Options],
) -> Trajectory:
    """Read a pose file, whose format is recognised by its content.

    It must hold one track. The arguments are those of `read_trajectories`.
    """
    found = read_trajectories(
        path, rate=rate, quaternion_order=quaternion_order, signals=signals, **options
    )
    if len(found) > 1:
        advice = "read them with read_trajectories, or as one with --track none"
        raise DataError(path, f"holds {len(found)} tracks: {advice}")
    return found[0]


def write_tum(path: str | PathLike[str], trajectory: Trajectory) -> None:
    """Write rows of ``time x y z qx qy qz qw``, with the time in seconds."""
    q = Rotation.from_matrix(trajectory.poses[:, :3, :3]).as_quat(canonical=True)
    rows = np.column_stack([trajectory.times, trajectory.poses[:, :3, 3], q])
    with replacing(path) as file:
        np.savetxt(file, rows, "%.9f", header="timestamp tx ty tz qx qy qz qw")


def write_uncertainty(
    path: str | PathLike[str],
    times: Float[np.ndarray, " n"],
    radius_deg: Float[np.ndarray, " n"],
    samples: Float[np.ndarray, "samples n 3 3"] | None = None,
) -> None:
    """Write a CSV table: a row for each time, or for each sample at each time."""
    columns = {"time": times, "radius_90_deg": radius_deg}
    if samples is not None:
        q = Rotation.from_matrix(samples.swapaxes(0, 1).reshape(-1, 3, 3)).as_quat(canonical=True)
        columns = {name: np.repeat(values, len(samples)) for name, values in columns.items()}
        columns |= dict(zip(("qx", "qy", "qz", "qw"), q.T))
    write_csv(path, columns, "%.9f")
