"""What the values of a table of poses may say against its schema."""

from collections.abc import Sequence

import numpy as np

from manijax._core.errors import DataError, option
from manijax.data.matrices import WRONG, distance_from_rotation
from manijax.data.schema import per_base
from manijax.data.schema.poses import PoseSchema
from manijax.data.schema.rotations import orders
from manijax.data.tabular import Mask, Table, Values
from manijax.data.tabular.cells import NUMBER
from manijax.data.trajectories.advice import CLOCK_SIZE, advice
from manijax.data.trajectories.stamps import usual_step
from manijax.data.trajectories.tracks import track_advice
from manijax.data.trajectory import Poses

# In m/s. Few things that are tracked go faster, but a walk in millimetres does.
_FASTEST = 100
_SAMPLE = slice(5000)


def no_rotation_error(table: Table) -> DataError:
    if table.header.is_named:
        cause = "its header names no rotation that is understood"
        return DataError(table.source, f"{cause}: {advice(table)}")
    cause = (
        f"found {table.header.width} columns and no header, where TUM has 8, KITTI 12 and EuRoC 17"
    )
    return DataError(table.source, f"{cause}: {advice(table)}", int(table.lines[0]))


def _complete_rows(table: Table, columns: Sequence[int]) -> np.ndarray:
    values = np.stack([table.values(k) for k in columns], 1)
    return values[(np.abs(values) < 1e30).all(1)]


def _denial(table: Table, schema: PoseSchema) -> str:
    """What in most rows speaks against the columns. A fault in a few is told by its line."""
    rotation = schema.rotation
    is_placed_by_width = schema.is_by_width and not table.header.given.keys() & {"x", "position"}
    for k in schema.position.used if is_placed_by_width else ():
        if (np.abs(table.values(k)) > CLOCK_SIZE).all():
            return f"column {k + 1} is as large as a time since 1970"
    if rotation.form not in ("quaternion", "matrix") or len(rotation.used) == 1:
        return ""
    errors = distance_from_rotation(_complete_rows(table, rotation.used))
    is_wrong = len(errors) and np.quantile(errors, 0.5, method="lower") > WRONG
    if not (is_wrong or schema.is_by_width and table.header.words & {*rotation.used}):
        return ""
    is_matrix = rotation.form == "matrix"
    return "the matrix is not a rotation" if is_matrix else "the quaternion's length is not 1"


def check_columns(table: Table, schema: PoseSchema) -> None:
    """Refuse columns that hold something else, and a position that would be passed over."""
    header = table.header
    if denial := _denial(table.sample(300), schema):
        if schema.format and schema.is_by_width:
            denial += f", so these {header.width} columns are not {schema.format.title}"
        raise DataError(table.source, f"{denial}: {advice(table)}", int(table.lines[0]))
    clock = schema.clock
    is_open = clock.kind == "stamps" and not (clock.usual or clock.per_second[0] or header.given)
    is_count = table.cells[0].dtype.kind == "i" and table.cells[0].max() < CLOCK_SIZE
    if schema.is_by_width and header.width == 13 and is_open and is_count:
        choices = f"{option('format', 'kitti-360')} if so, or else {option('time_unit', 's')}"
        raise header.error(f"column 1 may count frames, as in KITTI-360: give {choices}")
    for k in header.words if not (schema.position.used or "position" in header.given) else ():
        if header.names[k].quantity == "position" and len(NUMBER.findall(table.text(k)[0])) == 3:
            cause = f"{header.title(k)} has a position in each cell: give it three columns"
            raise header.error(f"{cause}, or give {header.option({'position': None})}")
    for triple in schema.position.suspects:
        if _could_be_path(table, triple):
            present = header.option({"position": triple})
            absent = header.option({"position": None})
            raise header.error(
                f"these may be the position: if so give {present}, and if not {absent}"
            )


def _could_be_path(table: Table, triple: Sequence[int]) -> bool:
    """Whether the numbers are neither a direction nor noise, or state a unit of length."""
    points = _complete_rows(table.take(_SAMPLE), triple)
    if len(points) < 10 or per_base(table.header.names[triple[0]].unit, "length"):
        return True
    is_direction = np.allclose(np.linalg.norm(points, axis=1), 1, atol=0.01)
    # Noise lies about 0, and jumps also between every second or third row, as bodies' rows do not.
    jumps = min(np.abs(points[lag:] - points[:-lag]).mean() for lag in range(1, 9))
    spread = points.std(0).mean()
    is_noise = len(points) >= 30 and jumps > 0.8 * spread > np.abs(points.mean(0)).max()
    return not (is_direction or is_noise)


