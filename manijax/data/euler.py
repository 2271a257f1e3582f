"""Euler angles and rotation vectors, whose sequence and unit the file or the user must state."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from manijax._core.errors import DataError
from manijax.data.remarks import Remarks
from manijax.data.roles import ANGLE_ROLES, RotationColumns
from manijax.data.table import Table

NAMED, BY_AXIS, BUNGE = ANGLE_ROLES
_BLOCK = 16_384


class Usual(NamedTuple):
    """What holds if neither the user nor the file says otherwise, each with its reason."""

    sequence: tuple[str, str]
    unit: tuple[list[float], str] | None


def _sequence(table: Table, rotation: RotationColumns) -> tuple[str, str] | None:
    """SciPy's name for the sequence, and who states it."""
    if table.stated.euler:
        return table.stated.euler, "--euler says"
    if rotation.roles == BUNGE:
        return "ZXZ", "Bunge's names say"
    words = [" ".join(table.name(k).words) for k in rotation.used]
    remarks = Remarks([*table.remarks.lines, *words])
    sequence = remarks.euler(named=rotation.roles == NAMED)
    return (sequence, "the file says") if sequence else None


def _order(table: Table, rotation: RotationColumns, sequence: str) -> list[int]:
    """Which of the three angles goes with each axis of the sequence."""
    if rotation.roles not in (NAMED, BY_AXIS):
        return [0, 1, 2]
    order = ["xyz".index(axis) for axis in sequence.lower()]
    in_file = [rotation.columns[k] or 0 for k in order]
    # Roll is about x and yaw about z in ZYX and xyz, but not where y is up, as in YXZ.
    is_plain = rotation.roles == BY_AXIS or sequence in ("ZYX", "xyz")
    if len(set(order)) == 3 and (is_plain or (sequence == "XYZ" and in_file == sorted(in_file))):
        return order
    columns = rotation.used[::-1] if sequence.isupper() else rotation.used
    option = table.option({"euler": columns}, instead_of=rotation.roles)
    cause = (
        f"the names {', '.join(rotation.roles)} leave open which axis of {sequence} each is about"
    )
    raise DataError(table.source, f"{cause}: list them in the sequence's order, as in {option}")


def _could_be_radians(angles: Float[np.ndarray, "rows 3"]) -> bool:
    """Whether all are within a turn, but for one that may have wound on by small steps."""
    wide = np.abs(angles).max(0) > 2 * np.pi + 1e-3
    if wide.sum() == 1 and len(angles) > 10:
        return bool(np.abs(np.diff(angles[:, wide], axis=0)).max() < 1)
    return not wide.any() and bool(angles.any())


def convention(
    table: Table, rotation: RotationColumns, usual: Usual | None = None
) -> tuple[str, list[int], list[float]]:
    """The sequence, which is empty for a rotation vector; its angles' order; and their units."""
    unit = table.unit(rotation.used, "angle")
    is_vector, sequence = rotation.form == "rotvec", _sequence(table, rotation)
    if usual:
        unit, sequence = unit or usual.unit, sequence or usual.sequence
    lacking, options = [], []
    if not (sequence or is_vector):
        lacking.append("their sequence (capitals turn with the body, and small letters stay fixed)")
        options.append("--euler ZYX" if rotation.roles == NAMED else "--euler XYZ")
    if not unit and _could_be_radians(table.numbers(rotation.columns)):
        lacking.append("their unit, which may be rad or deg")
        options.append("--angle-unit rad")
    if lacking:
        cause = f"holds angles, and does not state {' or '.join(lacking)}"
        advice = f"give what is right, as in {' '.join(options)}"
        if rotation.roles != NAMED and not (sequence or is_vector):
            vector = table.option({"rotvec": rotation.used}, instead_of=("euler", *rotation.roles))
            advice += f"; or for a rotation vector, {vector}"
        raise DataError(table.source, f"{cause}: {advice}")

    per_radian, unit_why = unit or ([180 / np.pi] * len(rotation.used), "in degrees, by their size")
    axes, order, what = "", [0, 1, 2], "a rotation vector"
    if sequence and not is_vector:
        axes, order = sequence[0], _order(table, rotation, sequence[0])
        what = f"Euler angles {axes}, as {sequence[1]}"
    table.explain("rotation", rotation.columns, f"{what}; {rotation.why}; {unit_why}")
    return axes, order, per_radian


def matrices(
    radians: Float[np.ndarray, "rows 3"], sequence: str, out: Float[np.ndarray, "rows 3 3"]
) -> Float[np.ndarray, "rows 3 3"]:
    """Of Euler angles, or with no sequence, of rotation vectors."""
    for start in range(0, len(radians), _BLOCK):
        block = np.ascontiguousarray(radians[start : start + _BLOCK])
        turn = Rotation.from_euler(sequence, block) if sequence else Rotation.from_rotvec(block)
        out[start : start + _BLOCK] = turn.as_matrix()
    return out


def read(
    table: Table, rotation: RotationColumns, out: Float[np.ndarray, "rows 3 3"]
) -> Float[np.ndarray, "rows 3 3"]:
    angles = table.numbers(rotation.columns)
    sequence, order, per_radian = convention(table, rotation)
    angles[:, [k is not None for k in rotation.columns]] /= per_radian
    return matrices(angles[:, order], sequence, out)
