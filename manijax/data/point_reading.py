"""From the columns of a space's factors to points, in the units that are stated or usual."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Float

from manijax.data import euler, observations, rotations
from manijax.data.factors import AXIAL, TO_POLE, Entry, Factor, axes, compass, heading
from manijax.data.names import BRACKETS, split_words
from manijax.data.roles import RotationColumns
from manijax.data.table import Table
from manijax.data.units import dimension_of, per_base

_DEGREES = 180 / math.pi
_TURN = 2 * math.pi + 1e-3
# An index, a residue such as i+1, or a range.
_NO_UNIT = re.compile(r"[\W\d]*|[in]\W*\d*|\W*\d+ to \W*\d+")
# Such as "0.1 deg", "tens of degrees" or "deg*10", where the angle's word is not the whole unit.
_SCALED = re.compile(r"(?i)\b(tens|tenths|hundredths)\b|^(10+|0\.0*1) ?(deg|°|rad)|[*x×/] ?10+$")
_NAMES = {
    "place": ("lat", "lon"),
    "vector": ("x", "y", "z"),
    "quaternion": ("qx", "qy", "qz", "qw"),
    "matrix": tuple(f"r{i}{j}" for i in "123" for j in "123"),
}


def _unstated(table: Table, factor: Factor, columns: Sequence[int]) -> tuple[list[float], str]:
    """The unit of angles that state none: as when the model was fitted, or else degrees."""
    usual = dict(zip(factor.columns, factor.like.get("per_radian", ())))
    sizes = [abs(usual.get(k, _DEGREES)) for k in columns]
    values = np.abs(np.nan_to_num(np.stack([table.values(k) for k in columns], 1)))
    names = ", ".join(heading(table, k) for k in columns)
    is_small = values.max() <= _TURN and len(np.unique(values)) > 5
    # Read in degrees, such places all lie in the sea off West Africa.
    is_small &= factor.form != "place" or values[:, 0].max() <= math.pi / 2 + 1e-3
    if set(sizes) == {1} and values.max() > _TURN and not factor.like["winds"]:
        table.doubt(f"{names} were read in degrees, as they pass 2π: or give --angle-unit rad")
        return [_DEGREES] * len(columns), "in degrees, by their size"
    if min(sizes) > 1 and is_small and not factor.like.get("small"):
        cause = f"the angles {names} were read in degrees, but all lie within ±2π, like radians"
        table.doubt(f"{cause}: give --angle-unit rad if they are, or deg if not")
    if not factor.like and any(dimension_of(table.name(k).unit) == "time" for k in columns):
        table.doubt(f"read {names} in degrees: for the hours of a day, give --angle-unit 15deg")
    is_degrees = np.allclose(sizes, _DEGREES)
    return sizes, "in degrees, as no unit is stated" if is_degrees else "in the model's unit"


def _units(table: Table, factor: Factor) -> tuple[list[float], str]:
    """How many of each column's unit make a radian, and who says so."""
    sizes: dict[int, float] = {}
    whys = []
    for k in factor.columns:
        name = table.name(k)
        # Only a bracket holds a unit that is not known: in wind_dir_10m, the metres are none.
        said = BRACKETS.findall(heading(table, k))[-1:]
        words = split_words(name.text)
        words = [word for word in words[1:] or words if dimension_of(word) == "angle"]
        unit = [*words[-1:], *(w for w in said if not _NO_UNIT.fullmatch(w)), ""][0]
        unit = name.unit if dimension_of(name.unit) == "angle" else unit
        if scaled := next(filter(_SCALED.search, said), None):
            unit = scaled
        else:
            unit = next((word for word in split_words(unit) if dimension_of(word) == "angle"), unit)
        alone = replace(table, names=[replace(name, unit=unit)] * table.width)
        if found := alone.unit([k], "angle"):
            sizes[k] = found[0][0]
            whys.append(found[1])
    if rest := [k for k in factor.columns if k not in sizes]:
        assumed, why = _unstated(table, factor, rest)
        sizes |= dict(zip(rest, assumed))
        whys.append(why)
    return [sizes[k] for k in factor.columns], "; ".join(dict.fromkeys(whys))


