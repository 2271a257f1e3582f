"""The signs of latitudes and longitudes. Whatever says on which side they are must agree."""

import numpy as np

from manijax.data.points.row_filter import RowFilter
from manijax.data.schema.layout import Factor
from manijax.data.schema.places import COORDINATES, Coordinate
from manijax.data.tabular import Table, Values


def _signs(table: Table, column: int, coordinate: Coordinate) -> Values:
    """Of a column of letters such as N and S. An empty cell is 0, and any other is NaN."""
    signs = {"": 0.0}
    for word, sign in ((coordinate.positive, 1), (coordinate.negative, -1)):
        signs |= {word: sign, word[0]: sign}
    return table.map_text(column, lambda cell: signs.get(cell.lower(), np.nan))


def _check_reversed(table: Table, column: int, coordinate: Coordinate, values: Values) -> None:
    """Under Longitude (W), -70 is often meant to be west too."""
    header = table.header
    count = (values < 0).sum()
    cause = f"{header.title(column)} counts {coordinate.negative}, and {count:,} are negative"
    if count > len(values) / 2 and column not in header.taken:
        plain = f"give {header.option({coordinate.side: None})} if those are {coordinate.negative}"
        reversed_ = f"{header.option({coordinate.role: column})} if {coordinate.positive}"
        raise header.error(f"{cause}: {plain}, or {reversed_}")
    if count:
        table.doubt(f"{cause}: they were read as {coordinate.positive}")


def _refuse_unused_letters(table: Table, coordinate: Coordinate) -> None:
    header = table.header
    for k in sorted(header.words - header.taken):
        is_sides = not np.isnan(_signs(table.sample(), k, coordinate)).any()
        if is_sides and (_signs(table, k, coordinate) < 0).any():
            cause = (
                f"column {k + 1} may say where the {coordinate.quantity} is {coordinate.negative}"
            )
            choices = (header.option({coordinate.side: choice}) for choice in (k, None))
            raise header.error(f"{cause}: give {', or '.join(choices)}")


def signed(rows: RowFilter, place: Factor, at: int, values: Values) -> Values:
    """A place's latitudes or longitudes, with the signs that any column of letters gives them."""
    table = rows.table
    coordinate = COORDINATES[at]
    side = place.sides[at]
    if side is None:
        if place.per_radian[at] < 0:
            _check_reversed(table, place.columns[at], coordinate, values[rows.kept])
        elif coordinate.side not in table.header.given and not (values[rows.kept] < 0).any():
            _refuse_unused_letters(table, coordinate)
        return values
    signs = _signs(table, side, coordinate)
    is_open = np.isnan(signs) | ((signs == 0) & (values > 0)) | ((signs > 0) & (values < 0))
    cause = f"column {side + 1} does not say on which side the {coordinate.quantity} is"
    advice = f"if it never does, give {table.header.option({coordinate.side: None})}"
    rows.reject(is_open, cause, advice)
    return np.where(signs < 0, -np.abs(values), values)
