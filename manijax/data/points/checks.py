"""What the values of a table of points may say against its schema."""

import math
from collections.abc import Collection

import numpy as np
from jaxtyping import Float

from manijax._core.errors import option
from manijax._core.text import listed
from manijax.data.matrices import TURN, WRONG, distance_from_rotation
from manijax.data.points.angles import LARGEST
from manijax.data.points.row_filter import RowFilter
from manijax.data.schema import directions
from manijax.data.schema.factors import no_point_error
from manijax.data.schema.layout import Factor
from manijax.data.schema.units import DEGREES
from manijax.data.tabular import Table, Values
from manijax.data.tabular.cells import compass_point

Cells = Float[np.ndarray, "rows columns"]


def sample(table: Table, columns: Collection[int]) -> Cells:
    """Some rows that have a number in each of these columns."""
    values = np.stack([table.sample(2000).values(k) for k in columns], 1)
    return values[np.isfinite(values).all(1)]


def _has_unit_length(values: Cells) -> bool:
    return bool(len(values)) and (np.abs(np.hypot.reduce(values, 1) - 1) <= WRONG).mean() >= 0.75


def refuse_unused_directions(table: Table, taken: Collection[int]) -> None:
    header = table.header
    for triple in () if "direction" in header.given else directions.triples(header, taken):
        if _has_unit_length(sample(table, triple)):
            cause = f"{listed(list(map(header.title, triple)))} have length 1"
            used = f"give {header.option({'direction': triple})} if they are a part of the point"
            raise header.error(f"{cause}: {used}, or {option('ignore', header.label(triple[0]))}")


def _check_ranges(rows: RowFilter, factor: Factor, values: Cells) -> None:
    roles = factor.roles or ("latitude", "longitude")
    advice = f"mend it, or give {option('angle_unit')}, {option('columns')} or {option('angles')}"
    for at, largest in enumerate(LARGEST[factor.form]):
        degrees = values[:, at] * (DEGREES / factor.per_radian[at])
        what = f"the {roles[at]}, in column {factor.columns[at] + 1},"
        rows.reject(np.abs(degrees) > largest + 0.01, f"{what} is past {largest}°", advice)
        if roles[at] == "dip":
            rows.reject(degrees < -0.01, f"{what} is negative", advice)


def _check_unit(table: Table, factor: Factor, values: Cells) -> None:
    """Refuse a unit that nobody states, if the size of the angles speaks for another."""
    sizes = np.abs(values[:, np.isin(factor.columns, factor.unstated)])
    per_radian = abs(factor.per_radian[factor.columns.index(factor.unstated[0])])
    rad, deg = (option("angle_unit", unit) for unit in ("rad", "deg"))
    cause = f"the angles {listed(list(map(table.header.title, factor.unstated)))} state no unit"
    if sizes.max() > TURN * per_radian and not factor.winds:
        raise table.header.error(f"{cause}, and pass a whole turn: give {deg}, or another")
    is_small = per_radian > 1 and 0 < sizes.max() <= TURN and not factor.small
    if factor.form == "place":
        is_small &= sizes[:, 0].max() <= math.pi / 2 + 1e-3
    # A few small angles may be chance.
    if is_small and (factor.family == "rotation" or len(np.unique(sizes)) > 5):
        raise table.header.error(
            f"{cause}, and all lie within ±2π, like radians: give {rad}, or {deg}"
        )


def _check_right_hand_rule(rows: RowFilter, strikes: Values) -> None:
    """Compass points for the side to which a plane dips must lie clockwise of its strike."""
    table = rows.table
    rule = "strikes are taken by the right-hand rule: each plane dips 90° clockwise of its own"
    table.doubt(f"{rule}. If not, give {option('columns', 'dipdir=COLUMN')}")
    for side in table.header.find_all(f"{directions.SPELLINGS['dipdir']}|(dip)?quad(rant)?"):
        bearings = table.map_text(side, compass_point).astype(float) * math.pi / 8
        is_left = np.sin(bearings - np.where(np.isfinite(strikes), strikes, np.nan)) < -0.1
        rows.reject(is_left, "the plane dips to the left of its strike", "add 180° to such")


def check_points(rows: RowFilter, factor: Factor, values: Cells) -> None:
    """Refuse the rows whose numbers are no point of the factor."""
    table = rows.table
    if factor.form in LARGEST:
        _check_ranges(rows, factor, values)
    if factor.unstated:
        _check_unit(table, factor, values[rows.kept])
    if "strike" in factor.roles:
        _check_right_hand_rule(rows, values[:, 0] / factor.per_radian[0])
    if factor.form == "vector":
        rows.reject(np.count_nonzero(values, 1) == 0, "the direction is zero", "leave it empty")
        # A vector is scaled to length 1 only if the user says that it is a direction.
        if factor.is_inferred and not _has_unit_length(values[rows.kept]):
            cause = f"{listed(list(map(table.header.title, factor.columns)))} do not have length 1"
            raise no_point_error(table.header, cause, factor.columns)
    if factor.form in ("quaternion", "matrix"):
        is_wrong = distance_from_rotation(values) > WRONG
        if factor.form == "matrix":
            is_wrong |= np.linalg.det(np.nan_to_num(values).reshape(-1, 3, 3)) < 0
        # Those that are not excused are refused as they are converted.
        rows.excuse(is_wrong, "the cells are no rotation")
