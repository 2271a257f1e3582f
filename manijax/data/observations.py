"""Tables of orientations, or of latitudes and longitudes, with any other columns beside them."""

from dataclasses import dataclass
from os import PathLike

import numpy as np
from jaxtyping import Float

from manijax.data import rotations
from manijax.data.rotations import QuaternionOrder
from manijax.data.table import DataError, Table, plain_name, read_table


@dataclass(frozen=True, eq=False)
class Observations:
    """``points`` has a rotation or a unit vector for each row. ``self["Joint"]`` is that column.

    A column's name may be in any case. It holds numbers if it can, and text otherwise.
    """

    points: Float[np.ndarray, "n *point"]
    _table: Table

    def __getitem__(self, name: str) -> np.ndarray:
        names = list(self._table.names)
        if plain_name(name) not in names:
            raise DataError(self._table.source, f"has no column {name!r}: its header has {names}")
        return self._table.column(names.index(plain_name(name)))

    def __len__(self) -> int:
        return len(self.points)


def rotation_columns(table: Table, order: QuaternionOrder | None, skip: int = 0) -> list[int]:
    """By name, or else all columns after the first ``skip``."""
    rotations.check_order(order)
    rest = list(range(skip, table.width))
    if columns := rotations.named(table, order):
        return columns
    if len(rest) not in (4, 9):
        cause = "found no rotation: name its columns qx, qy, qz, qw, or r11 to r33, in a header"
        raise DataError(table.source, cause, int(table.lines[0]))
    return rotations.ordered(table, rest, order) if len(rest) == 4 else rest


def read_orientations(
    path: str | PathLike[str], *, quaternion_order: QuaternionOrder | None = None
) -> Observations:
    """Read quaternions or rotation matrices. Rows without one are dropped, and counted aloud.

    ``quaternion_order`` is for files whose header does not say which column is w.
    """
    table = read_table(path)
    columns = rotation_columns(table, quaternion_order)
    table = table.filled(columns)
    return Observations(rotations.read(table, columns), table)


def read_locations(path: str | PathLike[str]) -> Observations:
    """Read latitudes and longitudes in degrees, as unit vectors with z north and x at 0° east.

    Without a header, there must be two columns, with the latitude first.
    """
    table = read_table(path)
    latitude = table.find(r"lat(itude)?(deg|degrees|dd|n)?", r".*latitude.*")
    longitude = table.find(r"(lon|long|lng|longitude)(deg|degrees|dd|e)?", r".*longitude.*")
    if not table.names and table.width == 2:
        latitude, longitude = 0, 1
    if latitude is None or longitude is None:
        cause = "found no latitude and longitude: name them lat and lon in a header"
        raise DataError(path, cause, int(table.lines[0]))
    table = table.filled([latitude, longitude])
    angles = table.numbers([latitude, longitude])
    if table.units and table.units[latitude].startswith("rad"):
        angles = np.degrees(angles)
    table.refuse(np.abs(angles[:, 0]) > 90, f"the latitude, in column {latitude + 1}, is past 90°")
    table.refuse(
        np.abs(angles[:, 1]) > 360, f"the longitude, in column {longitude + 1}, is past 360°"
    )
    lat, lon = np.radians(angles.T)
    return Observations(
        np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1), table
    )
