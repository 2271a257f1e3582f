"""Which columns hold the rotation, by what the user and the header state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NoReturn

import numpy as np

from manijax._core.errors import DataError
from manijax.data.names import Family, families
from manijax.data.options import ENTRIES
from manijax.data.table import Table

Form = Literal["quaternion", "matrix", "angles", "rotvec"]
# None stands for a part that the user said is absent, and is then 0.
Parts = Sequence[int | None]

QUATERNION = ("qx", "qy", "qz", "qw")
# Euler angles by name, by axis, and as Bunge names them.
ANGLE_ROLES = (("roll", "pitch", "yaw"), ("rx", "ry", "rz"), ("phi1", "phi", "phi2"))
HEADER, OPTION = "named in the header", "given by --columns"
# What a controller asked for is no rival of what was measured.
WISHED = {"des", "desired", "cmd", "command", "commanded", "setpoint", "sp", "goal"}


@dataclass(frozen=True)
class RotationColumns:
    """A quaternion as x, y, z, w; a matrix by rows, or one cell with it; or three angles.

    ``roles`` are the angles' names, or are empty if they are in their sequence's order. A matrix
    may bring its ``position``.
    """

    form: Form
    columns: Parts
    why: str
    roles: Sequence[str] = ()
    frame: tuple[str, ...] = ()
    position: Sequence[int] = ()

    @property
    def used(self) -> list[int]:
        return [k for k in self.columns if k is not None]


def refuse_rivals(table: Table, what: str, options: Sequence[str]) -> NoReturn:
    listed = ", or ".join(options[:8]) + (", and so on" if len(options) > 8 else "")
    raise DataError(table.source, f"more than one candidate for {what}: choose with {listed}")


def quaternion(table: Table, four: Sequence[int], why: str, usual: str = "") -> RotationColumns:
    """From columns that do not say which is w. ``usual`` is the order that their format has."""
    remarked = table.remarks.quaternion_orders()
    order: str = table.stated.quaternion_order or ""
    if order:
        why += f"; {order}, as --quaternion-order says"
    elif len(remarked) == 1:
        order = remarked[0]
        why += f"; {order}, as a line above the rows says"
    elif usual and not remarked:
        order = usual
        why += f"; {order}"
    else:
        raise DataError(
            table.source,
            "nothing says whether the quaternion's w comes first or last: give "
            "--quaternion-order wxyz if first, or --quaternion-order xyzw if last "
            "(quaternion_order=), or name the columns qx, qy, qz, qw in a header",
        )
    return RotationColumns("quaternion", [four[order.index(axis)] for axis in "xyzw"], why)


def matrix(table: Table, columns: Sequence[int], why: str) -> RotationColumns:
    """From a 3×3, 3×4 or 4×4 matrix by rows, unless a remark or a 4×4's zeros say otherwise."""
    grid = np.reshape(columns, (-1, 4 if len(columns) > 9 else min(len(columns), 3)))
    # Names such as r12 say where each entry goes.
    is_indexed = {table.name(k).axis for k in columns} >= {"12", "21"}
    is_remarked = table.remarks.matrix_orders() == {"col"} and not (is_indexed or why == OPTION)
    if is_remarked and len(columns) in (9, 12):
        grid, why = np.reshape(columns, (-1, 3)).T, f"{why}; by columns, as a line above says"
    if len(columns) in (1, 9):
        return RotationColumns("matrix", grid.ravel().tolist(), why)
    if len(grid) == 4:

        def is_off(line: np.ndarray) -> np.ndarray:
            values = np.stack([table.values(k) for k in line], 1)
            # A row of zeros or NaN is a fault or a lost pose, whichever way the matrix lies.
            return (np.abs(values - [0, 0, 0, 1]) > 1e-3).any(1) & (values != 0).any(1)

        if is_off(grid[3]).any() and not is_off(grid[:, 3]).any():
            grid, why = grid.T, f"{why}; by columns, since every fourth number is 0, 0, 0, 1"
        table.refuse(is_off(grid[3]), "the 4×4 matrix's last row is not 0 0 0 1")
    return RotationColumns(
        "matrix", grid[:3, :3].ravel().tolist(), why, (), (), grid[:3, 3].tolist()
    )


