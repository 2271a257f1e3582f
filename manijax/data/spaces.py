"""Which columns of a table make up a point, by what they are named or by their number."""

import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from manijax._core.errors import DataError
from manijax.data import observations, roles, rotations, widths
from manijax.data.factors import Factor, compass, of_rotation
from manijax.data.names import Name, families
from manijax.data.roles import HEADER, OPTION
from manijax.data.table import Table

_FORMS = ("quaternion", "matrix", "rotvec", "angles")
# Pairs of angles that make a direction, the likeliest first, and the names that each may have.
_PAIRS = (("trend", "plunge"), ("dec", "inc"), ("dipdir", "dip"), ("strike", "dip"))
_SPELLED = {"dec": "dec(lination)?", "inc": "inc(lination)?", "dip": "dip(angle)?"}
_SPELLED |= {"dipdir": "dip(dir(ection)?|az(i|imuth)?)", "strike": "strike(rhr)?"}
_ROLES = {"place": ("lat", "lon"), "direction": ("direction", "position", "x", *sum(_PAIRS, ()))}


def _without(table: Table, columns: Iterable[int]) -> Table:
    """With no names over these columns, so that nothing is found in them."""
    hidden = set(columns).difference(*table.given.values())
    return replace(table, names=[Name("") if k in hidden else n for k, n in enumerate(table.names)])


