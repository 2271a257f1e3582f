"""A table of poses as trajectories, with an account of how it was read."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from manijax._core.errors import DataError
from manijax.data import positions, roles, rotations, tracks, widths
from manijax.data.clocks import read_times
from manijax.data.roles import Parts, RotationColumns
from manijax.data.stamps import Clock
from manijax.data.table import Account, Mask, Table
from manijax.data.ticks import Times, usual_step
from manijax.data.trajectory import Poses, Trajectory

# In m/s. Few things that are tracked go faster, but a walk in millimetres does.
_FASTEST = 100


@dataclass(frozen=True, eq=False)
class Recording:
    """One file's tracks, and how they were read."""

    source: str
    tracks: Sequence[Trajectory]
    account: Account


def _find_columns(table: Table) -> tuple[RotationColumns, Parts, str, Clock | None]:
    """The rotation; the position and the reason for it; and the time of a file with no header."""
    if table.names:
        rotation = roles.named_rotation(table)
        if rotation is None:
            cause = f"its header names no rotation that is understood: {widths.advice(table)}"
            raise DataError(table.source, cause)
        return rotation, *positions.named_position(table, rotation), None
    rotation, time = widths.by_width(table)
    is_euroc = table.width == 17
    clock = None if time is None else Clock([time], "first", (10**9, "EuRoC") if is_euroc else None)
    if (given := positions.given_position(table)) is not None:
        return rotation, given, roles.OPTION, clock
    return rotation, rotation.position, "by its place" if rotation.position else "no columns", clock


def _read_poses(table: Table, rotation: RotationColumns, position: Parts, why: str) -> Poses:
    poses = np.zeros((len(table), 4, 4))
    poses[:, 3, 3] = 1
    if used := [k for k in position if k is not None]:
        in_metres = [1.0] * len(used), "in metres, as no unit is stated"
        sizes, unit_why = table.unit(used, "length") or in_metres
        for column, per_metre in zip(used, sizes):
            poses[:, list(position).index(column), 3] = table.numbers([column])[:, 0] / per_metre
        table.explain("position", position, f"{why}; {unit_why}")
    else:
        table.explain("position", [], f"{why}, so it is 0")
    rotations.read(table, rotation, poses[:, :3, :3])
    return poses


def _check_order(table: Table, taken: Collection[int], times: Times, same_track: Mask) -> Mask:
    """Refuse time that runs backward. Returns the rows that repeat a time stamp."""
    steps = np.where(same_track, np.diff(times, prepend=-np.inf), 1)
    if (steps < 0).any():
        other = "sort or split the rows, or give --columns time=COLUMN if another is the time"
        advice = tracks.track_advice(table, taken, times) or other
        table.refuse(steps < 0, f"time runs backward: {advice}")
    return steps == 0


def _check_repeats(
    table: Table, taken: Collection[int], times: Times, poses: Poses, repeats: Mask
) -> None:
    """Dropping repeats must not drop much of the motion."""
    if repeats.sum() > max(len(table) / 3, 1):
        changes = np.r_[False, (poses[1:, :3] != poses[:-1, :3]).any((1, 2))]
        # A logger that polls faster than its tracker repeats whole rows, and nothing is lost.
        if (changes & repeats).sum() > len(table) / 10 or not changes.any():
            cause = f"{repeats.sum():,} of its {len(table):,} rows repeat a time stamp"
            counted = table.option({"time": None}, instead_of=["nsec"])
            rounded = "if the stamps were rounded, export them in full, or count the rows at their "
            rounded += f"true rate, as in {counted} --time-unit 10Hz"
            advice = tracks.track_advice(table, taken, times) or rounded
            table.refuse(repeats, f"{cause}: {advice}")
    if repeats.any():
        table.warn(f"dropped {repeats.sum()} row(s) that repeat a time stamp")


