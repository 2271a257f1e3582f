"""Which columns hold a rotation, and in which form."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from manijax._core.errors import option
from manijax.data.schema.families import Family, Parts, axis_of, completed, families
from manijax.data.schema.header import BY_NAME, BY_OPTION, Header, Roles
from manijax.data.schema.options import ENTRIES
from manijax.data.schema.vocabulary import SET_POINTS

Form = Literal["quaternion", "matrix", "rotvec", "angles"]

QUATERNION = ("qx", "qy", "qz", "qw")
ROLL_PITCH_YAW = ("roll", "pitch", "yaw")
BY_AXIS = ("rx", "ry", "rz")
BUNGE = ("phi1", "phi", "phi2")
_ANGLES = (ROLL_PITCH_YAW, BY_AXIS, BUNGE)
_MATRIX_NAMES = ("m", "pose", "transform", "transformation")


@dataclass(frozen=True)
class RotationColumns:
    """A quaternion as x, y, z, w; a matrix by rows, or one cell with it; or three angles.

    Attributes:
        roles: the angles' names, or nothing if they are in their sequence's order.
        position, last_row: the rest of a 3×4 or 4×4 matrix.
        sequence: of Euler angles, as SciPy writes it.
        order: which angle goes with each axis of the sequence.
        per_radian: the angles' units.
        is_unit_assumed: nobody states them, so the values must bear them out.
        is_order_assumed: only the format says where a quaternion's w is.
    """

    form: Form
    columns: Parts
    why: str
    roles: tuple[str, ...] = ()
    frame: tuple[str, ...] = ()
    position: tuple[int, ...] = ()
    last_row: tuple[int, ...] = ()
    sequence: str = ""
    order: tuple[int, ...] = (0, 1, 2)
    per_radian: tuple[float, ...] = ()
    is_unit_assumed: bool = False
    is_order_assumed: bool = False

    @property
    def used(self) -> list[int]:
        return [k for k in self.columns if k is not None]


def quaternion(header: Header, four: Sequence[int], why: str, usual: str = "") -> RotationColumns:
    """From columns that do not say which is w. ``usual`` is the order that their format has."""
    stated = header.options.quaternion_order
    commented = header.comments.quaternion_orders()
    usual = usual or (header.format and header.format.quaternion_order) or ""
    if stated:
        order: str = stated
        who = BY_OPTION
    elif len(commented) == 1:
        order = commented[0]
        who = "as a line above the rows says"
    elif usual and not commented:
        order = usual
        who = "as its format has it"
    else:
        raise header.error(
            f"nothing says whether the quaternion's w comes first or last: {orders()}"
        )
    return RotationColumns(
        "quaternion",
        tuple(four[order.index(axis)] for axis in "xyzw"),
        f"{why}; {order}, {who}",
        is_order_assumed=not (stated or commented),
    )


def orders() -> str:
    first, last = (option("quaternion_order", order) for order in ("wxyz", "xyzw"))
    return f"give {first} if it is first, or {last} if last"


def matrix(header: Header, columns: Sequence[int], why: str) -> RotationColumns:
    """From a 3×3, 3×4 or 4×4 matrix. It is by rows, unless an option or a comment says not."""
    order: str | None = header.options.matrix_order
    # Names such as r12 say where each entry goes.
    is_indexed = {header.names[k].axis for k in columns} >= {"12", "21"}
    if not (order or is_indexed or why == BY_OPTION):
        order = header.comments.matrix_order()
    why += "; by columns" if order == "columns" else ""
    if len(columns) == 1:
        return RotationColumns("matrix", tuple(columns), why)
    height = 4 if len(columns) == 16 else 3
    width = len(columns) // height
    if order == "columns":
        rows = [tuple(columns[i::height]) for i in range(height)]
    else:
        rows = [tuple(columns[i * width : (i + 1) * width]) for i in range(height)]
    return RotationColumns(
        "matrix",
        tuple(k for row in rows[:3] for k in row[:3]),
        why,
        position=tuple(k for row in rows[:3] for k in row[3:]),
        last_row=rows[3] if height == 4 else (),
    )


def from_roles(header: Header, roles: Roles, why: str, usual: str = "") -> RotationColumns | None:
    """The rotation among the roles of an option or of a format, if there is one."""
    groups = [group for group in families(header) if group.quantity != "position"]
    groups = [group for group in groups if group.quantity or len(group.columns) == 4]
    found = []
    if parts := completed(header, roles, QUATERNION, groups):
        found.append(RotationColumns("quaternion", parts, why))
    if parts := completed(header, roles, ENTRIES, ()):
        found.append(RotationColumns("matrix", parts, why))
    for angles in _ANGLES:
        if parts := completed(header, roles, angles, groups):
            found.append(RotationColumns("angles", parts, why, angles))
    if columns := roles.get("quaternion"):
        found.append(quaternion(header, columns, why, usual))
    if columns := roles.get("matrix"):
        found.append(matrix(header, columns, why))
    if columns := roles.get("euler"):
        found.append(RotationColumns("angles", columns, why))
    if columns := roles.get("rotvec"):
        found.append(RotationColumns("rotvec", columns, why))
    if len(found) > 1:
        raise header.error(f"{option('columns')} gives the rotation in two forms")
    if not found or not found[0].used:
        return None
    if None in found[0].columns and found[0].form != "angles":
        raise header.error(f"{option('columns')}: no part of a {found[0].form} can be none")
    frames = {header.names[k].frame for k in found[0].used}
    return replace(found[0], frame=frames.pop() if len(frames) == 1 else ())


class Candidate(NamedTuple):
    """A family that is named as a rotation. The lowest ``rank`` is the surest form."""

    rank: int
    roles: Roles
    family: Family


def _entries(family: Family) -> tuple[int, ...] | None:
    for digits in ("0123", "1234"):
        for height, width in ((4, 4), (3, 4), (3, 3)):
            entries = [i + j for i in digits[:height] for j in digits[:width]]
            if len(family.columns) == len(entries) and (found := family.pick(entries)):
                return found
    return family.numbered(16) or family.numbered(12) or family.numbered(9)


def _candidate(family: Family) -> Candidate | None:
    axes = dict(family.columns)
    is_turn = family.quantity in ("quaternion", "rotation")
    if is_turn and len(axes) == 4 and family.pick("xyz"):
        # The fourth is w, also where it is numbered, as in q0, qx, qy, qz.
        fourth = (set(axes) - set("xyz")).pop()
        if fourth in ("0", "4"):
            axes["w"] = axes[fourth]
    if family.quantity != "position" and set("xyzw") <= set(axes):
        roles: Roles = {role: (axes[role[1]],) for role in QUATERNION}
        return Candidate(0 if is_turn else 2, roles, family)
    if is_turn and (found := family.numbered(4)):
        return Candidate(0, {"quaternion": found}, family)
    if (family.quantity or "".join(family.frame) in _MATRIX_NAMES) and (found := _entries(family)):
        return Candidate(1, {"matrix": found}, family)
    if family.quantity == "rotvec" and (found := family.pick("xyz") or family.numbered(3)):
        return Candidate(3, {"rotvec": found}, family)
    if family.quantity not in ("angles", "rotation"):
        return None
    if "roll" in axes:
        axes["phi"] = axes["roll"]
    for angles in _ANGLES:
        if all(axis_of(role) in axes for role in angles):
            return Candidate(4, {role: (axes[axis_of(role)],) for role in angles}, family)
    return Candidate(4, {"euler": found}, family) if (found := family.numbered(3)) else None


def candidates(header: Header, taken: Collection[int] = ()) -> list[Candidate]:
    """The families that are named as rotations in the surest form, less any set points."""
    groups = families(header, {*taken, *header.taken})
    found = [candidate for group in groups if (candidate := _candidate(group))]
    best = min((candidate.rank for candidate in found), default=9)
    parts = [g for g in groups if g.quantity == "quaternion" and set(g.columns) & set("xyzw")]
    if parts and best > 1:
        known = {name.axis: k for k, name in enumerate(header.names) if name.axis == "w"}
        known |= parts[0].columns
        choice = header.option({role: known.get(role[1], "COLUMN") for role in QUATERNION})
        raise header.error(f"the header must name all of qx, qy, qz and qw; or give {choice}")
    found = [candidate for candidate in found if candidate.rank == best]
    found = [one for one in found if not SET_POINTS & set(one.family.frame)] or found
    if len(found) == 1:
        _refuse_repeats(header, found[0], groups)
    return found


def _refuse_repeats(header: Header, found: Candidate, groups: Sequence[Family]) -> None:
    own = found.family
    twins = [g for g in groups if (g.quantity, g.frame) == (own.quantity, own.frame) and g != own]
    if twins:
        place = twins[0].pick("xyz")
        choice = header.option(found.roles | ({"position": place} if place else {}))
        cause = "the header repeats its names, and does not say which are the rotation's"
        raise header.error(f"{cause}: check them, and give {choice}")


def from_candidate(header: Header, candidate: Candidate) -> RotationColumns:
    roles = candidate.roles
    columns = tuple(k for part in roles.values() for k in part)
    if "qw" in roles:
        in_file = "wxyz" if columns[3] < columns[0] else "xyzw"
        found = RotationColumns("quaternion", columns, f"{BY_NAME}; {in_file}")
    elif "quaternion" in roles:
        found = quaternion(header, columns, BY_NAME)
    elif "matrix" in roles:
        is_numbered = len(columns) == 9 and len(header.names[columns[0]].axis) == 1
        if is_numbered and not (header.options.matrix_order or header.comments.matrix_order()):
            cause = "MATLAB and Qualisys number a matrix's entries by columns, and others by rows"
            by_rows, by_columns = (option("matrix_order", way) for way in ("rows", "columns"))
            raise header.error(f"{cause}: give {by_rows}, or {by_columns}")
        found = matrix(header, columns, BY_NAME)
    elif "rotvec" in roles or ("rx" in roles and header.format and header.format.is_rotvec):
        found = RotationColumns("rotvec", columns, BY_NAME)
    else:
        found = RotationColumns(
            "angles", columns, BY_NAME, () if "euler" in roles else tuple(roles)
        )
    return replace(found, frame=candidate.family.frame)


def in_one_cell(header: Header) -> RotationColumns | None:
    """BOP's results have nine numbers in a column named R."""
    cell = header.find(r"r|rot|rotation|camrm2c")
    return matrix(header, [cell], BY_NAME) if cell in header.words and cell is not None else None


def named_rotation(header: Header) -> RotationColumns | None:
    """The one rotation that the user or the header names."""
    if given := from_roles(header, header.given, BY_OPTION):
        return given
    found = candidates(header)
    if len(found) > 1:
        raise header.rivals_error("the rotation", [candidate.roles for candidate in found])
    return from_candidate(header, found[0]) if found else in_one_cell(header)


def by_count(header: Header, columns: Sequence[int]) -> RotationColumns | None:
    """Four or nine columns with no names. A stated order says what four are, whatever theirs."""
    why = "by the number of columns"
    is_told = header.options.quaternion_order and not any(
        header.names[k].understood for k in columns
    )
    if len(columns) == 4 and (is_told or not header.is_named):
        header.refuse_stray(header.option({"quaternion": columns}))
        return quaternion(header, columns, why)
    if len(columns) == 9 and not header.is_named:
        header.refuse_stray(header.option({"matrix": columns}))
        return matrix(header, columns, why)
    return None
