"""From a factor's columns to its points, in three steps: read the cells, check, and convert."""

import math
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from manijax._core.errors import option
from manijax.data.matrices import TURN, WRONG, distance_from_rotation, read_rotations
from manijax.data.points import checks
from manijax.data.points.angles import read_angles
from manijax.data.points.crystals import to_file_axes
from manijax.data.points.row_filter import RowFilter
from manijax.data.schema.layout import AXIAL, TO_POLE, Extent, Factor
from manijax.data.schema.places import COORDINATES, Coordinate
from manijax.data.schema.units import DEGREES
from manijax.data.tabular import Table, Values

Cells = Float[np.ndarray, "rows columns"]

# The degrees that each column of a form stays within, and its letters for either side.
_LARGEST = {"place": (90, 360), "trend": (360, 90)}
_SIDES = {"place": ("NS", "EW")}


def file_axes(factor: Factor) -> Float[np.ndarray, "3 3"]:
    if not (factor.crystal and factor.crystal.x_along):
        return np.eye(3)
    return to_file_axes(factor.crystal.lattice, factor.crystal.x_along)


def read_cells(rows: RowFilter, factor: Factor) -> tuple[Cells, Factor]:
    """The factor's numbers in every row. Rows that lack one are left out."""
    table = rows.table
    values = np.empty((len(table), len(factor.columns)), order="F")
    missing = np.zeros(len(table), bool)
    marks = list(dict.fromkeys(mark for k in factor.columns for mark in table.marks(k)))
    for at, k in enumerate(factor.columns):
        if factor.form not in ("place", "trend", "torus", "angles"):
            values[:, at] = table.values(k)
            missing |= table.missing([k])
            continue
        angles = read_angles(
            table,
            k,
            factor.per_radian[at],
            _LARGEST[factor.form][at] if factor.form in _LARGEST else 360,
            _SIDES[factor.form][at] if factor.form in _SIDES else "",
            is_bearing=factor.form == "torus" or (factor.form == "trend" and at == 0),
        )
        values[:, at] = angles.values
        missing |= angles.missing
        marks += angles.marks
        if angles.compass_points:
            where = table.header.title(k)
            table.repair(
                f"read {angles.compass_points:,} compass point(s) in {where}, clockwise from N"
            )
            if at == 0 and factor.form == "torus":
                factor = replace(factor, compass=True)
    what = "angle" if factor.form == "torus" else factor.kind
    seen = f" ({', '.join(dict.fromkeys(marks))})" if marks else ""
    rows.drop(missing, f"row(s) with a missing {what}{seen}")
    return values, factor


def _with_side(rows: RowFilter, coordinate: Coordinate, values: Values, side: int) -> Values:
    """A latitude or a longitude, north or east, by the letters in another column."""
    signs = {"": 0.0}
    for word, sign in ((coordinate.positive, 1), (coordinate.negative, -1)):
        signs |= {word: sign, word[0]: sign}
    found = rows.table.map_text(side, lambda cell: signs.get(cell.lower(), math.nan))
    is_open = np.isnan(found) | ((found == 0) & (values > 0)) | ((found > 0) & (values < 0))
    advice = f"if it never does, give {rows.table.header.option({coordinate.side: None})}"
    cause = f"column {side + 1} does not say on which side the {coordinate.quantity} is"
    rows.reject(is_open, f"{cause}: {advice}")
    return np.where(found < 0, -np.abs(values), values)


