"""Tables of orientations, or of latitudes and longitudes, with any other columns beside them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Unpack

import numpy as np
from jaxtyping import Float

from manijax._core.errors import DataError
from manijax.data import roles, rotations, widths
from manijax.data.names import split_words
from manijax.data.options import Options, QuaternionOrder, Stated
from manijax.data.roles import RotationColumns
from manijax.data.table import Mask, Table
from manijax.data.table_files import read_table
from manijax.data.units import per_base

# For each role: its quantity, its largest size in degrees, and its two directions.
_PLACES = {"lat": ("latitude", 90, "north", "south"), "lon": ("longitude", 360, "east", "west")}

_NO_UNIT = re.compile(r"north|south|east|west|[nsew]+|positive|decimal|wgs|84|0|90|180|360")


@dataclass(frozen=True, eq=False)
class Observations:
    """``points`` has a rotation or a unit vector for each row. ``self["Joint"]`` is that column.

    A column's name may be in any case. It holds numbers if it can, and text otherwise.
    """

    points: Float[np.ndarray, "n *point"]
    _table: Table

    def __getitem__(self, name: str) -> np.ndarray:
        return self._table.column(self._table.index(name))

    def __len__(self) -> int:
        return len(self.points)


def rotation_columns(table: Table, skip: int = 0) -> RotationColumns:
    """By name, or else, with no header, all columns after the first ``skip``."""
    if rotation := roles.named_rotation(table):
        return rotation
    rest, why = list(range(skip, table.width)), "by the number of columns"
    # An order says what four columns are, whatever their names.
    is_plain = not any(name.understood for name in table.names[skip:])
    if len(rest) == 4 and (not table.names or (table.stated.quaternion_order and is_plain)):
        return roles.quaternion(table, rest, why)
    if len(rest) == 9 and not table.names:
        return roles.matrix(table, rest, why)
    cause = "found no rotation: name its columns qx, qy, qz, qw, or r11 to r33, in a header; or"
    raise DataError(table.source, f"{cause} {widths.advice(table)}", int(table.lines[0]))


def orientations_of(table: Table) -> Observations:
    table.require_words()
    rotation = rotation_columns(table)
    table = table.filled(rotation.used)
    return Observations(rotations.read(table, rotation), table)


def read_orientations(
    path: str | PathLike[str],
    *,
    quaternion_order: QuaternionOrder | None = None,
    **options: Unpack[Options],
) -> Observations:
    """Read quaternions, matrices or Euler angles. Rows without one are dropped, and counted aloud.

    ``quaternion_order`` is for files whose header does not say which column is w. The other
    options are those of `read_trajectories`.
    """
    return orientations_of(read_table(path, Stated(quaternion_order, **options)))


def place_column(table: Table, role: str) -> int:
    if given := table.given.get(role):
        return given[0]
    if not table.names and table.width == 2:
        return list(_PLACES).index(role)
    quantity = _PLACES[role][0]
    found = [k for k, name in enumerate(table.names) if name.quantity == quantity]
    found = [k for k in found if not table.faulty(k).all()] or found
    plain = [k for k in found if not table.name(k).frame]
    if len(found) > 1 and len(plain) == 1:
        other = table.option({role: next(k for k in found if k not in plain)})
        table.doubt(f"of the {quantity}s, {table.label(plain[0])} was taken: or give {other}")
        return plain[0]
    if len(found) > 1:
        roles.refuse_rivals(table, f"the {quantity}", [table.option({role: k}) for k in found])
    if not found:
        cause = "found no latitude and longitude: name them lat and lon in a header"
        advice = "give --columns lat=COLUMN,lon=COLUMN"
        raise DataError(table.source, f"{cause}, or {advice}", int(table.lines[0]))
    return found[0]


def angle_unit(table: Table, column: int) -> str:
    """What the header says of a column's unit, less its direction."""
    words = split_words(table.name(column).unit)
    return " ".join(word for word in words if not _NO_UNIT.fullmatch(word))


def is_reversed(table: Table, role: str, column: int) -> bool:
    """Whether the header says that a latitude counts south, or a longitude west."""
    positive, negative = _PLACES[role][2:]
    words = {*split_words(table.name(column).unit), *table.name(column).words}
    return bool(words & {negative, negative[0]}) and not words & {positive, positive[0]}


