"""From a factor's columns to its points, in three steps: read the cells, check, and convert."""

import math
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from manijax._core.errors import option
from manijax.data.matrices import TURN, WRONG, read_rotations
from manijax.data.points import hemispheres
from manijax.data.points.angles import read_angles
from manijax.data.points.checks import Cells, check_points
from manijax.data.points.crystals import file_axes
from manijax.data.points.row_filter import RowFilter
from manijax.data.schema.factors import rotation_of
from manijax.data.schema.layout import AXIAL, TO_POLE, Factor
from manijax.data.schema.units import DEGREES
from manijax.data.tabular import Table


def read_cells(rows: RowFilter, factor: Factor) -> tuple[Cells, Factor]:
    """The factor's numbers in every row. Rows that lack one are left out."""
    table = rows.table
    values = np.empty((len(table), len(factor.columns)), order="F")
    for at, k in enumerate(factor.columns):
        if factor.per_radian:
            values[:, at], has_compass = read_angles(rows, factor, at)
            if has_compass and at == 0 and factor.form == "torus":
                factor = replace(factor, compass=True)
        else:
            values[:, at] = table.values(k)
            rows.drop(table.missing([k]), f"row(s) with a missing {factor.kind}", table.marks(k))
    return values, factor


def check_cells(rows: RowFilter, factor: Factor, values: Cells) -> None:
    """Refuse what is no number, or no point. A place's ``values`` are given their signs."""
    if factor.doubt:
        rows.table.doubt(factor.doubt)
    if factor.form == "matrix" and len(factor.columns) == 1:
        return
    for at, k in enumerate(factor.columns):
        rows.reject_cells(k, ~np.isfinite(values[:, at]))
        if factor.form == "place":
            values[:, at] = hemispheres.signed(rows, factor, at, values[:, at])
    check_points(rows, factor, values)


def described(factor: Factor, values: Cells) -> Factor:
    """With what its angles are like, so that samples are written as they were."""
    if not factor.per_radian:
        return factor
    radians = values / np.abs(factor.per_radian)
    is_signed = (radians < 0).any(0)
    is_wide = (radians > math.pi + 1e-3).any(0)
    if factor.form == "place":
        from_zero = np.array([False, is_wide[1] and not is_signed[1]])
    elif factor.form == "trend":
        from_zero = np.array([not is_signed[0], False])
    else:
        from_zero = ~is_signed & (is_wide | ~is_signed.any())
    winds = bool(np.abs(radians).max() > TURN)
    small = bool(np.abs(values).max() <= TURN)
    return replace(factor, from_zero=tuple(from_zero.tolist()), winds=winds, small=small)


def to_points(table: Table, factor: Factor, values: Cells) -> Float[np.ndarray, "rows *point"]:
    if factor.form == "vector":
        length = np.hypot.reduce(values, 1)
        if scaled := (np.abs(length - 1) > WRONG).sum():
            table.repair(f"scaled the direction to length 1 in {scaled:,} row(s)")
        return values / length[:, None]
    if factor.family == "rotation":
        points = read_rotations(table, rotation_of(factor))
        return points @ file_axes(factor) if factor.laue else points
    if factor.form == "place":
        lat, lon = np.radians(values * (DEGREES / np.array(factor.per_radian))).T
        return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], 1)
    radians = values / factor.per_radian
    if factor.form == "torus":
        if wound := (np.abs(radians) > TURN).any(1).sum():
            cause = f"{wound:,} row(s) have an angle past a whole turn, which was wrapped"
            table.doubt(f"{cause}: or give {option('angle_unit')} or {option('missing')}")
        return wrapped(2 * radians if factor.roles == AXIAL else radians)
    trend, plunge = radians.T
    if "dip" in factor.roles:
        trend = trend + TO_POLE[factor.roles[0]]
        plunge = math.pi / 2 - plunge
    level = np.cos(plunge)
    return np.stack([np.sin(trend) * level, np.cos(trend) * level, -np.sin(plunge)], 1)


def wrapped(radians: np.ndarray) -> np.ndarray:
    return (radians + math.pi) % (2 * math.pi) - math.pi