def check_order_of_w(table: Table, schema: PoseSchema, per_second: float) -> None:
    """Nanoseconds in 8 columns are as often EuRoC's order as TUM's, and seconds in 17 the same."""
    usual = schema.clock.usual
    if not (usual and schema.is_by_width and schema.rotation.is_order_assumed):
        return
    if schema.clock.kind != "stamps" or per_second == usual:
        return
    if max(per_second, usual) >= 1e6 or not schema.clock.per_second[0]:
        cause = "its times are not in the unit of its width's format"
        raise table.header.error(f"{cause}, so w comes first or last: {orders()}")


def check_times(
    table: Table, schema: PoseSchema, times: Values, poses: Poses, follows: Mask
) -> Mask:
    """Refuse time that runs backward or mostly stands. Returns the rows that repeat a stamp."""
    header = table.header
    steps = np.where(follows, np.diff(times, prepend=-np.inf), 1)
    if (steps < 0).any():
        other = header.option(
            {"frame": None} if schema.clock.kind == "frames" else {"time": "COLUMN"}
        )
        general = f"unwrap a clock that starts again from 0, sort the rows, or give {other}"
        table.refuse(
            steps < 0, f"time runs backward: {track_advice(table, schema.used, times) or general}"
        )
    repeats = steps == 0
    if repeats.sum() > max(len(table) / 3, 1):
        moves = np.r_[False, (poses[1:, :3] != poses[:-1, :3]).any((1, 2))]
        # A logger that polls faster than its tracker repeats whole rows, and nothing is lost.
        if (moves & repeats).sum() > len(table) / 10 or not moves.any():
            cause = f"{repeats.sum():,} of its {len(table):,} rows repeat a time stamp"
            counted = f"{header.option({'time': None}, ['nsec'])} {option('time_unit', '10Hz')}"
            general = f"export the stamps in full, or count the rows at their rate, as in {counted}"
            table.refuse(repeats, f"{cause}: {track_advice(table, schema.used, times) or general}")
    return repeats


def state_doubts(table: Table, schema: PoseSchema, times: Values, poses: Poses) -> None:
    """Say what may be amiss in a reading that nothing denies."""
    header = table.header
    position = schema.position
    unused = set(range(header.width)) - schema.used - header.words
    unknown = [k for k in unused if header.names[k].quantity != "other"]
    if not position.used and "position" not in header.given and len(unknown) >= 3:
        choices = f"{option('columns', 'position=A+B+C')}, or position=none"
        table.doubt(f"no columns are named x, y and z, so positions are 0: give {choices}")
    if position.used and not position.per_metre and len(table) > 10:
        step = np.median(np.linalg.norm(np.diff(poses[_SAMPLE, :3, 3], axis=0), axis=1))
        if (speed := step / usual_step(times[_SAMPLE])) > _FASTEST:
            cause = f"positions state no unit, and as metres they move at {speed:,.0f} m/s"
            table.doubt(f"{cause}: give {option('length_unit', 'mm')}, or m")
    if schema.is_by_width and position.used[:1] == [0] and not header.given and len(table) > 10:
        steps = np.diff(poses[_SAMPLE, 0, 3])
        if (steps > 0).all() and np.mean(np.abs(steps / np.median(steps) - 1) < 0.05) > 0.9:
            timed = header.option({"time": 0, "x": 1, "y": 2, "z": None})
            table.doubt(f"column 1 was taken as x, but rises as evenly as a time: or give {timed}")
    if header.comments.is_world_to_body() and not (schema.format and schema.format.is_inverse):
        cause = "its poses may take the world to the camera, and were not inverted"
        table.doubt(f"{cause}, as those of {option('format', 'colmap')} are")
    if (order := header.options.quaternion_order) and schema.rotation.form == "quaternion":
        x, *_, w = schema.rotation.used
        if (w < x) != (order == "wxyz"):
            table.doubt(f"w is named, so {option('quaternion_order', order)} was not followed")
    if table.body and table.body.undecoded:
        cause = f"line {table.body.undecoded} is not {header.options.encoding} text"
        table.doubt(f"{cause}, in a column that is not used")
