"""Pose files without a header, which are known by their width if their numbers bear that out."""

from dataclasses import dataclass, replace
from statistics import median_low

import numpy as np

from manijax._core.errors import DataError
from manijax.data import roles
from manijax.data.roles import RotationColumns
from manijax.data.table import Table


@dataclass(frozen=True)
class _Format:
    name: str
    timed: bool
    # How many columns the rotation takes, and where they start.
    size: int
    start: int
    order: str = ""


_FORMATS = {
    4: _Format("a quaternion", False, 4, 0),
    5: _Format("a time and a quaternion", True, 4, 1),
    7: _Format("a position and a quaternion", False, 4, 3),
    8: _Format("TUM's format", True, 4, 4, "xyzw"),
    9: _Format("a rotation matrix", False, 9, 0),
    10: _Format("a time and a rotation matrix", True, 9, 1),
    12: _Format("KITTI's format", False, 12, 0),
    13: _Format("a time and a 3×4 matrix", True, 12, 1),
    16: _Format("a 4×4 matrix", False, 16, 0),
    17: _Format("EuRoC's format", True, 4, 4, "wxyz"),
}
# No coordinate in metres is as large as a time since 1970, nor a step in seconds as one in ns.
_CLOCK_SIZE, _NANOSECOND_STEP = 5e8, 1e5


