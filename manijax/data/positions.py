"""Which columns hold the position. It is 0 only where nothing in the header could be one."""

import itertools
from collections.abc import Sequence

from manijax._core.errors import DataError
from manijax.data.names import CONTEXT, Family, families
from manijax.data.options import flag
from manijax.data.roles import HEADER, OPTION, Parts, RotationColumns, completed, refuse_rivals
from manijax.data.table import Table
from manijax.data.units import per_base

_LABELS = """id index count number label class subject participant user trial take run session
episode rep replicate video score confidence quality battery temp temperature pressure humidity"""
_NO_COORDINATE = frozenset(_LABELS.split())


def _triple(group: Family) -> list[int] | None:
    compass = group.pick(["east", "north", "up"]) or group.pick(["north", "east", "down"])
    numbered = group.numbered(3) if group.quantity == "position" else None
    return group.pick("xyz") or compass or numbered


def given_position(table: Table, groups: Sequence[Family] = ()) -> Parts | None:
    """The position that ``--columns`` gives, which is empty if it says that there is none."""
    if "position" in table.given:
        return table.given["position"]
    return completed(table, "xyz", groups)


def named_position(table: Table, rotation: RotationColumns) -> tuple[Parts, str]:
    """The position's columns, or none, and the reason."""
    groups = families(table.names, rotation.used)
    places = [g for g in groups if g.quantity in ("position", "")]
    if (given := given_position(table, places)) is not None:
        return given, OPTION
    if rotation.position:
        return rotation.position, "the matrix's last column"

    def is_sure(group: Family) -> bool:
        words = set(group.frame) - set(rotation.frame)
        return group.quantity == "position" or words <= CONTEXT - {"imu", "sensor", "raw"}

    def option(group: Family) -> str:
        return table.option(dict(zip("xyz", _triple(group) or ())))

    def remoteness(group: Family) -> int:
        """0 for a position in the rotation's own frame, which is then the one that is meant."""
        return int(set(group.frame) != set(rotation.frame))

    sure = [group for group in places if is_sure(group)]
    whole = [group for group in sure if _triple(group)]
    nearest = [g for g in whole if remoteness(g) == min(map(remoteness, whole))]
    if len(nearest) > 1:
        refuse_rivals(table, "the position", [option(group) for group in nearest])
    if nearest:
        columns = _triple(nearest[0]) or []
        _check_suffix(table, columns, rotation)
        return columns, HEADER
    absent = table.option({"position": None})
    for group in sure:
        if known := {axis: k for axis, k in group.columns.items() if axis in tuple("xyz")}:
            lacking = table.option({axis: known.get(axis) for axis in "xyz"})
            cause = "the header must name all of the position's x, y and z"
            raise DataError(table.source, f"{cause}. For zeros, give {lacking}, or {absent}")
    # r is a position to some, and a rotation to others.
    lettered = [g for g in groups if "r" in table.name(min(g.columns.values())).words]
    triples = [triple for group in (*places, *lettered) if (triple := _triple(group))]
    if unsure := triples or _strange_triples(table, rotation):
        present = table.option(dict(zip("xyz", unsure[0])))
        cause = f"these may be the position: if so give {present}, and if not {absent}"
        raise DataError(table.source, cause)
    return [], "no columns are named x, y and z"


def _strange_triples(table: Table, rotation: RotationColumns) -> list[list[int]]:
    """Runs of just three columns of numbers whose names are not understood."""
    taken = set(rotation.used).union(*table.given.values())

    def is_strange(k: int) -> bool:
        name = table.name(k)
        is_free = k not in taken and name.quantity in ("", "position") and bool(name.text)
        is_free = is_free and not _NO_COORDINATE & set(name.words)
        return is_free and table.is_numeric(k) and bool(per_base(name.unit or "m", "length"))

    runs = (list(run) for odd, run in itertools.groupby(range(table.width), is_strange) if odd)
    return [run for run in runs if len(run) == 3]


def _check_suffix(table: Table, columns: Sequence[int], rotation: RotationColumns) -> None:
    """A word after the axis that the rotation does not share may be a unit."""
    name = table.name(columns[0])
    if name.suffix not in ("", *rotation.frame) and not (name.unit or table.stated.length_unit):
        cause = f"{name.suffix!r} in {name.text!r} is not a known unit of length"
        raise DataError(table.source, f"{cause}: say which it is, as in {flag('length_unit', 'm')}")
