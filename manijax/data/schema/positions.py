"""Which columns hold the position."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from manijax._core.errors import option
from manijax.data.schema.families import Family, Parts, completed, families
from manijax.data.schema.header import BY_NAME, BY_OPTION, Header
from manijax.data.schema.rotations import RotationColumns
from manijax.data.schema.units import per_base
from manijax.data.schema.vocabulary import CONTEXT, LABELS

Triple = tuple[int, ...]


@dataclass(frozen=True)
class PositionColumns:
    """The x, y and z, or no columns.

    Attributes:
        per_metre: the unit of each that is used, or nothing where nobody states it.
        suspects: with no columns, those that could be a position under another name.
    """

    columns: Parts
    why: str
    per_metre: tuple[float, ...] = ()
    suspects: tuple[Triple, ...] = ()

    @property
    def used(self) -> list[int]:
        return [k for k in self.columns if k is not None]


def _triple(family: Family) -> Triple | None:
    compass = family.pick(["east", "north", "up"]) or family.pick(["north", "east", "down"])
    numbered = family.numbered(3) if family.quantity == "position" else None
    return family.pick("xyz") or compass or numbered


def _named(header: Header, rotation: RotationColumns, places: Sequence[Family]) -> Triple | None:
    """Of several positions, the one in the rotation's own frame is meant."""

    def is_sure(family: Family) -> bool:
        words = set(family.frame) - set(rotation.frame)
        return family.quantity == "position" or words <= CONTEXT - {"imu", "sensor", "raw"}

    sure = list(filter(is_sure, places))
    whole = [family for family in sure if _triple(family)]
    whole = [family for family in whole if set(family.frame) == set(rotation.frame)] or whole
    if len(whole) > 1:
        raise header.rivals_error("the position", [{"position": _triple(f)} for f in whole])
    if whole:
        return _triple(whole[0])
    for family in sure:
        if known := {axis: k for axis, k in family.columns.items() if axis in ("x", "y", "z")}:
            # Qualisys writes a body's name before its x alone.
            beside = {k + side for k in known.values() for side in (-1, 1)} - set(rotation.used)
            known = {header.names[k].axis: k for k in beside if 0 <= k < header.width} | known
            present = header.option({axis: known.get(axis) for axis in "xyz"})
            absent = header.option({"position": None})
            cause = "the header must name all of the position's x, y and z"
            raise header.error(f"{cause}: give {present} (none is 0), or {absent}")
    return None


def _suspects(header: Header, rotation: RotationColumns) -> list[Triple]:
    """Any other x, y and z; or three unknown columns, before the rotation or in a length."""
    taken = {*rotation.used, *header.taken}
    # r is a position to some, and a rotation to others.
    others = [
        family
        for family in families(header, taken)
        if family.quantity in ("position", "")
        or "r" in header.names[min(family.columns.values())].words
    ]
    if triples := [triple for family in others if (triple := _triple(family))]:
        return triples

    def is_unknown(k: int) -> bool:
        name = header.names[k]
        if k in taken or k in header.words or not name.text or LABELS & set(name.words):
            return False
        return name.quantity in ("", "position") and bool(per_base(name.unit or "m", "length"))

    runs = itertools.groupby(range(header.width), is_unknown)
    triples = [run for run in (tuple(run) for unknown, run in runs if unknown) if len(run) == 3]
    return [run for run in triples if run[-1] < min(rotation.used) or header.names[run[0]].unit]


def _with_unit(header: Header, columns: Parts, why: str, usual: str | None) -> PositionColumns:
    used = [k for k in columns if k is not None]
    if not used:
        return PositionColumns((), f"none, {why}, so it is 0")
    if units := header.units(used, "length"):
        return PositionColumns(columns, f"{why}; {units.why}", units.per_base)
    if usual and (size := per_base(usual, "length")):
        return PositionColumns(columns, f"{why}; in {usual}, by the format", (size,) * len(used))
    return PositionColumns(columns, f"{why}; in metres, as no unit is stated")


def find_position(header: Header, rotation: RotationColumns, by_format: Triple) -> PositionColumns:
    """``by_format`` is where a format has it, if that places the columns."""
    usual = header.format.length_unit if header.format else None
    places = [f for f in families(header, rotation.used) if f.quantity in ("position", "")]
    given = header.given.get("position", completed(header, header.given, "xyz", places))
    if given is not None:
        return _with_unit(header, given, BY_OPTION, usual)
    if rotation.position:
        return _with_unit(header, rotation.position, "the matrix's last column", usual)
    if by_format and header.taken.isdisjoint(by_format):
        return _with_unit(header, by_format, "by the format", usual)
    if not (named := _named(header, rotation, places)):
        if {"latitude", "longitude"} <= {name.quantity for name in header.names}:
            cause = "a latitude and a longitude are no position in metres"
            advice = (
                f"convert them, or for the rotations alone give {header.option({'position': None})}"
            )
            raise header.error(f"{cause}: {advice}")
        why = "no columns are named x, y and z, so it is 0"
        return PositionColumns((), why, suspects=tuple(_suspects(header, rotation)))
    name = header.names[named[0]]
    # A word after the axis that the rotation does not share may be a unit.
    if name.suffix not in ("", *rotation.frame) and not (name.unit or header.options.length_unit):
        cause = f"{name.suffix!r} in {name.text!r} is not a known unit of length"
        raise header.error(f"{cause}: say which it is, as in {option('length_unit', 'm')}")
    return _with_unit(header, named, BY_NAME, usual)
