"""What the values of a table of points may say against its schema."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from manijax._core.errors import option
from manijax._core.text import listed
from manijax.data.matrices import TURN, WRONG, distance_from_rotation
from manijax.data.points.row_filter import RowFilter
from manijax.data.schema.directions import angle_column
from manijax.data.schema.factors import BY_COUNT, no_point_error
from manijax.data.schema.header import BY_NAME
from manijax.data.schema.layout import Factor, PointSchema
from manijax.data.schema.places import Coordinate
from manijax.data.schema.units import DEGREES
from manijax.data.tabular import Table, Values
from manijax.data.tabular.cells import compass_point

Cells = Float[np.ndarray, "rows columns"]


def _sample(table: Table, columns: Sequence[int]) -> Cells:
    some = table.sample(2000)
    values = np.stack([some.values(k) for k in columns], 1)
    return values[np.isfinite(values).all(1)]


def _has_unit_length(values: Cells) -> bool:
    return bool(len(values)) and (np.abs(np.hypot.reduce(values, 1) - 1) <= WRONG).mean() >= 0.75


def _is_the_place(table: Table, factors: Sequence[Factor], columns: Sequence[int]) -> bool:
    if factors[0].form != "place":
        return False
    lat, *_, z = _sample(table, [factors[0].columns[0], *columns]).T
    return bool(len(z)) and np.allclose(np.sin(lat / factors[0].per_radian[0]), z, atol=0.01)


def without_redundant(table: Table, factors: Sequence[Factor]) -> tuple[Factor, ...]:
    """Less a named factor that adds nothing, such as one station's place beside its winds."""
    kept = list(factors)
    for factor in factors:
        if len(kept) == 1 or BY_NAME not in factor.why:
            continue
        if len(np.unique(_sample(table, factor.columns), axis=0)) == 1:
            table.repair(f"left out the {factor.kind}, which is the same in every row")
            kept.remove(factor)
        elif factor.form == "vector" and _is_the_place(table, factors, factor.columns):
            table.repair("left out the direction, which is the place again")
            kept.remove(factor)
    return tuple(kept)


def check_columns(table: Table, schema: PointSchema) -> None:
    """Refuse columns that only their number speaks for, and any unit vector that is not used."""
    header = table.header
    for factor in schema.factors:
        values = _sample(table, factor.columns) if BY_COUNT in factor.why else np.empty((0, 0))
        if not len(values):
            continue
        if factor.form == "place":
            is_denied = (np.abs(values[:, 0] / factor.per_radian[0]) > 90.01 / DEGREES).mean() > 0.1
        elif factor.form == "vector":
            is_denied = not _has_unit_length(values)
        else:
            is_denied = np.median(distance_from_rotation(values)) > WRONG
        if is_denied:
            raise no_point_error(header, f"its {values.shape[1]} columns are no {factor.kind}")
    for triple in schema.suspects:
        if _has_unit_length(_sample(table, triple)) and not _is_the_place(
            table, schema.factors, triple
        ):
            used = [k for one in schema.factors if one.form == "vector" for k in one.columns]
            choice = header.option({"direction": [*used, *triple]})
            ignored = option("ignore", header.label(triple[0]))
            cause = f"{listed(list(map(header.title, triple)))} have length 1"
            raise header.error(
                f"{cause}: give {choice} if they are a part of the point, or {ignored}"
            )


def check_unit_length(table: Table, factor: Factor, values: Cells) -> None:
    """A vector is scaled to length 1 only if the user says that it is a direction."""
    if BY_NAME in factor.why and not _has_unit_length(values):
        names = listed(list(map(table.header.title, factor.columns)))
        raise no_point_error(table.header, f"{names} do not have length 1")


def check_unit(table: Table, factor: Factor, values: Cells) -> None:
    """Refuse a unit that nobody states, if the size of the angles speaks for the other one."""
    at = np.flatnonzero(np.isin(factor.columns, factor.unstated))
    # Euler angles with no model behind them are checked as those of poses are.
    if not len(at) or (factor.family == "rotation" and not factor.extent):
        return
    sizes = np.abs(values[:, at])
    before = factor.extent
    per_radian = abs(factor.per_radian[at[0]])
    if sizes.max() > TURN * per_radian and (per_radian == 1 or factor.form == "torus"):
        cause = "pass 2π" if per_radian == 1 else "pass a whole turn"
        is_odd = not (before and before.winds)
    elif per_radian == 1:
        return
    else:
        cause = "all lie within ±2π, like radians"
        is_odd = sizes.max() <= TURN and len(np.unique(sizes)) > 5 and not (before and before.small)
        # Read in degrees, such places all lie in the sea off West Africa.
        is_odd &= factor.form != "place" or sizes[:, 0].max() <= math.pi / 2 + 1e-3
    if is_odd:
        names = listed([table.header.title(k) for k in factor.unstated])
        rad, deg = (option("angle_unit", unit) for unit in ("rad", "deg"))
        choices = f"{deg}, or another" if sizes.max() > TURN else f"{rad}, or {deg}"
        raise table.header.error(f"the angles {names} state no unit, and {cause}: give {choices}")


def check_unused_sides(
    rows: RowFilter, factor: Factor, coordinate: Coordinate, values: Values
) -> None:
    """A column of N and S beside latitudes that have no sign may be their hemisphere."""
    table = rows.table
    header = table.header
    if (values < 0).any():
        return
    negative = [coordinate.negative, coordinate.negative[0]]
    letters = [*negative, coordinate.positive, coordinate.positive[0], ""]
    for k in sorted(header.words):
        if not np.isin(table.sample().map_text(k, str.lower), letters).all():
            continue
        if np.isin(table.map_text(k, str.lower), negative).any():
            cause = (
                f"column {k + 1} may say where the {coordinate.quantity} is {coordinate.negative}"
            )
            choice = header.option({coordinate.side: k})
            if k - 1 not in factor.columns:
                table.doubt(f"{cause}, and was not used: or give {choice}")
                continue
            raise header.error(
                f"{cause}: give {choice}, or {header.option({coordinate.side: None})}"
            )


def check_right_hand_rule(rows: RowFilter, factor: Factor, strikes: Values) -> None:
    """Compass points for the side to which a plane dips must lie clockwise of its strike."""
    sides = (angle_column(rows.table.header, role) for role in ("dipdir", "quadrant"))
    side = next((k for k in sides if k is not None), None)
    if "strike" not in factor.roles or side is None:
        return
    points = rows.table.map_text(side, compass_point).astype(float)
    lean = np.sin(points * math.pi / 8 - strikes / factor.per_radian[0])
    rows.reject(lean < -0.1, "the plane dips to the left of its strike: add 180° to such")
