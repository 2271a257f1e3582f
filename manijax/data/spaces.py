"""Which columns of a table make up a point: by what they are named, or as in a model's table."""

import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from manijax._core.errors import DataError
from manijax.data import observations, roles, rotations, widths
from manijax.data.factors import ROTATIONS, Entry, Factor, heading, of_rotation
from manijax.data.names import BRACKETS, Name, families, parse, split_words
from manijax.data.roles import HEADER, OPTION
from manijax.data.table import Table
from manijax.data.units import dimension_of

Layout = dict[str, Any]

_FORMS = ("quaternion", "matrix", "rotvec", "angles")
_BEARINGS = {"axis": ("trend", "plunge"), "direction": ("dec(lination)?", "inc(lination)?")}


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


def _directions(table: Table) -> list[Factor]:
    given = table.given
    if "trend" in given or "plunge" in given:
        columns = [
            k for role in ("trend", "plunge") for k in given.get(role) or [table.index(role)]
        ]
        return [Factor("axis", "trend", columns, OPTION)]
    if "direction" in given:
        return [Factor("direction", "vector", given["direction"], OPTION)] * bool(
            given["direction"]
        )
    stated = given.get("position") or [k for axis in "xyz" for k in given.get(axis, ())]
    triples = [(stated, OPTION)] if len(stated) == 3 else [(t, HEADER) for t in _triples(table)]
    found = [Factor("direction", "vector", *t) for t in triples if _has_unit_length(table, t[0])]
    for kind, names in _BEARINGS.items():
        pair = [table.find(f"{name}(deg(rees)?|rad(ians)?)?") for name in names]
        if not found and None not in pair:
            found.append(Factor(kind, "trend", [k or 0 for k in pair], HEADER))
    return found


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


def _refuse(table: Table, rest: Sequence[int]) -> DataError:
    """That no point was found, with the options that this table's columns would fit."""
    labels = " ".join(shlex.quote(table.name(k).text or str(k + 1)) for k in rest[:12])
    triple = next(iter(_triples(table)), "A+B+C")
    turn = widths.advice(table)
    ways = [
        f"angles, such as torsions or bearings: --angles {labels or 'COLUMN'} (those that are)",
        "places: --columns lat=COLUMN,lon=COLUMN",
        f"directions of any length: {table.option({'direction': triple})}",
        f"rotations: {turn if 'would fit' in turn else '--columns qx=A,qy=B,qz=C,qw=D'}",
    ]
    cause = "found no latitude and longitude, unit vector or rotation. Say what the columns hold:"
    return DataError(table.source, cause + "".join(f"\n  {way}" for way in ways))


def find(table: Table, angles: Sequence[int], taken: Collection[int]) -> list[Factor]:
    """Every place, direction and rotation outside the ``taken`` columns, and then the angles."""
    free = _without(table, [*taken, *angles])
    found = _named(free) + [Factor("angles", "torus", angles, "given by --angles")] * bool(angles)
    rest = [k for k in range(table.width) if k not in taken and not table.faulty(k).all()]
    if not (found := found or _by_width(free, rest)):
        raise _refuse(table, rest)
    # One station's latitude and longitude, beside its winds, are no part of a point.
    for factor in [f for f in found if f.why == HEADER]:
        if len(found) > 1 and len(np.unique(_sample(table, factor.columns), axis=0)) == 1:
            table.warn(f"left out the {factor.kind}, which is the same in every row")
            found.remove(factor)
    return found


def _bare(text: str) -> list[str]:
    """A name's words, less its unit."""
    unit = parse(f"x {text}").unit
    text = BRACKETS.sub(
        lambda match: (
            ""
            if not match[1].strip().isdecimal()
            and len(match[1].strip()) > 1
            or match[1] == unit
            or match[1] == "°"
            else match[0]
        ),
        text,
    )
    words = split_words(text)
    return (
        words[:-1] if len(words) > 1 and len(words[-1]) > 1 and dimension_of(words[-1]) else words
    )


def locate(table: Table, layout: Layout, name: str, number: int) -> int | None:
    """The column that had this name and number in the model's table."""
    if table.names:
        texts = [heading(table, k) for k in range(table.width)]
        for spell in (str, str.lower, lambda text: "".join(_bare(text))):
            if found := [k for k, text in enumerate(texts) if spell(text) == spell(name)]:
                if len(found) > 1:
                    raise DataError(table.source, f"has {len(found)} columns named like {name!r}")
                return found[0]
    return None


def by_position(table: Table, layout: Layout) -> dict[int, int]:
    """Where either table has no header, the column for each number of the model's table."""
    used = sorted({n for part in (*layout["factors"], *layout["given"]) for n in part["numbers"]})
    if table.names and layout["header"]:
        return {}
    if table.width == layout["width"]:
        return {number: number - 1 for number in used}
    return dict(zip(used, range(len(used)))) if table.width == len(used) else {}


def _as_before(table: Table, entry: Entry, columns: list[int], why: str) -> Factor:
    is_numbered = not any(table.name(k).axis == "w" for k in columns)
    is_told = table.stated.quaternion_order or len(table.remarks.quaternion_orders()) == 1
    if entry["form"] == "quaternion" and is_numbered and is_told:
        in_order = [k for _, k in sorted(zip(entry["numbers"], columns))]
        return of_rotation(table, roles.quaternion(table, in_order, why))
    return Factor(entry["kind"], entry["form"], columns, why, entry.get("roles", ()), entry)


def _family(form: str) -> str:
    return "rotation" if form in ROTATIONS else "direction" if form in ("vector", "trend") else form


def match(
    table: Table,
    layout: Layout,
    entries: Sequence[Entry],
    angles: Sequence[int],
    taken: Collection[int],
) -> list[Factor]:
    """The factors of a model: as the user says, by their names, in another form, or by position."""
    finders = {"place": _places, "direction": _directions, "rotation": _rotations}
    found, positions = [], by_position(table, layout)
    for entry in entries:
        family, names = _family(entry["form"]), ", ".join(entry["columns"])
        finder = finders.get(family, lambda table: [])
        is_alone = [_family(other["form"]) for other in entries].count(family) == 1
        named = [locate(table, layout, *each) for each in zip(entry["columns"], entry["numbers"])]
        stated = finder(_without(table, range(table.width))) if is_alone and table.given else []
        if family == "torus" and angles:
            if len(angles) != len(named):
                raise DataError(table.source, f"--angles must give one column for each of {names}")
            stated = [Factor("angles", "torus", angles, "given by --angles")]
        if stated:
            factor = replace(stated[0], like=entry if stated[0].form == entry["form"] else {})
        elif None not in named:
            factor = _as_before(table, entry, [k or 0 for k in named], "named as in the model")
        elif is_alone and len(others := finder(_without(table, taken))) == 1:
            factor = others[0]
        elif positions:
            columns = [positions[number] for number in entry["numbers"]]
            factor = _as_before(table, entry, columns, "placed as in the model's table")
            if table.names or layout["header"]:
                numbers = ", ".join(str(k + 1) for k in columns)
                table.doubt(f"columns {numbers} were taken for the model's {names}, by position")
        else:
            option = "--angles" if family == "torus" else "--columns"
            lacking = ", ".join(name for name, k in zip(entry["columns"], named) if k is None)
            cause = f"lacks {lacking}, for the model's {entry['kind']}"
            raise DataError(table.source, f"{cause}: name the columns so, or give {option}")
        crystal = {
            key: entry[key] for key in ("phase", "laue", "lattice", "x_along") if key in entry
        }
        found.append(replace(factor, kind=entry["kind"], crystal=crystal))
    return found
