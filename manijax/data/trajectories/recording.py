"""A table of poses as trajectories, by its schema."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from manijax.data.matrices import read_rotations
from manijax.data.schema import Header
from manijax.data.schema.poses import PoseSchema, pose_schema
from manijax.data.tabular import Mask, Report, Table, Values
from manijax.data.trajectories import checks, lost, tracks
from manijax.data.trajectories.times import read_times
from manijax.data.trajectory import Poses, Trajectory, relative


@dataclass(frozen=True, eq=False)
class Recording:
    """One file's tracks, and how they were read."""

    tracks: Sequence[Trajectory]
    header: Header
    schema: PoseSchema
    report: Report


def _read_poses(table: Table, schema: PoseSchema) -> Poses:
    poses = np.zeros((len(table), 4, 4))
    poses[:, 3, 3] = 1
    position = schema.position
    for column, per_metre in zip(position.used, position.per_metre or (1, 1, 1)):
        poses[:, position.columns.index(column), 3] = table.numbers([column])[:, 0] / per_metre
    read_rotations(table, schema.rotation, poses[:, :3, :3])
    if schema.format and schema.format.is_inverse:
        return relative(poses, np.eye(4))
    return poses


def _read_signal(table: Table, name: str) -> Values:
    column = table.header.index(name)
    table.refuse_cells(column, table.faulty(column))
    table.note(f"signal {name}", "as it is written", [column])
    values = table.values(column)
    return np.where(np.isfinite(values), values, np.nan)


def _unusable(table: Table, schema: PoseSchema, times: Values, poses: Poses, follows: Mask) -> Mask:
    """The rows that repeat a time stamp or hold a filler, after the checks of the motion."""
    if not table.options.track:
        tracks.refuse_interleaved(table, schema.used, poses)
    repeats = checks.check_times(table, times, poses, follows)
    if repeats.any():
        table.repair(f"dropped {repeats.sum()} row(s) that repeat a time stamp")
    checks.state_doubts(table, schema, times, poses)
    if "lost" in table.header.given:
        return repeats
    fillers = lost.find_fillers(poses[:, :3, 3], times, follows) & ~repeats
    if fillers.any():
        table.repair(f"dropped {fillers.sum()} row(s) that leap to 0 or a mark, as lost tracking")
    return repeats | fillers


def read_recording(table: Table, rate: float, signals: Sequence[str] = ()) -> Recording:
    """Without time stamps or a stated rate, row i of a track is at time ``i / rate``."""
    if not 0 < rate < np.inf:
        raise ValueError(f"rate must be positive, got {rate}")
    schema = pose_schema(table.header)
    if schema is None and table.header.is_named:
        raise checks.layout_error(table, "its header names no rotation that is understood")
    if schema is None:
        raise checks.layout_error(table, f"found {table.header.width} columns and no header")
    checks.check_columns(table, schema)

    codes, labels = tracks.find_tracks(table, schema.track)
    order = np.argsort(codes, kind="stable")
    found = ~lost.find_lost(table.take(order), schema)
    # A lost row keeps its place in the count.
    numbers = (np.arange(len(table)) - np.searchsorted(codes[order], codes[order]))[found]
    table = table.take(order[found])
    codes = codes[order[found]]
    if len(labels) > 1 and "" in labels and table.body:
        table.refuse(codes == labels.index(""), "names no track: write it in every row")

    times, why = read_times(table, schema, numbers, rate)
    poses = _read_poses(table, schema)
    keep = ~_unusable(table, schema, times, poses, np.r_[True, codes[1:] == codes[:-1]])
    values = {name: _read_signal(table, name)[keep] for name in signals}
    times = times[keep]
    poses = poses if keep.all() else poses[keep]
    codes = codes[keep]

    cuts = [0, *(np.flatnonzero(np.diff(codes)) + 1), len(codes)]
    result = []
    for rows in map(slice, cuts, cuts[1:]):
        label = labels[codes[rows.start]]
        name = f"{table.source}, track {label}" if label else table.source
        own = {signal: column[rows] for signal, column in values.items()}
        result.append(Trajectory(times[rows], poses[rows], name, signals=own))
    whys = [schema.clock.why if schema.clock.columns else "", why]
    clock = replace(schema.clock, why="; ".join(filter(None, whys)))
    return Recording(result, table.header, replace(schema, clock=clock), table.report)
