"""Rotation matrices from a table's columns: checked, and repaired where they are only rounded."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from manijax._core.errors import option
from manijax.data.schema import RotationColumns
from manijax.data.tabular import Mask, Table

Rotations = Float[np.ndarray, "rows 3 3"]
# Raises at the first bad row, for a cause.
Refuse = Callable[[Mask, str], None]

# Past the first, a rotation is counted as repaired; past the second, it is taken for a typo.
ROUNDED = 1e-3
WRONG = 0.05
TURN = 2 * np.pi + 1e-3
NO_ROTATION = {
    "quaternion": "the quaternion's length is not 1",
    "matrix": "the matrix is not a rotation",
}
_BLOCK = 16_384


def from_quaternions(q: Float[np.ndarray, "rows 4"], refuse: Refuse) -> tuple[Rotations, int]:
    """The rotations, and how many needed repair."""
    length = np.linalg.norm(np.clip(q, -2, 2), axis=1)
    refuse(length == 0, "the quaternion is zero")
    refuse(np.abs(length - 1) > WRONG, NO_ROTATION["quaternion"])
    return Rotation.from_quat(q).as_matrix(), int(np.sum(np.abs(length - 1) > ROUNDED))


def from_matrices(m: Float[np.ndarray, "rows 3 3"], refuse: Refuse) -> tuple[Rotations, int]:
    """The nearest rotations, and how many needed repair."""
    # With the rows last, each product is a few passes over long arrays.
    m = np.clip(np.nan_to_num(m), -2, 2).transpose(1, 2, 0).copy()
    identity = np.eye(3)[..., None]
    excess = np.einsum("kin,kjn->ijn", m, m) - identity
    error = np.abs(excess).max((0, 1))
    volume = np.sum(np.cross(m[0], m[1], axis=0) * m[2], 0)
    refuse((error <= WRONG) & (volume < 0), "the matrix is a reflection")
    refuse(error > WRONG, NO_ROTATION["matrix"])
    # Newton's steps to the polar factor square the error, and cost far less than an SVD.
    while np.abs(excess).max(initial=0) > 1e-14:
        m -= np.einsum("ikn,kjn->ijn", m, excess) / 2
        excess = np.einsum("kin,kjn->ijn", m, m) - identity
    return m.transpose(2, 0, 1), int(np.sum(error > ROUNDED))


def distance_from_rotation(values: Float[np.ndarray, "rows n"]) -> Float[np.ndarray, " rows"]:
    """How far four numbers are from a unit quaternion, or nine from an orthogonal matrix."""
    values = np.clip(np.nan_to_num(values), -2, 2)
    if values.shape[1] == 4:
        return np.abs(np.linalg.norm(values, axis=1) - 1)
    m = values.reshape(-1, 3, 3)
    return np.abs(m.mT @ m - np.eye(3)).max((1, 2))


def _nine_in_a_cell(table: Table, column: int) -> Float[np.ndarray, "rows 9"]:
    parts = pd.Series(table.text(column)).str.split()
    table.refuse((parts.str.len() != 9).to_numpy(), f"column {column + 1} must hold 9 numbers")
    numbers = pd.DataFrame(parts.tolist()).apply(pd.to_numeric, errors="coerce").to_numpy(float)
    table.refuse_cells(column, ~np.isfinite(numbers).all(1))
    if table.options.matrix_order == "columns":
        return numbers.reshape(-1, 3, 3).mT.reshape(-1, 9)
    return numbers


def _check_unit(
    table: Table, rotation: RotationColumns, angles: Float[np.ndarray, "rows 3"]
) -> None:
    """Angles pass a turn only by small steps, and with no unit must be too large for radians."""

    def fits(radians: Float[np.ndarray, "rows 3"], limit: float) -> bool:
        wide = radians.T[np.abs(radians).max(0) > limit]
        return not len(wide) or (
            len(wide) == 1 and len(radians) > 10 and np.abs(np.diff(wide)).max() < 1
        )

    rad, deg = (option("angle_unit", unit) for unit in ("rad", "deg"))
    if rotation.is_unit_assumed and angles.any() and fits(angles, TURN):
        cause = "holds angles that state no unit, and could be radians"
        raise table.header.error(f"{cause}: give {rad}, or {deg}")
    if not (table.options.angle_unit or fits(angles / max(rotation.per_radian), 2 * TURN)):
        cause = "holds angles of many turns, in the unit that they were taken to have"
        raise table.header.error(f"{cause}: give the right one, as in {deg}, or cdeg")


def _check_last_row(table: Table, rotation: RotationColumns) -> None:
    is_off = (np.abs(table.numbers(rotation.last_row) - [0, 0, 0, 1]) > ROUNDED).any(1)
    other = "rows" if table.options.matrix_order == "columns" else "columns"
    advice = f"if it is written by {other}, give {option('matrix_order', other)}"
    table.refuse(is_off, f"the 4×4 matrix's last row is not 0 0 0 1: {advice}")


def _from_angles(angles: Float[np.ndarray, "rows 3"], rotation: RotationColumns) -> Rotations:
    """From Euler angles or a rotation vector, as they are in the file."""
    radians = angles.copy(order="C")
    radians[:, [k is not None for k in rotation.columns]] /= rotation.per_radian
    if rotation.form == "rotvec":
        return Rotation.from_rotvec(radians).as_matrix()
    return Rotation.from_euler(rotation.sequence, radians[:, rotation.order]).as_matrix()


def _convert(table: Table, rotation: RotationColumns) -> tuple[Rotations, int]:
    if len(rotation.columns) == 1:
        values = _nine_in_a_cell(table, rotation.used[0])
    else:
        values = table.numbers(rotation.columns)
    if rotation.form == "quaternion":
        return from_quaternions(values, table.refuse)
    if rotation.form == "matrix":
        return from_matrices(values.reshape(-1, 3, 3), table.refuse)
    return _from_angles(values, rotation), 0


def read_rotations(
    table: Table, rotation: RotationColumns, out: Rotations | None = None
) -> Rotations:
    """The rotation in each row, written into ``out`` if that is given."""
    out = np.empty((len(table), 3, 3)) if out is None else out
    if rotation.last_row:
        _check_last_row(table, rotation)
    if rotation.per_radian:
        _check_unit(table, rotation, table.numbers(rotation.columns))
    repaired = 0
    # Blocks keep the temporary arrays small.
    for start in range(0, len(table), _BLOCK):
        rows = slice(start, start + _BLOCK)
        out[rows], count = _convert(table.take(rows), rotation)
        repaired += count
    if repaired:
        is_quaternion = rotation.form == "quaternion"
        repair = "normalised the quaternion" if is_quaternion else "took the nearest rotation"
        table.repair(f"{repair} in {repaired} row(s)")
    return out
