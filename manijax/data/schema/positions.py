"""Which columns hold the position."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from manijax._core.errors import option
from manijax.data.schema.directions import named_directions
from manijax.data.schema.families import Family, Parts, completed, families
from manijax.data.schema.header import BY_NAME, BY_OPTION, Header
from manijax.data.schema.names import Name
from manijax.data.schema.rotations import RotationColumns
from manijax.data.schema.units import per_base
from manijax.data.schema.vocabulary import CONTEXT, LABELS


@dataclass(frozen=True)
class PositionColumns:
    """The x, y and z, or no columns. ``per_metre`` is empty where nobody states a unit."""

    columns: Parts
    why: str
    per_metre: tuple[float, ...] = ()

    @property
    def used(self) -> list[int]:
        return [k for k in self.columns if k is not None]


def _triple(family: Family) -> tuple[int, ...] | None:
    compass = family.pick(["east", "north", "up"]) or family.pick(["north", "east", "down"])
    numbered = family.numbered(3) if family.quantity == "position" else None
    return family.pick("xyz") or compass or numbered


def _named(header: Header, rotation: RotationColumns, places: Sequence[Family]) -> Parts | None:
    """Of several positions, the one in the rotation's own frame is meant."""
    known = CONTEXT - {"imu", "sensor", "raw"} | set(rotation.frame)
    sure = [f for f in places if _triple(f) and (f.quantity or known.issuperset(f.frame))]
    sure = [family for family in sure if set(family.frame) == set(rotation.frame)] or sure
    if len(sure) > 1:
        raise header.rivals_error("the position", [{"position": _triple(f)} for f in sure])
    if not sure:
        return None
    name = header.names[min(sure[0].columns.values())]
    # A word after the axis that the rotation does not share may be a unit.
    if name.suffix not in ("", *rotation.frame) and not (name.unit or header.options.length_unit):
        cause = f"{name.suffix!r} in {name.text!r} is not a known unit of length"
        raise header.error(f"{cause}: say which it is, as in {option('length_unit', 'm')}")
    return _triple(sure[0])


def _is_part(name: Name, is_text: bool) -> bool:
    """A lone x or y, a latitude, or a whole position in one cell."""
    if name.axis in ("x", "y", "z"):
        return name.quantity in ("position", "") and CONTEXT.issuperset(name.frame)
    return name.quantity == "latitude" or (is_text and "position" in name.words)


def _suspect(header: Header, rotation: RotationColumns) -> Sequence[int]:
    """Columns that may be the position, or a part of it, where none is understood."""
    pointing = (k for factor in named_directions(header, ()) for k in factor.columns)
    taken = {*rotation.used, *header.taken, *pointing}
    for family in families(header, taken):
        words = header.names[min(family.columns.values())].words
        # r is a position to some, and a rotation to others.
        may_be_place = family.quantity in ("position", "") or "r" in words
        if may_be_place and (triple := _triple(family)):
            return triple
    free = {k: name for k, name in enumerate(header.names) if name.text and k not in taken}
    if parts := [k for k, name in free.items() if _is_part(name, k in header.words)]:
        return parts

    def is_unknown(k: int) -> bool:
        if k not in free or k in header.words or free[k].quantity or LABELS & {*free[k].words}:
            return False
        return bool(per_base(free[k].unit or "m", "length"))

    runs = (list(run) for found, run in itertools.groupby(range(header.width), is_unknown) if found)
    return next((run for run in runs if len(run) == 3), ())


def _with_unit(header: Header, columns: Parts, why: str) -> PositionColumns:
    used = [k for k in columns if k is not None]
    if not used:
        return PositionColumns((), f"none, {why}, so it is 0")
    if units := header.units(used, "length"):
        return PositionColumns(columns, f"{why}; {units.why}", units.per_base)
    if header.format and (usual := header.format.length_unit):
        sizes = (per_base(usual, "length") or 1,) * len(used)
        return PositionColumns(columns, f"{why}; in {usual}, by the format", sizes)
    return PositionColumns(columns, f"{why}; in metres, as no unit is stated")


def find_position(header: Header, rotation: RotationColumns, by_format: Parts) -> PositionColumns:
    """``by_format`` is where a format has it, if that places the columns."""
    places = [f for f in families(header, rotation.used) if f.quantity in ("position", "")]
    given = header.given.get("position", completed(header, header.given, "xyz", places))
    if given is not None:
        return _with_unit(header, given, BY_OPTION)
    if rotation.position:
        return _with_unit(header, rotation.position, "the matrix's last column")
    if by_format and header.taken.isdisjoint(by_format):
        return _with_unit(header, by_format, "by the format")
    if named := _named(header, rotation, places):
        return _with_unit(header, named, BY_NAME)
    if not (suspect := _suspect(header, rotation)):
        return PositionColumns((), "no columns are named x, y and z, so it is 0")
    choice = header.option({"position": suspect if len(suspect) == 3 else "X+Y+Z"})
    cause = f"{', '.join(map(header.title, suspect[:3]))} may be the position, or a part of it"
    advice = f"give {choice} for its three columns (or x=X,y=Y,z=none in a plane)"
    raise header.error(f"{cause}: {advice}, or else {header.option({'position': None})}")
