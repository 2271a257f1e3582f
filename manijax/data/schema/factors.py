"""Which columns of a table make up a point, and in which units."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from manijax._core.errors import DataError, option
from manijax.data.schema import directions, places, rotations
from manijax.data.schema.euler import with_convention
from manijax.data.schema.header import BY_NAME, BY_OPTION, Header
from manijax.data.schema.layout import Factor
from manijax.data.schema.options import ENTRIES
from manijax.data.schema.rotations import RotationColumns
from manijax.data.schema.units import DEGREES

BY_COUNT = "by the number of columns"
# What columns with no names are called when they are written.
_USUAL_NAMES = {
    "place": ("lat", "lon"),
    "vector": ("x", "y", "z"),
    "quaternion": rotations.QUATERNION,
    "matrix": ENTRIES,
}
_MEANINGS = {
    "trend": "clockwise from north, and down from the horizontal",
    "dec": "clockwise from north, and down from the horizontal",
    "strike": "the pole of a plane with this strike, by the right-hand rule, and dip",
    "dipdir": "the pole of a plane with this dip direction and dip",
}


def of_rotation(header: Header, rotation: RotationColumns) -> Factor:
    if None in rotation.columns:
        cause = "a rotation with a part that is none has no density among all rotations"
        raise header.error(f"{cause}: give its angles with {option('angles')}")
    return Factor(
        "rotation", rotation.form, tuple(rotation.used), rotation.why, roles=rotation.roles
    )


def named_rotations(header: Header, taken: Collection[int]) -> list[Factor]:
    """One for each frame that has a rotation in the best form, such as a hip's and a knee's."""
    if given := rotations.from_roles(header, header.given, BY_OPTION):
        return [of_rotation(header, given)]
    found = rotations.candidates(header, taken)
    if len({candidate.family.frame for candidate in found}) < len(found):
        raise header.rivals_error("the rotation", [candidate.roles for candidate in found])
    named = [rotations.from_candidate(header, candidate) for candidate in found]
    if not named and (cell := rotations.in_one_cell(header)) and cell.used[0] not in taken:
        named = [cell]
    if not named and header.options.format and header.format and not header.format.is_inverse:
        placed = rotations.from_roles(header, header.roles_of(header.format), "by the format")
        named = [placed] if placed else []
    return [of_rotation(header, rotation) for rotation in named]


def named_factors(header: Header, taken: Collection[int]) -> list[Factor]:
    turns = named_rotations(header, taken)
    taken = {*taken, *(k for factor in turns for k in factor.columns)}
    return [
        *places.named_places(header, taken),
        *directions.named_directions(header, taken),
        *turns,
    ]


def only_vectors(header: Header, taken: Collection[int]) -> list[Factor]:
    """Where nothing else is named, any x, y and z is a direction. A position gives way."""
    found = list(directions.triples(header, taken))
    others = [one for one in found if header.names[one[0]].quantity != "position"]
    others = [one for one in others if len(header.names[one[0]].words) > 1]
    return [directions.vector(columns, BY_NAME) for columns in others or found]


def _by_count(header: Header, columns: Sequence[int]) -> list[Factor]:
    if rotation := rotations.by_count(header, columns):
        return [of_rotation(header, rotation)]
    if header.is_named or len(columns) not in (2, 3):
        return []
    if len(columns) == 3:
        header.refuse_stray(header.option({"direction": columns}))
        return [directions.vector(tuple(columns), BY_COUNT)]
    as_angles = option("angles", [k + 1 for k in columns])
    header.refuse_stray(f"{header.option({'lat': columns[0], 'lon': columns[1]})}, or {as_angles}")
    swapped = header.option({"lon": columns[0], "lat": columns[1]})
    taken = "it has no header, and was read as latitude, then longitude"
    doubt = f"{taken}: or give {swapped}, or {as_angles}"
    return [places.place(header, columns, BY_COUNT, [doubt])]


def no_point_error(header: Header, cause: str, taken: Collection[int] = ()) -> DataError:
    """With the options that say what the columns hold."""
    free = [k for k in range(header.width) if k not in taken and k not in header.words]
    angles = [header.label(k) for k in free[:12]] or ["COLUMN"]
    triple = next(iter(directions.triples(header, ())), "A+B+C")
    line = option("columns", "trend=A,plunge=B")
    ways = [
        f"angles, such as torsions or bearings: {option('angles', angles)} (those that are)",
        f"lines or planes: {line}, or dip with strike or dipdir",
        f"places: {option('columns', 'lat=A,lon=B')}",
        f"directions of any length: {header.option({'direction': triple})}",
        f"rotations: {option('columns', 'qx=A,qy=B,qz=C,qw=D')}, or matrix=A-I",
    ]
    return header.error("\n  ".join([f"{cause}. Say what the columns hold:", *ways]))


def find_factors(header: Header, angles: Sequence[int], taken: Collection[int]) -> list[Factor]:
    """Every place, direction and rotation outside the ``taken`` columns, and then the angles."""
    found = named_factors(header, {*taken, *angles})
    if angles:
        found.append(Factor("angles", "torus", tuple(angles), BY_OPTION))
    free = [k for k in range(header.width) if k not in taken and k not in header.words]
    found = found or only_vectors(header, taken) or _by_count(header, free)
    if not found:
        cause = "found no latitude and longitude, unit vector or rotation"
        raise no_point_error(header, cause, taken)
    return found


def _with_angle_units(header: Header, factor: Factor) -> Factor:
    """Units that it has already hold where nothing else is stated. Otherwise they are degrees."""
    usual = factor.per_radian or (DEGREES,) * len(factor.columns)
    unstated_why = (
        "in the model's unit" if factor.per_radian else "in degrees, as no unit is stated"
    )
    sizes = []
    unstated = []
    whys = [factor.why]
    for k, size in zip(factor.columns, usual):
        # A latitude and a longitude share a unit, where other angles each have their own.
        columns = factor.columns if factor.form == "place" else (k,)
        units = header.units(columns, "angle")
        sizes.append(units.per_base[columns.index(k)] if units else abs(size))
        whys.append(units.why if units else unstated_why)
        if not units:
            unstated.append(k)
    for at, coordinate in enumerate(places.COORDINATES if factor.form == "place" else ()):
        # With no header to say so, it counts south or west if the model's table did.
        is_as_before = usual[at] < 0 and not header.is_named
        if is_as_before or places.is_reversed(header, coordinate, factor.columns[at]):
            sizes[at] *= -1
            whys.append(f"the {coordinate.quantity} counts {coordinate.negative}")
    if factor.form == "trend":
        whys.insert(0, _MEANINGS[factor.roles[0]])
    why = "; ".join(dict.fromkeys(whys))
    return replace(factor, per_radian=tuple(sizes), unstated=tuple(unstated), why=why)


def completed(header: Header, factor: Factor) -> Factor:
    """With its names and units, and the sequence of any Euler angles."""
    names = tuple(map(header.title, factor.columns))
    if not header.is_named and len(_USUAL_NAMES.get(factor.form, ())) == len(names):
        names = _USUAL_NAMES[factor.form]
    factor = replace(factor, names=names)
    if factor.form == "vector":
        return replace(factor, why=f"a unit vector, {factor.why}")
    if factor.family != "rotation":
        return _with_angle_units(header, factor)
    rotation = with_convention(header, factor.rotation)
    is_models = factor.extent and rotation.per_radian and not header.units(factor.columns, "angle")
    is_unstated = rotation.is_unit_assumed or is_models
    return replace(
        factor,
        why=rotation.why,
        sequence=rotation.sequence,
        order=rotation.order,
        per_radian=rotation.per_radian,
        unstated=factor.columns if is_unstated else (),
    )
