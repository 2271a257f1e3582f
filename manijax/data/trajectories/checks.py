"""What the values of a table of poses may say against its schema."""

import numpy as np

from manijax._core.errors import DataError, option
from manijax.data.matrices import NO_ROTATION, WRONG, distance_from_rotation
from manijax.data.schema.formats import FORMATS
from manijax.data.schema.poses import PoseSchema
from manijax.data.tabular import Mask, Table, Values
from manijax.data.trajectory import Poses, usual_step

# In m/s. Few things that are tracked go faster, but a walk in millimetres does.
_FASTEST = 100
# No coordinate in metres is as large as a time since 1970.
_CLOCK_SIZE = 5e8
_SAMPLE = slice(5000)


def layout_error(table: Table, cause: str) -> DataError:
    """With the options that say what the columns hold."""
    example = option("columns", "time=1,position=2-4,quaternion=5-8")
    formats = ", ".join(name for name, one in FORMATS.items() if one.columns and name[0].isalpha())
    advice = f"say which is which, as in {example} (or matrix=, euler=, rotvec=)"
    named = f"name its {option('format')} ({formats})"
    return DataError(table.source, f"{cause}: {advice}, or {named}", int(table.lines[0]))


def check_columns(table: Table, schema: PoseSchema) -> None:
    """Refuse columns that mostly hold something else. A fault in a few is told by its line."""
    header = table.header
    some = table.sample(300)
    rotation = schema.rotation
    cause = ""
    if rotation.form in ("quaternion", "matrix") and len(rotation.used) > 1:
        missing = np.array([some.missing([k]) for k in rotation.used])
        # Where only the width speaks for these columns, an empty one speaks against them.
        rows = some.take(missing.sum(0) < (len(missing) if schema.is_by_width else 1))
        errors = distance_from_rotation(np.stack([rows.values(k) for k in rotation.used], 1))
        if (errors > WRONG).sum() > len(errors) / 2:
            cause = NO_ROTATION[rotation.form]
    for k in set(schema.position.used) - header.taken if schema.is_by_width else ():
        if (np.abs(some.values(k)) > _CLOCK_SIZE).all():
            cause = f"column {k + 1} is as large as a time since 1970"
    if cause and schema.format and schema.is_by_width:
        cause += f", so these {header.width} columns are not {schema.format.title}"
    if cause:
        raise layout_error(table, cause)


def check_times(table: Table, times: Values, poses: Poses, follows: Mask) -> Mask:
    """Refuse time that runs backward or mostly stands. Returns the rows that repeat a stamp."""
    steps = np.where(follows, np.diff(times, prepend=-np.inf), 1)
    tracks = f"if a column tells tracks apart, name it in {option('track')}"
    other = table.header.option({"time": "COLUMN"}, ["frame"])
    advice = f"unwrap a clock that starts again from 0, sort the rows, or give {other}"
    table.refuse(steps < 0, f"time runs backward: {tracks}; or {advice}")
    repeats = steps == 0
    if repeats.sum() > max(len(table) / 3, 1):
        moves = np.r_[False, (poses[1:, :3] != poses[:-1, :3]).any((1, 2))]
        # A logger that polls faster than its tracker repeats whole rows, and nothing is lost.
        if (moves & repeats).sum() > len(table) / 10 or not moves.any():
            cause = f"{repeats.sum():,} of its {len(table):,} rows repeat a time stamp"
            counted = (
                f"{table.header.option({'time': None}, ['nsec'])} {option('time_unit', '10Hz')}"
            )
            advice = f"export the stamps in full, or count the rows at their rate, as in {counted}"
            table.refuse(repeats, f"{cause}: {tracks}; or {advice}")
    return repeats


def state_doubts(table: Table, schema: PoseSchema, times: Values, poses: Poses) -> None:
    """Say where a convention was followed that something in the file speaks against."""
    header = table.header
    position = schema.position
    if position.used and not position.per_metre and len(table) > 10:
        step = np.median(np.linalg.norm(np.diff(poses[_SAMPLE, :3, 3], axis=0), axis=1))
        if (speed := step / usual_step(times[_SAMPLE])) > _FASTEST:
            cause = f"positions state no unit, and as metres they move at {speed:,.0f} m/s"
            table.doubt(f"{cause}: give {option('length_unit', 'mm')}, or m")
    if header.comments.is_world_to_body() and not (schema.format and schema.format.is_inverse):
        cause = "its poses may take the world to the camera, and were not inverted"
        table.doubt(f"{cause}, as those of {option('format', 'colmap')} are")
    if (order := header.options.quaternion_order) and schema.rotation.form == "quaternion":
        x, *_, w = schema.rotation.used
        if (w < x) != (order == "wxyz"):
            table.doubt(f"w is named, so {option('quaternion_order', order)} was not followed")
