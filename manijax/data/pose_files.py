"""TUM, EuRoC and KITTI pose files, and tables with named columns."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from manijax._core.files import replacing
from manijax.data import rotations
from manijax.data.rotations import QuaternionOrder
from manijax.data.table import DataError, Table, log, plain_name, read_table
from manijax.data.trajectory import Trajectory, rigid

_PER_SECOND = {"s": 1, "sec": 1, "seconds": 1, "ms": 10**3, "us": 10**6, "µs": 10**6, "ns": 10**9}
_TIME = r"(t|ts|time|timestamps?|stamp|date|datetime|secs?|seconds)(s|sec|ms|us|ns|utc)?"
_POSITION = r"(p|t|pos|position|trans|translation|prsr){}m?", r"{}m?", r".*position{}"
# By a row's width: whether it starts with a time, and the length of a row of its matrix.
_MATRICES = {9: (0, 3), 10: (1, 3), 12: (0, 4), 13: (1, 4), 16: (0, 4)}
# By a row's width: whether it starts with a time, and whether a position comes next.
_QUATERNIONS = {4: (0, 0), 5: (1, 0), 7: (0, 1), 8: (1, 1), 17: (1, 1)}


@dataclass(frozen=True)
class _Columns:
    time: int | None
    position: list[int] | None
    rotation: list[int]  # x, y, z, w, or a matrix by rows


def _named_columns(table: Table, order: QuaternionOrder | None) -> _Columns | None:
    rotation, position = rotations.named(table, order), table.find_all(_POSITION, "xyz")
    # A matrix with unnamed numbers among it is told by the row's width.
    if rotation is None or (
        len(rotation) == 9 and position is None and table.width in (12, 13, 16)
    ):
        return None
    if position == rotation[:3]:
        position = None
    unused = [k for k in range(len(table.names)) if k not in rotation]
    if position is None and any(table.find(p.format("[xyz]")) in unused for p in _POSITION):
        raise DataError(table.source, "the header must name all of the position's x, y and z")
    if position is None and len(unused) > 3:
        log.warning("%s: no columns are named x, y and z, so positions are 0", table.source)
    return _Columns(table.find(_TIME, r".*(time|stamp).*"), position, rotation)


def _unnamed_columns(table: Table, order: QuaternionOrder | None) -> _Columns:
    if table.width in _MATRICES:
        start, stride = _MATRICES[table.width]
        rotation = [start + stride * i + j for i in range(3) for j in range(3)]
        position = [start + 3, start + 7, start + 11] if stride == 4 else None
        return _Columns(0 if start else None, position, rotation)
    if table.width not in _QUATERNIONS:
        cause = f"found {table.width} columns, where TUM has 8, KITTI 12 and EuRoC 17"
        raise DataError(table.source, cause, int(table.lines[0]))
    timed, placed = _QUATERNIONS[table.width]
    if order is None and table.width == 17:
        order = "wxyz"
    elif order is None and table.width == 8 and _ticks(table, 0)[1] == 1:
        order = "xyzw"
    start = timed + 3 * placed
    rotation = rotations.ordered(table, list(range(start, start + 4)), order)
    return _Columns(0 if timed else None, list(range(timed, start)) or None, rotation)


def _ticks(table: Table, column: int) -> tuple[Float[np.ndarray, " rows"], int]:
    """A column of time stamps, and how many of its units make a second."""
    cells = table.cells[column]
    if not pd.api.types.is_numeric_dtype(cells) and cells.str.match(r"\d{4}-").mean() > 0.5:
        dates = pd.to_datetime(
            cells.str.replace(",", "."), format="ISO8601", utc=True, errors="coerce"
        )
        table.refuse(dates.isna().to_numpy(), f"column {column + 1} is not an ISO 8601 date")
        return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(), 1
    ticks = table.numbers([column])[:, 0]
    # Counted from 1970, a date of our time gives its unit away.
    size = np.median(np.abs(ticks))
    for per_second in (10**9, 10**6, 10**3):
        if 0.9e9 < size / per_second < 4e9:
            return ticks, per_second
    name, unit = (table.names[column], table.units[column]) if table.names else ("", "")
    suffix = name[-2:] if name.endswith(("ms", "us", "ns")) else ""
    if (unit or suffix) in _PER_SECOND:
        return ticks, _PER_SECOND[unit or suffix]
    euroc = table.find("prsrx") is not None or (table.width == 17 and not table.names)
    coarse = len(ticks) > 1 and np.median(np.diff(ticks)) >= 1e5
    return ticks, 10**9 if (euroc or coarse) and np.all(ticks == ticks.round()) else 1


def _column(table: Table, name: str) -> int:
    if plain_name(name) not in table.names:
        raise DataError(table.source, f"has no column {name!r}: its header has {table.names}")
    return table.names.index(plain_name(name))


def _read_file(
    path: str,
    rate: float,
    order: QuaternionOrder | None,
    stated: str | None,
    time_unit: str | None,
    encoding: str,
    track: str | None,
    signals: Sequence[str],
) -> list[Trajectory]:
    table = read_table(path, encoding)
    names = list(table.names)
    for role, _, name in (pair.partition("=") for pair in (stated.split(",") if stated else ())):
        names[_column(table, name)] = role
    table = replace(table, names=names)
    columns = _named_columns(table, order) or _unnamed_columns(table, order)
    table = table.filled(columns.rotation)
    rows = len(table.lines)
    position = table.numbers(columns.position) if columns.position else np.zeros((rows, 3))
    poses = rigid(rotations.read(table, columns.rotation), position)
    if columns.time is None:
        if table.names and len(columns.rotation) == 4:
            log.warning("%s: no column is named time, so rows are %g s apart", path, 1 / rate)
        times = np.arange(rows) / rate
    else:
        ticks, per_second = _ticks(table, columns.time)
        times = ticks / (_PER_SECOND[time_unit] if time_unit else per_second)
    values = {name: table.column(_column(table, name)).astype(float) for name in signals}
    key = _column(table, track) if track else table.find("track")
    codes, labels = (np.zeros(rows), [""]) if key is None else pd.factorize(table.cells[key])
    tracks = []
    for code, label in enumerate(labels):
        own = np.flatnonzero(codes == code)
        steps = np.diff(times[own], prepend=-np.inf)
        if (steps < 0).any():
            raise DataError(path, "time runs backward", int(table.lines[own[steps < 0][0]]))
        if repeats := np.count_nonzero(steps == 0):
            log.warning("%s: dropped %d row(s) that repeat a time stamp", path, repeats)
        own = own[steps > 0]
        kept = {name: v[own] for name, v in values.items()}
        name = path if key is None else f"{path}, track {label}"
        tracks.append(Trajectory(times[own], poses[own], name, signals=kept))
    return tracks


def read_trajectories(
    paths: str | PathLike[str] | Sequence[str | PathLike[str]],
    *,
    rate: float = 10.0,
    quaternion_order: QuaternionOrder | None = None,
    columns: str | None = None,
    time_unit: str | None = None,
    encoding: str = "utf-8",
    track: str | None = None,
    signals: Sequence[str] = (),
) -> list[Trajectory]:
    """A trajectory for each track of each file. A path may also be a folder or a glob.

    Without time stamps, row i is at time ``i / rate``. ``signals`` names other columns to keep.
    Repairs are logged as warnings, and faults raise `DataError`.
    """
    rotations.check_order(quaternion_order)
    if not 0 < rate < np.inf:
        raise ValueError(f"rate must be positive, got {rate}")
    files = []
    for path in map(str, [paths] if isinstance(paths, str | PathLike) else paths):
        pattern = f"{glob.escape(path)}/*" if Path(path).is_dir() else path
        files += [path] if Path(path).is_file() else sorted(glob.glob(pattern)) or [path]
    options = rate, quaternion_order, columns, time_unit, encoding, track, signals
    return [trajectory for file in files for trajectory in _read_file(file, *options)]


def read_trajectory(
    path: str | PathLike[str],
    *,
    rate: float = 10.0,
    quaternion_order: QuaternionOrder | None = None,
    **options: Any,
) -> Trajectory:
    """Read a pose file, whose format is recognised by its content.

    It must hold one track. The options are those of `read_trajectories`.
    """
    found = read_trajectories(path, rate=rate, quaternion_order=quaternion_order, **options)
    if len(found) > 1:
        raise DataError(path, f"holds {len(found)} tracks: read them with read_trajectories")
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
    rows, header = np.column_stack([times, radius_deg]), "time,radius_90_deg"
    if samples is not None:
        q = Rotation.from_matrix(samples.swapaxes(0, 1).reshape(-1, 3, 3)).as_quat(canonical=True)
        rows, header = np.c_[np.repeat(rows, len(samples), 0), q], f"{header},qx,qy,qz,qw"
    with replacing(path) as file:
        np.savetxt(file, rows, "%.9f", ",", header=header, comments="")
