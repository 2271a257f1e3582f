"""The sequence and the unit of a rotation's angles."""

from collections.abc import Sequence
from dataclasses import replace

from manijax._core.errors import option
from manijax.data.schema import rotations
from manijax.data.schema.comments import Comments
from manijax.data.schema.header import ColumnUnits, Header
from manijax.data.schema.rotations import BUNGE, BY_AXIS, ROLL_PITCH_YAW, RotationColumns
from manijax.data.schema.units import DEGREES


def _sequence(header: Header, rotation: RotationColumns) -> tuple[str, str]:
    """SciPy's name for the sequence, and who says so."""
    if header.options.euler:
        return header.options.euler, "as stated"
    if rotation.roles == BUNGE:
        return "ZXZ", "as Bunge's names say"
    names = (" ".join(header.names[k].words) for k in rotation.used)
    comments = Comments((*header.comments.lines, *names))
    if sequence := comments.euler(rotation.roles == ROLL_PITCH_YAW):
        return sequence, "as the file says"
    if rotation.sequence:
        return rotation.sequence, "by convention"
    cause = "holds Euler angles, and does not state their sequence"
    rule = "capitals turn with the body, and small letters stay fixed"
    if rotation.roles == ROLL_PITCH_YAW:
        advice = option("euler", "ZYX")
    else:
        vector = header.option({"rotvec": rotation.used}, instead_of=("euler", *rotation.roles))
        advice = f"{option('euler', 'XYZ')}; or for a rotation vector, {vector}"
    raise header.error(f"{cause} ({rule}): give what is right, as in {advice}")


def _order(header: Header, rotation: RotationColumns, sequence: str) -> tuple[int, ...]:
    """Which of the three angles goes with each axis of the sequence."""
    if rotation.roles not in (ROLL_PITCH_YAW, BY_AXIS):
        return 0, 1, 2
    order = tuple("xyz".index(axis) for axis in sequence.lower())
    # Roll is about x and yaw about z in ZYX and xyz, but not where y is up, as in YXZ.
    is_in_order = sequence == "XYZ" and rotation.used == sorted(rotation.used)
    is_plain = rotation.roles == BY_AXIS or sequence in ("ZYX", "xyz") or is_in_order
    if is_plain and len(set(order)) == 3:
        return order
    columns = rotation.used[::-1] if sequence.isupper() else rotation.used
    choice = header.option({"euler": columns}, instead_of=rotation.roles)
    cause = (
        f"the names {', '.join(rotation.roles)} leave open which axis of {sequence} each is about"
    )
    raise header.error(f"{cause}: list them in the sequence's order, as in {choice}")


def with_convention(header: Header, rotation: RotationColumns) -> RotationColumns:
    """With a sequence and units. Any that it has already hold where nothing else is stated."""
    if rotation.form in ("quaternion", "matrix"):
        return replace(rotation, why=f"a {rotation.form}, {rotation.why}")
    stated = header.units(rotation.used, "angle")
    bare = [header.title(k) for k in rotation.used if not header.names[k].angle_unit]
    if 0 < len(bare) < len(rotation.used) and not header.options.angle_unit:
        advice = f"name each one's, or give one for all, as in {option('angle_unit', 'deg')}"
        raise header.error(f"{bare[0]} states no unit, where another angle does: {advice}")
    usual = rotation.per_radian or (DEGREES,) * len(rotation.used)
    name = {1: "radians", DEGREES: "degrees"}.get(usual[0], "the model's unit")
    units = stated or ColumnUnits(usual, f"in {name}, as no unit is stated")
    rotation = replace(
        rotation,
        per_radian=units.per_base,
        is_unit_assumed=not (stated or rotation.per_radian),
        why=f"{rotation.why}; {units.why}",
    )
    if rotation.form == "rotvec":
        return replace(rotation, why=f"a rotation vector, {rotation.why}")
    sequence, who = _sequence(header, rotation)
    return replace(
        rotation,
        sequence=sequence,
        order=_order(header, rotation, sequence),
        why=f"Euler angles {sequence}, {who}; {rotation.why}",
    )


def find_rotation(header: Header, bare: Sequence[int] = ()) -> RotationColumns | None:
    """By the options, by the names, or else by the count of the ``bare`` columns."""
    rotation = rotations.named_rotation(header) or rotations.by_count(header, bare)
    return rotation and with_convention(header, rotation)
