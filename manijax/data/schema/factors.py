"""Which columns of a table make up a point, and in which units."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from manijax._core.errors import DataError, option
from manijax.data.schema import directions, places, rotations
from manijax.data.schema.euler import with_convention
from manijax.data.schema.header import BY_OPTION, Header
from manijax.data.schema.layout import Factor
from manijax.data.schema.options import ENTRIES
from manijax.data.schema.rotations import RotationColumns
from manijax.data.schema.units import DEGREES

_BY_COUNT = "by the number of columns"
# What columns with no names are called when they are written.
_USUAL_NAMES = {
    "place": ("lat", "lon"),
    "vector": ("x", "y", "z"),
    "quaternion": rotations.QUATERNION,
    "matrix": ENTRIES,
}


def _of_rotation(header: Header, rotation: RotationColumns, is_inferred: bool = True) -> Factor:
    if None in rotation.columns:
        cause = "a rotation with a part that is none has no density among all rotations"
        raise header.error(f"{cause}: give its angles with {option('angles')}")
    factor = Factor("rotation", rotation.form, tuple(rotation.used), rotation.why)
    return replace(factor, roles=rotation.roles, is_inferred=is_inferred)


def rotation_of(factor: Factor) -> RotationColumns:
    form: Any = factor.form
    return RotationColumns(
        form,
        factor.columns,
        factor.why,
        factor.roles,
        sequence=factor.sequence,
        order=factor.order,
        per_radian=factor.per_radian,
    )


def named_rotations(header: Header, taken: Collection[int]) -> list[Factor]:
    """One for each frame that has a rotation in the best form, such as a hip's and a knee's."""
    if given := rotations.from_roles(header, header.given, BY_OPTION):
        return [_of_rotation(header, given, is_inferred=False)]
    found = rotations.candidates(header, taken)
    if len({candidate.family.frame for candidate in found}) < len(found):
        raise header.rivals_error("the rotation", [candidate.roles for candidate in found])
    named = [rotations.from_candidate(header, candidate) for candidate in found]
    if not named and (cell := rotations.in_one_cell(header)) and cell.used[0] not in taken:
        named = [cell]
    if not named and header.options.format and header.format and not header.format.is_inverse:
        placed = rotations.from_roles(header, header.roles_of(header.format), "by the format")
        named = [placed] if placed else []
    return [_of_rotation(header, rotation) for rotation in named]


def _by_count(header: Header, columns: tuple[int, ...]) -> list[Factor]:
    if rotation := rotations.by_count(header, columns):
        return [_of_rotation(header, rotation)]
    if header.is_named or len(columns) not in (2, 3):
        return []
    if len(columns) == 3:
        header.refuse_stray(header.option({"direction": columns}))
        return [directions.vector(columns, _BY_COUNT)]
    as_angles = option("angles", [k + 1 for k in columns])
    header.refuse_stray(f"{header.option({'lat': columns[0], 'lon': columns[1]})}, or {as_angles}")
    swapped = header.option({"lon": columns[0], "lat": columns[1]})
    taken = "it has no header, and was read as latitude, then longitude"
    doubt = f"{taken}: or give {swapped}, or {as_angles}"
    return [Factor("place", "place", columns, _BY_COUNT, doubt=doubt)]


def no_point_error(header: Header, cause: str, columns: Sequence[int]) -> DataError:
    """With the options that say what these columns hold."""
    angles = [header.label(k) for k in columns[:12]] or ["COLUMN"]
    ways = [
        f"angles, such as torsions or bearings: {option('angles', angles)} (those that are)",
        f"lines or planes: {option('columns', 'trend=A,plunge=B')}, or dip with strike or dipdir",
        f"places: {option('columns', 'lat=A,lon=B')}",
        f"directions: {header.option({'direction': columns if len(columns) == 3 else 'A+B+C'})}",
        f"rotations: {option('columns', 'qx=A,qy=B,qz=C,qw=D')}, or matrix=A-I",
    ]
    return header.error("\n  ".join([f"{cause}. Say what the columns hold:", *ways]))


def find_factors(header: Header, angles: Sequence[int], taken: Collection[int]) -> list[Factor]:
    """Every place, direction and rotation outside the ``taken`` columns, and then the angles."""
    turns = named_rotations(header, {*taken, *angles})
    used = {*taken, *angles, *(k for factor in turns for k in factor.columns)}
    found = [*places.named_places(header, used), *directions.named_directions(header, used), *turns]
    if angles:
        found.append(Factor("angles", "torus", tuple(angles), BY_OPTION))
    free = tuple(k for k in range(header.width) if k not in taken and k not in header.words)
    found = found or directions.any_vectors(header, taken) or _by_count(header, free)
    if not found:
        cause = "found no latitude and longitude, unit vector or rotation"
        raise no_point_error(header, cause, free)
    return found


def _with_units(header: Header, factor: Factor) -> Factor:
    """Units that it has already, a model's, hold where nothing is stated. Others are degrees."""
    usual = factor.per_radian or (DEGREES,) * len(factor.columns)
    assumed = "in the model's unit" if factor.per_radian else "in degrees, as no unit is stated"
    sizes = []
    unstated = []
    whys = [factor.why]
    for k, size in zip(factor.columns, usual):
        # A latitude and a longitude share a unit, where other angles each have their own.
        columns = factor.columns if factor.form == "place" else (k,)
        units = header.units(columns, "angle")
        sizes.append(units.per_base[columns.index(k)] if units else abs(size))
        whys.append(units.why if units else assumed)
        if not units:
            unstated.append(k)
    why = "; ".join(dict.fromkeys(whys))
    factor = replace(factor, per_radian=tuple(sizes), unstated=tuple(unstated), why=why)
    return places.with_sides(header, factor, usual) if factor.form == "place" else factor


def completed(header: Header, factor: Factor) -> Factor:
    """With its names and units, and the sequence of any Euler angles."""
    names = tuple(map(header.title, factor.columns))
    if not header.is_named and len(_USUAL_NAMES.get(factor.form, ())) == len(names):
        names = _USUAL_NAMES[factor.form]
    factor = replace(factor, names=names)
    if factor.form == "vector":
        return factor
    if factor.family != "rotation":
        return _with_units(header, factor)
    rotation = with_convention(header, rotation_of(factor))
    is_unstated = rotation.per_radian and not header.units(factor.columns, "angle")
    return replace(
        factor,
        why=rotation.why,
        sequence=rotation.sequence,
        order=rotation.order,
        per_radian=rotation.per_radian,
        unstated=factor.columns if is_unstated else (),
    )