def _hemispheres(
    table: Table, role: str, column: int, values: Float[np.ndarray, " rows"]
) -> tuple[int, Mask] | None:
    """The column of a receiver's N and S, or E and W, and where it is south or west."""
    quantity, _, positive, negative = _PLACES[role]
    words = [positive, positive[0], negative, negative[0]]
    named = rf"\b({role}|{quantity}|hemi?(sphere)?|{positive[0]} ?{negative[0]})\b"
    some, unsure = table.take(slice(None, None, len(table) // 1000 + 1)), None
    for k in sorted(range(table.width), key=lambda k: k != column + 1):
        seen = np.array([""]) if table.is_numeric(k) else np.char.lower(some.column(k).astype(str))
        if 2 * np.isin(seen, words).sum() <= (seen != "").sum():
            continue
        sides = np.char.lower(table.column(k).astype(str))
        if not (is_negative := np.isin(sides, words[2:])).any():
            continue
        name = table.name(k).text
        is_named = re.search(named, " ".join(split_words(name)))
        if (is_named or k == column + 1) and np.isin(sides, [*words, ""]).all():
            cause = f"column {k + 1} does not say on which side the {quantity} is"
            table.refuse((sides == "") & (values > 0), cause)
            if name and not is_named:
                cause = f"{name} was taken to say where the {quantity} is {negative}"
                table.doubt(f"{cause}: if it does not, move it away from the {quantity}")
            return k, is_negative
        unsure = k
    if unsure is not None and (values >= 0).all():
        cause = f"every {quantity} was read as {positive}, but column {unsure + 1} has {negative}"
        table.doubt(f"{cause}: if that is its hemisphere, give each {quantity} its sign")
    return None


def _degrees(table: Table, role: str, column: int, unit: str) -> Float[np.ndarray, " rows"]:
    """A latitude in degrees north, or a longitude in degrees east."""
    quantity, largest, positive, negative = _PLACES[role]
    values = table.numbers([column])[:, 0]
    if not (per_radian := per_base(unit, "angle")):
        cause = f"the file gives {unit!r}, which is not a known unit of angle"
        raise DataError(table.source, f"{cause}: say which it is, as in --angle-unit deg")
    values = values * (180 / np.pi / per_radian)
    is_negative = is_reversed(table, role, column)
    why = f"in {unit}, {negative if is_negative else positive}"
    values = -values if is_negative else values
    if found := _hemispheres(table, role, column, values):
        values = np.where(found[1], -np.abs(values), values)
        why = f"in {unit}, with the side in column {found[0] + 1}"
    cause = f"the {quantity}, in column {column + 1}, is past {largest}°"
    table.refuse(np.abs(values) > largest + 1e-9, cause)
    table.explain(quantity, [column], why)
    return values


def stated_units(table: Table, columns: Sequence[int]) -> list[str]:
    """For each of a place's columns, the unit that the user or the file states, if any."""
    own = [angle_unit(table, k) for k in columns]
    shared = next(filter(None, own + table.remarks.units("angle")), "")
    return [table.stated.angle_unit or unit or shared for unit in own]


def places(
    table: Table, columns: Sequence[int], units: Sequence[str]
) -> Float[np.ndarray, "rows 3"]:
    """Unit vectors, from the columns of a latitude and a longitude."""
    lat, lon = (np.radians(_degrees(table, *each)) for each in zip(_PLACES, columns, units))
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)


def locations_of(table: Table) -> Observations:
    table.require_words()
    columns = [place_column(table, role) for role in _PLACES]
    table = table.filled(columns)
    units = [unit or "deg" for unit in stated_units(table, columns)]
    return Observations(places(table, columns, units), table)


def read_locations(path: str | PathLike[str], **options: Unpack[Options]) -> Observations:
    """Read latitudes and longitudes in degrees, as unit vectors with z north and x at 0° east.

    Without a header, there must be two columns, with the latitude first. The options are those of
    `read_trajectories`.
    """
    return locations_of(read_table(path, Stated(**options)))
