"""Which columns hold the position. It is 0 only where nothing in the header could be one."""

import itertools
from collections.abc import Sequence

import numpy as np

from manijax._core.errors import DataError
from manijax.data.names import CONTEXT, LABELS, Family, families
from manijax.data.options import flag
from manijax.data.roles import HEADER, OPTION, Parts, RotationColumns, completed, refuse_rivals
from manijax.data.table import Table
from manijax.data.units import per_base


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
            # Qualisys writes a body's name before its x alone.
            beside = [k + side for k in known.values() for side in (-1, 1) if k + side >= 0]
            known = {table.name(k).axis: k for k in beside if k not in rotation.used} | known
            option_of = table.option({axis: known.get(axis) for axis in "xyz"})
            cause = "the header must name all of the position's x, y and z"
            raise DataError(table.source, f"{cause}: give {option_of} (none is 0), or {absent}")
    # r is a position to some, and a rotation to others.
    lettered = [g for g in groups if "r" in table.name(min(g.columns.values())).words]
    triples = [triple for group in (*places, *lettered) if (triple := _triple(group))]
    triples = triples or _strange_triples(table, rotation)
    if unsure := [triple for triple in triples if _could_be_path(table, triple)]:
        present = table.option(dict(zip("xyz", unsure[0])))
        cause = f"these may be the position: if so give {present}, and if not {absent}"
        raise DataError(table.source, cause)
    return [], "no columns are named x, y and z"


def _could_be_path(table: Table, triple: Sequence[int]) -> bool:
    """Whether the numbers are neither a direction nor noise, or state a unit of length."""
    some = table.take(slice(5000))
    points = np.stack([some.values(k) for k in triple], 1)
    points = points[(np.abs(points) < 1e30).all(1)]
    if len(points) < 10 or per_base(table.name(triple[0]).unit, "length"):
        return True
    is_direction = np.allclose(np.linalg.norm(points, axis=1), 1, atol=0.01)
    # Noise lies about 0, and jumps also between every second or third row, as bodies' rows do not.
    spread = points.std(0).mean()
    jumps = min(np.abs(points[lag:] - points[:-lag]).mean() for lag in range(1, 9))
    is_noise = len(points) >= 30 and jumps > 0.8 * spread > np.abs(points.mean(0)).max()
    return not (is_direction or is_noise)


def _strange_triples(table: Table, rotation: RotationColumns) -> list[list[int]]:
    """Three columns that are not understood, before the rotation or in a unit of length."""
    taken = set(rotation.used).union(*table.given.values())

    def is_strange(k: int) -> bool:
        name = table.name(k)
        is_free = k not in taken and name.quantity in ("", "position") and bool(name.text)
        is_free = is_free and not LABELS & set(name.words)
        return is_free and table.is_numeric(k) and bool(per_base(name.unit or "m", "length"))

    runs = (list(run) for odd, run in itertools.groupby(range(table.width), is_strange) if odd)
    start = min(rotation.used)
    return [r for r in runs if len(r) == 3 and (r[-1] < start or table.name(r[0]).unit)]


def _check_suffix(table: Table, columns: Sequence[int], rotation: RotationColumns) -> None:
    """A word after the axis that the rotation does not share may be a unit."""
    name = table.name(columns[0])
    if name.suffix not in ("", *rotation.frame) and not (name.unit or table.stated.length_unit):
        cause = f"{name.suffix!r} in {name.text!r} is not a known unit of length"
        raise DataError(table.source, f"{cause}: say which it is, as in {flag('length_unit', 'm')}")