def _sample(table: Table, columns: Sequence[int]) -> np.ndarray:
    some = table.take(slice(None, None, len(table) // 2000 + 1))
    values = np.stack([some.values(k) for k in columns], 1)
    return values[np.isfinite(values).all(1)]


def _has_unit_length(table: Table, columns: Sequence[int]) -> bool:
    length = np.hypot.reduce(_sample(table, columns), 1)
    return bool(len(length) and (np.abs(length - 1) <= rotations.WRONG).mean() >= 0.75)


def _places(table: Table) -> list[Factor]:
    stated = [table.given.get(role) for role in ("lat", "lon")]
    is_named = {"latitude", "longitude"} <= {name.quantity for name in table.names}
    if [] in stated or not (any(stated) or is_named):
        return []
    columns = [observations.place_column(table, role) for role in ("lat", "lon")]
    return [Factor("place", "place", columns, OPTION if any(stated) else HEADER)]


def _triples(table: Table) -> list[list[int]]:
    """Columns whose names differ in an x, y and z alone, and that have no w beside them."""
    index = {name.text.lower(): k for k, name in enumerate(table.names)}
    found = []
    for text in index:
        for at in (at for at, letter in enumerate(text) if letter == "x"):
            *three, w = (index.get(text[:at] + axis + text[at + 1 :], -1) for axis in "xyzw")
            if min(three) >= 0 and (w < 0 or not _has_unit_length(table, [*three, w])):
                found.append(three)
    return found


def _pair(table: Table) -> list[Factor]:
    """A line by its trend and plunge, or the like; or a plane's pole."""

    def column(role: str) -> int | None:
        if role in table.given:
            return next(iter(table.given[role]), None)
        return table.find(f"{_SPELLED.get(role, role)}(deg(rees)?|rad(ians)?)?")

    stated = {role for role in sum(_PAIRS, ()) if table.given.get(role)}
    side, strike = column("dipdir"), column("strike")
    # Beside a strike, a compass point only says to which side the plane dips.
    is_rough = side is not None and strike is not None and np.isfinite(compass(table, side)).any()
    for pair in _PAIRS:
        first, second = map(column, pair)
        if first is None or second is None or stated - set(pair):
            continue
        if is_rough and pair[0] == "dipdir" and "dipdir" not in stated:
            continue
        if is_rough and pair[0] == "strike":
            degrees = table.values(first)
            lean = np.sin(compass(table, side or 0) - np.radians(degrees)) * (abs(degrees) <= 360)
            table.refuse(lean < -0.1, "the plane dips to the left of its strike: add 180° to such")
        kind = "direction" if "dec" in pair else "axis"
        return [Factor(kind, "trend", [first, second], OPTION if stated else HEADER, pair)]
    if stated:
        cause = "--columns takes trend with plunge, or dip with strike or dipdir"
        raise DataError(table.source, cause)
    return []


def _directions(table: Table) -> list[Factor]:
    given = table.given
    if any(given.get(role) for role in sum(_PAIRS, ())):
        return _pair(table)
    if "direction" in given:
        return [Factor("direction", "vector", given["direction"], OPTION)] * bool(
            given["direction"]
        )
    stated = given.get("position") or [k for axis in "xyz" for k in given.get(axis, ())]
    triples = [(stated, OPTION)] if len(stated) == 3 else [(t, HEADER) for t in _triples(table)]
    found = [Factor("direction", "vector", *t) for t in triples if _has_unit_length(table, t[0])]
    return found or _pair(table)


def _rotations(table: Table) -> list[Factor]:
    """One for each frame that has a rotation in the best form, such as a hip's and a knee's."""
    if stated := roles.given_rotation(table):
        return [of_rotation(table, stated)]
    groups = families(table.names)
    frames = dict.fromkeys(g.frame for g in groups if not roles.WISHED & set(g.frame))
    found = []
    for frame in frames:
        alone = _without(table, (k for g in groups if g.frame != frame for k in g.columns.values()))
        try:
            rotation = roles.named_rotation(alone)
        except DataError:
            continue
        if rotation and rotation.frame == frame and len(rotation.used) > 1:
            found.append(rotation)
    best = min((rotation.form for rotation in found), key=_FORMS.index, default=None)
    found = [rotation for rotation in found if rotation.form == best]
    if len(found) < 2:
        found = list(filter(None, [roles.named_rotation(table)]))
    return [of_rotation(table, rotation) for rotation in found]


def _named(table: Table) -> list[Factor]:
    turns = _rotations(table)
    table = _without(table, (k for factor in turns for k in factor.columns))
    return [*_places(table), *_directions(table), *turns]


def _by_width(table: Table, rest: list[int]) -> list[Factor]:
    why = "by the number of columns"
    # An order says what four columns are, whatever their names.
    is_plain = not any(table.name(k).understood for k in rest) and table.stated.quaternion_order
    if len(rest) == 4 and (not table.names or is_plain) and _has_unit_length(table, rest):
        return [of_rotation(table, roles.quaternion(table, rest, why))]
    if table.names:
        return []
    if len(rest) == 2 and (np.abs(_sample(table, rest[:1])) <= 90).mean() > 0.99:
        cause = "it has no header, and was read as latitude, then longitude"
        swapped = table.option({"lon": rest[0], "lat": rest[1]})
        table.doubt(f"{cause}: or give {swapped}, or --angles {rest[0] + 1} {rest[1] + 1}")
        return [Factor("place", "place", rest, why)]
    if len(rest) == 3 and _has_unit_length(table, rest):
        return [Factor("direction", "vector", rest, why)]
    if len(rest) == 9 and _has_unit_length(table, rest[:3]):
        return [of_rotation(table, roles.matrix(table, rest, why))]
    return []


def has_direction(table: Table) -> bool:
    is_bare = not table.names and table.width == 3
    return _has_unit_length(table, range(3)) if is_bare else bool(_directions(table))


def _refuse(table: Table, rest: Sequence[int]) -> DataError:
    """That no point was found, with the options that this table's columns would fit."""
    labels = " ".join(shlex.quote(table.name(k).text or str(k + 1)) for k in rest[:12])
    triple = next(iter(_triples(table)), "A+B+C")
    turn = widths.advice(table)
    ways = [
        f"angles, such as torsions or bearings: --angles {labels or 'COLUMN'} (those that are)",
        "lines or planes: --columns trend=A,plunge=B, or strike=A,dip=B, or dipdir=A,dip=B",
        "places: --columns lat=COLUMN,lon=COLUMN",
        f"directions of any length: {table.option({'direction': triple})}",
        f"rotations: {turn if 'would fit' in turn else '--columns qx=A,qy=B,qz=C,qw=D'}",
    ]
    cause = "found no latitude and longitude, unit vector or rotation. Say what the columns hold:"
    return DataError(table.source, cause + "".join(f"\n  {way}" for way in ways))


def _is_place(table: Table, place: Factor, vector: Factor) -> bool:
    lat, _, _, _, z = _sample(table, [*place.columns, *vector.columns]).T
    return np.allclose(np.sin(np.radians(lat)), z, atol=0.01)


def find(table: Table, angles: Sequence[int], taken: Collection[int]) -> list[Factor]:
    """Every place, direction and rotation outside the ``taken`` columns, and then the angles."""
    free = _without(table, [*taken, *angles])
    found = _named(free) + [Factor("angles", "torus", angles, "given by --angles")] * bool(angles)
    if not found:
        rest = [k for k in range(table.width) if k not in taken and len(_sample(table, [k]))]
        if not (found := _by_width(free, rest)):
            raise _refuse(table, rest)
    # One station's latitude and longitude, beside its winds, are no part of a point.
    for factor in [f for f in found if f.why == HEADER]:
        if len(found) > 1 and len(np.unique(_sample(table, factor.columns), axis=0)) == 1:
            table.warn(f"left out the {factor.kind}, which is the same in every row")
            found.remove(factor)
        elif (
            found[0].form == "place"
            and factor.form == "vector"
            and _is_place(table, found[0], factor)
        ):
            table.warn("left out the direction, which is the place again")
            found.remove(factor)
    return found


def of_family(table: Table, family: str, taken: Collection[int]) -> list[Factor]:
    """The places, the directions or the rotations outside the ``taken`` columns."""
    finders = {"place": _places, "direction": _directions, "rotation": _rotations}
    return finders[family](_without(table, taken)) if family in finders else []


def is_told(table: Table, family: str) -> bool:
    """Whether ``--columns`` says where a place, a direction or a rotation is."""
    if family == "rotation":
        return roles.given_rotation(table) is not None
    return any(table.given.get(role) for role in _ROLES.get(family, ()))