def completed(table: Table, roles: Sequence[str], groups: Sequence[Family]) -> Parts | None:
    """The columns of roles, of which the user gave some. The header must supply the others."""
    axes = {role: role[-1] if len(role) == 2 else role for role in roles}
    found = {role: next(iter(table.given[role]), None) for role in roles if role in table.given}
    if not found:
        return None
    lacking = [role for role in roles if role not in found]
    homes = [g for g in groups if set(g.columns.values()) & set(found.values())]
    homes = homes or [g for g in groups if g.pick([axes[role] for role in lacking])]
    if lacking and len(homes) == 1:
        taken = {k for columns in table.given.values() for k in columns}
        rest = {axis: k for axis, k in sorted(homes[0].columns.items()) if k not in taken}
        if all(axes[role] in rest for role in lacking):
            found |= {role: rest[axes[role]] for role in lacking}
        elif len(rest) == len(lacking) and all(map(str.isdecimal, rest)):
            found |= dict(zip(lacking, rest.values()))
    if len(found) < len(roles):
        raise DataError(table.source, f"--columns must also give {', '.join(lacking)}")
    return [found[role] for role in roles]


def given_rotation(table: Table) -> RotationColumns | None:
    """The rotation that ``--columns`` gives, if it does."""
    groups = [group for group in families(table.names) if group.quantity != "position"]
    turning = [group for group in groups if group.quantity or len(group.columns) == 4]
    found = []
    if parts := completed(table, QUATERNION, turning):
        found.append(RotationColumns("quaternion", parts, OPTION))
    if parts := completed(table, ENTRIES, ()):
        found.append(RotationColumns("matrix", parts, OPTION))
    for roles in ANGLE_ROLES:
        if parts := completed(table, roles, turning):
            found.append(RotationColumns("angles", parts, OPTION, roles))
    if columns := table.given.get("quaternion"):
        found.append(quaternion(table, columns, OPTION))
    if columns := table.given.get("matrix"):
        found.append(matrix(table, columns, OPTION))
    if columns := table.given.get("euler"):
        found.append(RotationColumns("angles", columns, OPTION))
    if columns := table.given.get("rotvec"):
        found.append(RotationColumns("rotvec", columns, OPTION))
    if len(found) > 1:
        raise DataError(table.source, "--columns gives the rotation in two forms")
    if not found or not found[0].used:
        return None
    frames = {table.name(k).frame for k in found[0].used}
    return replace(found[0], frame=frames.pop() if len(frames) == 1 else ())


def _matrix_columns(group: Family) -> list[int] | None:
    for digits in ("0123", "1234"):
        for rows, columns in ((4, 4), (3, 4), (3, 3)):
            entries = [i + j for i in digits[:rows] for j in digits[:columns]]
            if len(group.columns) == len(entries) and (found := group.pick(entries)):
                return found
    return group.numbered(16) or group.numbered(12) or group.numbered(9)


def _as_rotation(group: Family, is_matrix_like: bool) -> tuple[int, dict[str, list[int]]] | None:
    """A family as roles of ``--columns``, with a rank: the lowest is the surest."""
    quantity, axes = group.quantity, dict(group.columns)
    is_turn = quantity in ("quaternion", "rotation")
    if is_turn and len(axes) == 4 and group.pick("xyz"):
        axes["w"] = axes.get("w", axes.get("0", axes.get("4", -1)))
    if quantity != "position" and all(axes.get(axis, -1) >= 0 for axis in "xyzw"):
        return 0 if is_turn else 3, {f"q{axis}": [axes[axis]] for axis in "xyzw"}
    if is_turn and (found := group.numbered(4)):
        return 1, {"quaternion": found}
    if (found := _matrix_columns(group)) and (quantity or is_matrix_like):
        return 2, {"matrix": found}
    if quantity == "rotvec" and (found := group.pick("xyz") or group.numbered(3)):
        return 4, {"rotvec": found}
    if quantity not in ("angles", "rotation"):
        return None
    axes["phi"] = axes.get("roll", -1)
    for roles in ANGLE_ROLES:
        keys = [role[-1] if len(role) == 2 else role for role in roles]
        if all(axes.get(key, -1) >= 0 for key in keys):
            return 5, {role: [axes[key]] for role, key in zip(roles, keys)}
    return (5, {"euler": found}) if (found := group.numbered(3)) else None