def _ranges(values: Float[np.ndarray, "rows n"], per_radian: Sequence[float], usual: bool) -> Entry:
    """Units, and for each column whether it runs from 0 and not from minus a half turn."""
    radians = values / np.abs(per_radian)
    is_signed, is_wide = (radians < 0).any(0), (radians > math.pi + 1e-3).any(0)
    usual = not is_signed.any() and (usual or is_wide.any())
    return {
        "per_radian": [float(size) for size in per_radian],
        "from_zero": (~is_signed & (is_wide | usual)).tolist(),
        "winds": bool(np.abs(radians).max() > _TURN),
        "small": bool(np.abs(values).max() <= _TURN),
    }


def _place(table: Table, factor: Factor) -> tuple[np.ndarray, Entry]:
    units = observations.stated_units(table, factor.columns)
    if not all(units):
        sizes = _unstated(table, factor, factor.columns)[0]
        units = [{1: "rad", _DEGREES: "deg"}.get(size, f"{1 / size:.17g} rad") for size in sizes]
    points = observations.places(table, factor.columns, units)
    sizes = [
        (per_base(unit, "angle") or 1) * (-1 if observations.is_reversed(table, role, k) else 1)
        for role, k, unit in zip(("lat", "lon"), factor.columns, units)
    ]
    if not table.names and factor.like.get("form") == "place":
        # With no header to say so, it counts south or west if the model's table did.
        north, east = np.sign(factor.like["per_radian"])
        points *= [1, east, north]
    entry = _ranges(table.numbers(factor.columns), sizes, False)
    return points, entry | {"from_zero": [False, bool(entry["from_zero"][1])]}


def _vector(table: Table, factor: Factor) -> tuple[np.ndarray, Entry]:
    values = table.numbers(factor.columns)
    length = np.hypot.reduce(values, 1)
    table.refuse(length == 0, "the direction is zero")
    if scaled := (np.abs(length - 1) > rotations.WRONG).sum():
        table.warn(f"scaled the direction to length 1 in {scaled:,} row(s)")
    table.explain(factor.kind, factor.columns, f"a unit vector, {factor.why}")
    return values / length[:, None], {}


def _angles(table: Table, factor: Factor) -> tuple[np.ndarray, list[float], str]:
    """Numbers and compass points, in each column's unit; those units; and the reason."""
    values, (sizes, why) = np.empty((len(table), len(factor.columns))), _units(table, factor)
    for at, k in enumerate(factor.columns):
        values[:, at] = compass(table, k) * sizes[at] if k in factor.bearings else np.nan
        is_number = np.isnan(values[:, at])
        values[is_number, at] = table.take(is_number).numbers([k])[:, 0]
        if count := (~is_number).sum():
            table.warn(f"read {count:,} compass point(s) in {heading(table, k)}, clockwise from N")
    return values, sizes, why


def _trend(table: Table, factor: Factor) -> tuple[np.ndarray, Entry]:
    values, sizes, why = _angles(table, factor)
    trend, plunge = (values / sizes).T
    entry = _ranges(values, sizes, True) | {"from_zero": [min(trend) >= 0, 0]}
    what = "clockwise from north, and down from the horizontal"
    cause = f"the angle below the horizontal, in column {factor.columns[1] + 1}, is past 90°"
    if "dip" in factor.roles:
        trend, plunge = trend + TO_POLE[factor.roles[0]], math.pi / 2 - plunge
        rule = "strike, by the right-hand rule," if "strike" in factor.roles else "dip direction"
        what = f"the pole of a plane with this {rule} and dip"
        cause = f"the dip, in column {factor.columns[1] + 1}, is not from 0° to 90°"
        table.refuse((plunge < -1e-4) & (factor.kind == "axis"), cause)
    table.refuse(np.abs(plunge) > math.pi / 2 + 1e-4, cause)
    if "strike" in factor.roles and not factor.like:
        rule = "strikes are taken by the right-hand rule: each plane dips 90° clockwise of its own"
        table.doubt(f"{rule}. If not, give the dip's direction, as --columns dipdir=COLUMN")
    table.explain(factor.kind, factor.columns, f"{what}; {factor.why}; {why}")
    points = [np.sin(trend) * np.cos(plunge), np.cos(trend) * np.cos(plunge), -np.sin(plunge)]
    return np.stack(points, 1), entry | {"roles": list(factor.roles)}