def _sample(table: Table) -> np.ndarray:
    """Up to a few hundred rows without a gap in them, as numbers."""
    some = table.take(slice(None, None, len(table) // 300 + 1))
    values = np.stack([some.values(k) for k in range(min(table.width, 100))], 1)
    values[~np.isfinite(values)] = np.nan
    filled = np.isfinite(values).sum(1)
    return np.clip(values[filled == filled.max()], -1e30, 1e30)


def _error(values: np.ndarray, start: int, size: int) -> float:
    """How far the columns usually are from holding a rotation."""
    block = values[:, start : start + size]
    if block.shape[1] < size or np.isnan(block).any():
        return np.inf
    if size == 4:
        return median_low(np.abs(np.linalg.norm(block, axis=1) - 1))
    m = block.reshape(len(block), -1, 3 if size == 9 else 4)
    error = np.abs(m[:, :3, :3] @ m[:, :3, :3].mT - np.eye(3)).max((1, 2))
    if size == 16:
        error += np.abs(m[:, 3, 3] - 1)
    return median_low(error)


def _step(column: np.ndarray) -> float:
    return float(np.median(np.diff(column))) if len(column) > 1 else np.nan


def _is_count(table: Table) -> bool:
    """Whether the first column looks like the numbers of frames."""
    first = table.take(slice(1000)).values(0)
    first = first[np.isfinite(first)]
    whole = bool(len(first)) and (first == first.round()).all()
    return whole and first.max() < 1e8 and not _step(first) >= _NANOSECOND_STEP


def _is_in_seconds(table: Table) -> bool:
    first = table.take(slice(1000)).values(0)
    first = first[np.isfinite(first)]
    return not len(first) or not (np.abs(first).max() > 1e11 or _step(first) >= _NANOSECOND_STEP)


def advice(table: Table) -> str:
    """The option for a layout that the numbers bear out, as far as they can tell."""
    values = _sample(table)
    fitting = [
        (max(error, 1e-4), -size, start != 4, start)
        for size in (16, 12, 9, 4)
        for start in range(values.shape[1])
        if (error := _error(values, start, size)) < 0.01
    ]
    if not fitting:
        example = "time=1,x=2,y=3,z=4,qx=5,qy=6,qz=7,qw=8"
        angles = "roll=5,pitch=6,yaw=7 for Euler angles"
        return f"say which is which, by name or number, as in --columns {example} (or {angles})"
    _, negated, _, start = min(fitting, key=lambda fit: (fit[1] == -4, *fit))
    turn = list(range(start, start - negated))
    found: dict[str, int | None] = {}
    free = [k for k in range(values.shape[1]) if k not in turn and np.isfinite(values[0, k])]
    rising = [k for k in free if (np.diff(values[:, k]) > 0).all()]
    large = [k for k in rising if abs(values[0, k]) > _CLOCK_SIZE]
    # Three columns beside a rotation are its position, unless one of them can only be a time.
    stamp = values[:, :2]
    if (
        free[:2] == [0, 1]
        and (stamp % 1 == 0).all()
        and 1e4 < stamp[:, 1].max() < 1e9
        and len(free) > 4
    ):
        found, free = {"time": 0, "nsec": 1}, free[2:]
    elif clocks := large or (rising if len(free) != 3 or len(turn) > 9 else []):
        is_frame = len(turn) > 4 and clocks[0] == 0 and _is_count(table)
        found["frame" if is_frame else "time"] = clocks[0]
        free.remove(clocks[0])
    before = [k for k in free if k < start]
    place = before[-3:] if len(before) >= 3 else [k for k in free if k > start][:3]
    if len(turn) <= 9 and len(place) == 3:
        found |= dict(zip("xyz", place))
    elif len(turn) == 4 and len(before) == 2 and not table.names:
        found |= {"x": before[0], "y": before[1], "z": None}
    if len(turn) == 9:
        return f"the numbers would fit {roles.either_way(table, turn, found)}"
    if len(turn) > 4:
        return f"the numbers would fit {table.option({**found, 'matrix': turn})}"
    ends = table.name(start).axis, table.name(start + 3).text.lower()[-1:]
    is_w_first = ends[0] in ("w", "0") or ends[1] in ("k", "z")
    is_w_first |= not (table.names or _is_in_seconds(table))
    orders = ["wxyz", "xyzw"] if is_w_first else ["xyzw", "wxyz"]
    options = [
        f"{table.option(found | {f'q{axis}': k for axis, k in zip(order, turn)})} if w is "
        + ("first" if order == "wxyz" else "last")
        for order in orders
    ]
    return f"the numbers would fit {options[0]}, or {options[1]}"


def _denial(table: Table, form: _Format) -> str:
    """What in the numbers denies the format, if anything does."""
    values = _sample(table)
    if table.width == 17 and _error(values, 1, 16) < 0.01:
        return "the last 16 columns hold a matrix"
    if table.width == 17 and _is_count(table) and len(table) > 1 and not table.stated.time_unit:
        return "column 1 does not count nanoseconds"
    placed = range(form.timed, form.start) if not {"x", "position"} & set(table.given) else ()
    if huge := [k for k in placed if np.abs(values[:, k]).max() > _CLOCK_SIZE]:
        return f"column {huge[0] + 1} is as large as a time since 1970"
    # A fault in a few rows is better told by its line, later.
    by_columns = form.size == 12 and table.remarks.matrix_orders() == {"col"}
    error = _error(values, form.start, 9 if by_columns else form.size)
    if error > 0.05 and (error < np.inf or len(values) > 1):
        return (
            "the quaternion's length is not 1" if form.size == 4 else "the matrix is not a rotation"
        )
    return ""


def _check_count(table: Table) -> None:
    """Whole numbers before a matrix are seconds, unless they are written as KITTI-360's frames."""
    is_stated = table.stated.time_unit or table.remarks.units("time")
    if is_stated or {"time", "frame"} & set(table.given) or not _is_count(table):
        return
    frames = table.option({"frame": 0, "matrix": list(range(1, table.width))})
    options = f"for frames give {frames}, and for seconds --time-unit s"
    first = table.take(slice(1000)).values(0)
    is_even_from_zero = first[0] == 0 and not np.diff(first, 2).any()
    if table.width == 13 and table.cells[0].dtype.kind == "i" and not is_even_from_zero:
        cause = "column 1 may count frames, as in KITTI-360"
        raise DataError(table.source, f"{cause}: {options}", int(table.lines[0]))
    table.doubt(f"column 1 was taken as seconds, but may count frames: {options}")


def _check_first(table: Table) -> None:
    """A time and a place in a plane take as many columns as a position."""
    steps = np.diff(table.take(slice(1000)).values(0))
    if len(steps) < 10 or table.given.keys() & {"x", "position", "time", "frame"}:
        return
    if (steps > 0).all() and np.mean(np.abs(steps / np.median(steps) - 1) < 0.05) > 0.9:
        timed, placed = (
            table.option({"time": 0, "x": 1, "y": 2, "z": None}),
            {"position": [0, 1, 2]},
        )
        cause = "column 1 was taken as x, but rises as evenly as a time"
        table.doubt(f"{cause}: give {timed} if it is one, or {table.option(placed)} if not")


def by_width(table: Table) -> tuple[RotationColumns, int | None]:
    """The rotation, with any position, and the time's column."""
    form, given = _FORMATS.get(table.width), roles.given_rotation(table)
    turn = list(range(form.start, form.start + form.size)) if form else []
    if given and not (form and set(given.used) <= set(turn) and form.size == len(given.used) == 4):
        return given, None
    if form is None:
        cause = f"found {table.width} columns and no header, where TUM has 8, KITTI 12 and EuRoC 17"
        raise DataError(table.source, f"{cause}: {advice(table)}", int(table.lines[0]))
    why = f"no header, and {table.width} columns are {form.name}"
    if not (given and table.given.keys() & {"time", "frame"}) and (denial := _denial(table, form)):
        cause = f"{denial}, so these {table.width} columns with no header are not {form.name}"
        cause += f": {advice(table)}"
        raise DataError(table.source, cause, int(table.lines[0]))
    time = 0 if form.timed else None
    if form.size > 4:
        if form.timed:
            _check_count(table)
        return roles.matrix(table, turn, why), time
    if table.width == 7:
        _check_first(table)
    # Nanoseconds in 8 columns are as often EuRoC's order as TUM's, and seconds in 17 the same.
    is_usual = _is_in_seconds(table) == (table.width == 8) or (
        table.width == 17 and len(table) == 1
    )
    rotation = given or roles.quaternion(table, turn, why, form.order if is_usual else "")
    position = list(range(form.timed, form.start))
    taken = {k for columns in table.given.values() for k in columns}
    return replace(rotation, position=[] if taken & set(position) else position), time