def _state_doubts(
    table: Table, taken: Collection[int], placed: Sequence[int], times: Times, poses: Poses
) -> None:
    """Say what may be amiss in a reading that nothing denies."""
    unused = [k for k in range(table.width) if k not in taken and table.is_numeric(k)]
    strange = [k for k in unused if table.name(k).quantity != "other"]
    if not placed and "position" not in table.given and len(strange) >= 3:
        advice = "give --columns position=A+B+C, or position=none"
        table.doubt(f"no columns are named x, y and z, so positions are 0: {advice}")
    if placed and len(table) > 10 and not table.unit(placed, "length"):
        step = np.median(np.linalg.norm(np.diff(poses[:5000, :3, 3], axis=0), axis=1))
        if (speed := step / usual_step(times[:5000])) > _FASTEST:
            cause = f"positions state no unit, and as metres they move at {speed:,.0f} m/s"
            table.doubt(f"{cause}: give --length-unit mm, or m")
    if table.remarks.is_world_to_body():
        table.doubt("its poses may take the world to the camera, and were not inverted")
    if table.body and table.body.undecoded:
        cause = f"line {table.body.undecoded[0]} is not {table.stated.encoding} text"
        table.doubt(f"{cause}, in a column that is not used")


def _read_signal(table: Table, name: str) -> np.ndarray:
    column = table.index(name)
    table.refuse_cells(column, table.faulty(column))
    table.explain(f"signal {name}", [column], "as it is written")
    values = table.values(column)
    return np.where(np.isfinite(values), values, np.nan)


def _compact(array: np.ndarray, keep: Mask) -> np.ndarray:
    """``array[keep]``, in the array's own memory."""
    if keep.all():
        return array
    rows = np.flatnonzero(keep)
    for start in range(0, len(rows), 65_536):
        block = rows[start : start + 65_536]
        array[start : start + len(block)] = array[block]
    return array[: len(rows)]


def read_recording(table: Table, rate: float, signals: Sequence[str] = ()) -> Recording:
    """Without time stamps or a stated rate, row i of a track is at time ``i / rate``."""
    if not 0 < rate < np.inf:
        raise ValueError(f"rate must be positive, got {rate}")
    rotation, position, position_why, clock = _find_columns(table)
    placed = [k for k in position if k is not None]
    codes, labels = tracks.find_tracks(table)
    order = np.argsort(codes, kind="stable")
    table, codes = table.take(order), codes[order]
    rows = np.arange(len(table)) - np.searchsorted(codes, codes)
    found = ~tracks.find_lost(table, [rotation.used, placed], rotation.frame)
    table, codes, rows = table.take(found), codes[found], rows[found]
    if len(labels) > 1 and "" in labels and table.body:
        table.refuse(codes == labels.index(""), "names no track: write it in every row")

    def taken() -> set[int]:
        explained = (columns for columns, _ in table.account.roles.values())
        return {*rotation.used, *placed}.union(*explained, *table.given.values())

    times = read_times(table, taken(), rows, rate, clock)
    poses = _read_poses(table, rotation, position, position_why)
    repeats = _check_order(table, taken(), times, np.r_[True, codes[1:] == codes[:-1]])
    _check_repeats(table, taken(), times, poses, repeats)
    if not table.stated.track:
        tracks.refuse_interleaved(table, taken(), poses)
    fillers = tracks.find_fillers(poses, times, codes) & ~repeats & ("lost" not in table.given)
    if fillers.any():
        table.warn(f"dropped {fillers.sum()} row(s) that leap to 0 or to a mark, as lost tracking")
    _state_doubts(table, taken(), placed, times, poses)

    keep = ~(repeats | fillers)
    values = {name: _read_signal(table, name)[keep] for name in signals}
    codes, times, poses = codes[keep], times[keep], _compact(poses, keep)
    cuts = [0, *(np.flatnonzero(codes[1:] != codes[:-1]) + 1), len(codes)]
    result = []
    for a, b in zip(cuts, cuts[1:]):
        name = f"{table.source}, track {labels[codes[a]]}" if labels[codes[a]] else table.source
        own = {signal: column[a:b] for signal, column in values.items()}
        result.append(Trajectory(times[a:b], poses[a:b], name, signals=own))
    return Recording(table.source, result, table.account)