def either_way(table: Table, nine: Sequence[int], others: Mapping[str, int | None]) -> str:
    """The options for nine columns that may be a matrix by rows or by columns."""
    by_rows = table.option({**others, "matrix": nine})
    by_columns = table.option({**others, "matrix": [k for j in range(3) for k in nine[j::3]]})
    return f"{by_rows} if the matrix is by rows, or {by_columns} if by columns"


def _built(table: Table, roles: Mapping[str, list[int]]) -> RotationColumns:
    columns = [k for part in roles.values() for k in part]
    if "qw" in roles:
        in_file = "wxyz" if columns[3] < columns[0] else "xyzw"
        if table.stated.quaternion_order not in (None, in_file):
            table.doubt(
                f"the header names w, so its order {in_file} is kept. --columns overrules it"
            )
        return RotationColumns("quaternion", columns, f"{HEADER}; {in_file}")
    if "quaternion" in roles:
        return quaternion(table, columns, HEADER)
    if "matrix" in roles:
        is_numbered = len(columns) == 9 and len(table.name(columns[0]).axis) == 1
        if is_numbered and len(table.remarks.matrix_orders()) != 1:
            cause = "MATLAB and Qualisys number a matrix's entries by columns, and others by rows"
            advice = f"{cause}: give {either_way(table, columns, {})}"
            # Alone or after a time, it has the width of a format that is by rows.
            if table.width > 10:
                raise DataError(table.source, advice)
            table.doubt(f"the matrix was read by rows. {advice}")
        return matrix(table, columns, HEADER)
    if "rotvec" in roles:
        return RotationColumns("rotvec", columns, HEADER)
    return RotationColumns("angles", columns, HEADER, () if "euler" in roles else tuple(roles))


def _has_unit_length(table: Table, group: Family) -> bool:
    """Whether an x, y, z and w that are not said to be a quaternion look like one."""
    some = table.take(slice(None, None, len(table) // 1000 + 1))
    length = np.hypot.reduce([some.values(k) for k in group.pick("xyzw") or ()])
    length = length[length > 0]
    return not len(length) or bool((np.abs(length - 1) < 0.05).mean() >= 0.5)


def named_rotation(table: Table) -> RotationColumns | None:
    """The rotation that the user or the header names. A quaternion is preferred to other forms."""
    if given := given_rotation(table):
        return given
    taken = {k for columns in table.given.values() for k in columns}
    groups = families(table.names, taken)
    ranked = []
    for group in groups:
        # An unknown word before 11, 12 and so on may name a matrix, but not one before 1, 2, 3.
        is_matrix_like = "".join(group.frame) in ("m", "pose", "transform", "transformation")
        found = _as_rotation(group, is_matrix_like)
        if found and (group.quantity or "qw" not in found[1] or _has_unit_length(table, group)):
            ranked.append((*found, group))
    best = min((rank for rank, *_ in ranked), default=9)
    partial = [g for g in groups if g.quantity == "quaternion" and set(g.columns) & set("xyzw")]
    if partial and best > 2:
        known = {f"q{a}": k for a, k in partial[0].columns.items() if a in "xyzw"}
        known = {
            f"q{name.axis}": k for k, name in enumerate(table.names) if name.axis == "w"
        } | known
        option = table.option({role: known.get(role, "COLUMN") for role in QUATERNION})
        raise DataError(
            table.source, f"the header must name all of qx, qy, qz and qw; or give {option}"
        )
    rivals = [(roles, group) for rank, roles, group in ranked if max(rank, 1) == max(best, 1)]
    rivals = [rival for rival in rivals if not WISHED & set(rival[1].frame)] or rivals
    if len(rivals) > 1:
        refuse_rivals(table, "the rotation", [table.option(roles) for roles, _ in rivals])
    if not rivals:
        cell = table.find(r"r|rot|rotation|camrm2c")
        if cell is None or table.is_numeric(cell):
            return None
        return RotationColumns("matrix", [cell], HEADER)
    roles, group = rivals[0]
    twins = [g for g in groups if (g.quantity, g.frame) == (group.quantity, group.frame)]
    if len(twins) > 1:
        place = next((g.pick("xyz") for g in twins if g is not group and g.pick("xyz")), None)
        option = table.option({**roles, **({"position": place} if place else {})})
        cause = "the header repeats its names, and does not say which are the rotation's"
        raise DataError(table.source, f"{cause}: check them, and give {option}")
    return replace(_built(table, roles), frame=group.frame)