def check_cells(rows: RowFilter, factor: Factor, values: Cells) -> None:
    """Refuse the rows whose numbers are no point. A place's ``values`` are given their signs."""
    if len(factor.columns) == 1 and factor.form == "matrix":
        return
    for at, k in enumerate(factor.columns):
        rows.reject_cells(k, ~np.isfinite(values[:, at]))
    if factor.form == "place":
        for at, (coordinate, side) in enumerate(zip(COORDINATES, factor.sides)):
            if side is not None:
                signed = _with_side(rows, coordinate, values[:, at], side)
                values[:, at] = signed * np.sign(factor.per_radian[at])
            elif coordinate.side not in rows.table.header.given:
                checks.check_unused_sides(rows, factor, coordinate, values[:, at])
    checks.check_unit(rows.table, factor, values[rows.kept])
    if factor.form == "place":
        for coordinate, k, degrees in zip(COORDINATES, factor.columns, _degrees(values, factor)):
            cause = f"the {coordinate.quantity}, in column {k + 1}, is past {coordinate.largest}°"
            rows.reject(np.abs(degrees) > coordinate.largest + 1e-9, cause)
    elif factor.form == "trend":
        steepness = _degrees(values, factor)[1]
        is_dip = "dip" in factor.roles
        least = 0 if is_dip else -90
        what = "dip" if is_dip else "angle below the horizontal"
        cause = f"the {what}, in column {factor.columns[1] + 1}, is not from {least}° to 90°"
        rows.reject((steepness < least - 0.01) | (steepness > 90.01), cause)
        checks.check_right_hand_rule(rows, factor, values[:, 0])
    elif factor.form == "vector":
        rows.reject(np.count_nonzero(values, 1) == 0, "the direction is zero")
        checks.check_unit_length(rows.table, factor, values[rows.kept])
    elif factor.form in ("quaternion", "matrix"):
        is_wrong = distance_from_rotation(values) > WRONG
        if factor.form == "matrix":
            is_wrong |= np.linalg.det(np.nan_to_num(values).reshape(-1, 3, 3)) < 0
        # Those that are not excused are refused as they are converted.
        rows.excuse(is_wrong, "the cells are no rotation")


def _degrees(values: Cells, factor: Factor) -> Float[np.ndarray, "columns rows"]:
    return (values * (DEGREES / np.array(factor.per_radian))).T


def _extent(factor: Factor, values: Cells) -> Extent:
    radians = values / np.abs(factor.per_radian)
    is_signed = (radians < 0).any(0)
    is_wide = (radians > math.pi + 1e-3).any(0)
    if factor.form == "place":
        from_zero = np.array([False, is_wide[1] and not is_signed[1]])
    elif factor.form == "trend":
        from_zero = np.array([not is_signed[0], False])
    else:
        from_zero = ~is_signed & (is_wide | ~is_signed.any())
    return Extent(
        tuple(from_zero.tolist()),
        winds=bool(np.abs(radians).max() > TURN),
        small=bool(np.abs(values).max() <= TURN),
    )


def _from_angles(table: Table, factor: Factor, values: Cells) -> Float[np.ndarray, "rows n"]:
    radians = values / factor.per_radian
    if factor.form == "torus":
        if wound := (np.abs(radians) > TURN).any(1).sum():
            cause = f"{wound:,} row(s) have an angle past a whole turn, which was wrapped"
            table.doubt(f"{cause}: or give {option('angle_unit')} or {option('missing')}")
        radians = 2 * radians if factor.roles == AXIAL else radians
        return (radians + math.pi) % (2 * math.pi) - math.pi
    if factor.form == "place":
        lat, lon = np.radians(_degrees(values, factor))
        return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], 1)
    trend, plunge = radians.T
    if "dip" in factor.roles:
        trend = trend + TO_POLE[factor.roles[0]]
        plunge = math.pi / 2 - plunge
    level = np.cos(plunge)
    return np.stack([np.sin(trend) * level, np.cos(trend) * level, -np.sin(plunge)], 1)


def to_points(table: Table, factor: Factor, values: Cells) -> tuple[np.ndarray, Factor]:
    """The points of the usable rows, and the factor with what their angles were like."""
    if factor.form == "vector":
        length = np.hypot.reduce(values, 1)
        if scaled := (np.abs(length - 1) > WRONG).sum():
            table.repair(f"scaled the direction to length 1 in {scaled:,} row(s)")
        return values / length[:, None], factor
    if factor.family == "rotation":
        points = read_rotations(table, factor.rotation)
        points = points @ file_axes(factor) if factor.crystal else points
    else:
        points = _from_angles(table, factor, values)
    return points, replace(factor, extent=_extent(factor, values) if factor.per_radian else None)
