"""Which columns hold a rotation, and in which form."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from manijax._core.errors import option
from manijax.data.schema.families import Family, Parts, completed, families
from manijax.data.schema.header import BY_NAME, BY_OPTION, Header, Roles
from manijax.data.schema.options import ENTRIES
from manijax.data.schema.vocabulary import SET_POINTS

Form = Literal["quaternion", "matrix", "rotvec", "angles"]

QUATERNION = ("qx", "qy", "qz", "qw")
ROLL_PITCH_YAW = ("roll", "pitch", "yaw")
BY_AXIS = ("rx", "ry", "rz")
BUNGE = ("phi1", "phi", "phi2")
# The roles that make up a form, with a column for each.
_FORMS: dict[tuple[str, ...], Form] = {
    QUATERNION: "quaternion",
    ENTRIES: "matrix",
    **dict.fromkeys([ROLL_PITCH_YAW, BY_AXIS, BUNGE], "angles"),
}
_ENTRIES = "|".join(
    " ".join(row + column for row in digits[:height] for column in digits[:width])
    for digits in ("0123", "1234")
    for height, width in ((4, 4), (3, 4), (3, 3))
)
_NUMBERED = "|".join(" ".join(map(str, range(k, k + n))) for n in (16, 12, 9) for k in (0, 1))
_MATRIX = "matrix rotation position quaternion m pose transform transformation"
# How a header names a rotation, the surest form first: its rank, quantities, axes and roles.
_SPELLINGS = (
    (0, "quaternion rotation", "x y z w|x y z 0|x y z 4", QUATERNION),
    (0, "quaternion rotation", "0 1 2 3|1 2 3 4", "quaternion"),
    (1, _MATRIX, f"{_ENTRIES}|{_NUMBERED}", "matrix"),
    (2, "unknown", "x y z w", QUATERNION),
    (3, "rotvec", "x y z|0 1 2|1 2 3", "rotvec"),
    (4, "angles", "roll pitch yaw", ROLL_PITCH_YAW),
    (4, "angles rotation", "x y z", BY_AXIS),
    (4, "angles", "phi1 roll phi2", BUNGE),
    (4, "angles rotation", "0 1 2|1 2 3", "euler"),
)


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
    is_numbered = len(columns) == 9 and len(header.names[columns[0]].axis) == 1
    if is_numbered and why == BY_NAME and not order:
        cause = "MATLAB and Qualisys number a matrix's entries by columns, and others by rows"
        choices = f"{option('matrix_order', 'rows')}, or {option('matrix_order', 'columns')}"
        raise header.error(f"{cause}: give {choices}")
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
    for names, form in _FORMS.items():
        if parts := completed(header, roles, names, () if form == "matrix" else groups):
            found.append(RotationColumns(form, parts, why, names if form == "angles" else ()))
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


class RotationCandidate(NamedTuple):
    """A family that is named as a rotation. The lowest ``rank`` is the surest form."""

    rank: int
    roles: Roles
    family: Family


def _candidate(family: Family) -> RotationCandidate | None:
    words = {family.quantity} if family.quantity else {"unknown", "".join(family.frame)}
    for rank, quantities, spellings, roles in _SPELLINGS:
        for axes in map(str.split, spellings.split("|") if words & {*quantities.split()} else ()):
            # Numbers name a part only by their count, so they must be all that there is.
            is_whole = len(axes) == len(family.columns) or not axes[-1].isdecimal()
            if is_whole and (columns := family.pick(axes)):
                if isinstance(roles, str):
                    return RotationCandidate(rank, {roles: columns}, family)
                return RotationCandidate(
                    rank, {role: (k,) for role, k in zip(roles, columns)}, family
                )
    return None


def candidates(header: Header, taken: Collection[int] = ()) -> list[RotationCandidate]:
    """The families that are named as rotations in the surest form, less any set points."""
    groups = families(header, {*taken, *header.taken})
    named = [candidate for group in groups if (candidate := _candidate(group))]
    best = min((candidate.rank for candidate in named), default=9)
    parts = [g for g in groups if g.quantity == "quaternion" and set(g.columns) & set("xyzw")]
    if parts and best > 1:
        known = {name.axis: k for k, name in enumerate(header.names) if name.axis == "w"}
        known |= parts[0].columns
        choice = header.option({role: known.get(role[1], "COLUMN") for role in QUATERNION})
        raise header.error(f"the header must name all of qx, qy, qz and qw; or give {choice}")
    named = [one for one in named if not SET_POINTS & set(one.family.frame)] or named
    best = min((candidate.rank for candidate in named), default=9)
    found = [candidate for candidate in named if candidate.rank == best]
    if len(found) != 1:
        return found
    own = found[0].family
    # A form that was never filled in must not hide one that was.
    live = [one for one in named if not header.constant.issuperset(one.family.columns.values())]
    if live and found[0] not in live:
        raise header.rivals_error("the rotation", [one.roles for one in (*live, *found)])
    twins = [g for g in groups if (g.quantity, g.frame) == (own.quantity, own.frame) and g != own]
    if twins:
        place = twins[0].pick("xyz")
        choice = header.option(found[0].roles | ({"position": place} if place else {}))
        cause = "the header repeats its names, and does not say which are the rotation's"
        raise header.error(f"{cause}: check them, and give {choice}")
    return found


def from_candidate(header: Header, candidate: RotationCandidate) -> RotationColumns:
    roles = candidate.roles
    if "rx" in roles and header.format and header.format.is_rotvec:
        roles = {"rotvec": tuple(k for part in roles.values() for k in part)}
    found = from_roles(header, roles, BY_NAME)
    assert found is not None
    if "qw" in roles:
        return replace(found, why=f"{BY_NAME}; {'wxyz' if roles['qw'] < roles['qx'] else 'xyzw'}")
    return found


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