def _torus(table: Table, factor: Factor) -> tuple[np.ndarray, Entry]:
    values, sizes, why = _angles(table, factor)
    radians = values / sizes
    if wound := (np.abs(radians) > _TURN).any(1).sum():
        table.doubt(f"{wound:,} row(s) have an angle past a whole turn, which was wrapped")
    table.explain("angles", factor.columns, why)
    entry = _ranges(values, sizes, True) | {"roles": list(factor.roles)}
    if table.faulty(factor.columns[0]).any():
        entry["compass"] = True
    radians *= 2 if factor.roles == AXIAL else 1
    return (radians + math.pi) % (2 * math.pi) - math.pi, entry


def _rotation(table: Table, factor: Factor) -> tuple[np.ndarray, Entry]:
    form: Any = factor.form
    rotation = RotationColumns(form, factor.columns, factor.why, factor.roles)
    if form in ("quaternion", "matrix"):
        return rotations.read(table, rotation), {}
    usual = None
    if like := factor.like:
        is_stated = table.unit(factor.columns, "angle") or "per_radian" not in like
        unit = None if is_stated else _unstated(table, factor, factor.columns)
        if unit and "who" in like:
            unit = unit[0], f"in {'radians' if unit[0][0] == 1 else 'degrees'}"
        usual = euler.Usual((like["sequence"], like.get("who", "the model's table had")), unit)
    values = table.numbers(factor.columns)
    sequence, order, sizes = euler.convention(table, rotation, usual)
    points = euler.matrices((values / sizes)[:, order], sequence, np.empty((len(table), 3, 3)))
    entry = {"sequence": sequence, "order": order, "roles": list(factor.roles)}
    return points, entry | _ranges(values, sizes, True)


def _factor(table: Table, factor: Factor) -> tuple[Float[np.ndarray, "rows *point"], Entry]:
    """The points, and all that it takes to read another table so, or to write one."""
    readers = {"place": _place, "vector": _vector, "trend": _trend, "torus": _torus}
    points, entry = readers.get(factor.form, _rotation)(table, factor)
    if factor.crystal:
        points = points @ axes(factor.crystal)
    names = [heading(table, k) for k in factor.columns]
    if not table.names and len(_NAMES.get(factor.form, ())) == len(names):
        names = list(_NAMES[factor.form])
    if "from_zero" in entry:
        entry["from_zero"] = [bool(value) for value in entry["from_zero"]]
    where = {"columns": names, "numbers": [k + 1 for k in factor.columns]}
    return points, {"kind": factor.kind, "form": factor.form, **where, **entry, **factor.crystal}


def read(table: Table, parts: Sequence[Factor]) -> tuple[np.ndarray, list[Entry]]:
    arrays: list[np.ndarray] = []
    entries: list[Entry] = []
    for factor in parts:
        earlier = dict(table.account.roles)
        array, entry = _factor(table, factor)
        # A second rotation or direction must not hide the account of the first.
        for role, said in earlier.items():
            if (now := table.account.roles[role]) != said:
                table.account.roles.update({role: said, f"{role} {len(entries) + 1}": now})
        arrays.append(array)
        entries.append(entry)
    flat = [array.reshape(len(table), -1) for array in arrays]
    return arrays[0] if len(arrays) == 1 else np.concatenate(flat, 1), entries
