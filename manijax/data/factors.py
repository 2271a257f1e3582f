"""One factor of a space, such as a place or a rotation: from its columns to points, and back."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from manijax._core.errors import DataError
from manijax.data import crystals, euler, observations, rotations
from manijax.data.names import BRACKETS, parse, split_words
from manijax.data.roles import RotationColumns
from manijax.data.table import Mask, Table
from manijax.data.units import dimension_of, per_base

Form = Literal["place", "vector", "trend", "torus", "quaternion", "matrix", "angles", "rotvec"]
ROTATIONS = ("quaternion", "matrix", "angles", "rotvec")
# One of ``layout["factors"]``.
Entry = dict[str, Any]

_DEGREES = 180 / math.pi
_TURN = 2 * math.pi + 1e-3
# What weather stations and structure programs write where they have no angle.
_MARKS = (990, 999, 999.9, 9999, 99999)
# An index, a residue such as i+1, or a range.
_NO_UNIT = re.compile(r"[\W\d]*|[in]\W*\d*|\W*\d+ to \W*\d+")
_NAMES = {
    "place": ("lat", "lon"),
    "vector": ("x", "y", "z"),
    "quaternion": ("qx", "qy", "qz", "qw"),
    "matrix": tuple(f"r{i}{j}" for i in "123" for j in "123"),
}


@dataclass(frozen=True)
class Factor:
    """Some columns of a table, in their form's order.

    ``like`` is how the same columns were read when a model was fitted, for what this table leaves
    unsaid. ``crystal`` has the facts of a phase.
    """

    kind: str
    form: Form
    columns: Sequence[int]
    why: str
    roles: Sequence[str] = ()
    like: Entry = field(default_factory=dict)
    crystal: Entry = field(default_factory=dict)


def heading(table: Table, column: int) -> str:
    """A column's name in a file that is written, with the unit that stood in a row below it."""
    name = table.name(column)
    if not name.text:
        return f"column_{column + 1}"
    return f"{name.text} [{name.unit}]" if name.unit != parse(name.text).unit else name.text


def missing(table: Table, factor: Factor) -> Mask:
    """Where a part of the point is empty, or is a mark such as 999 among angles within a turn."""
    found = np.any([table.missing([k]) for k in factor.columns], 0)
    for k in factor.columns if factor.form == "torus" else ():
        values = table.values(k)
        is_mark = np.isin(np.abs(values), _MARKS)
        found |= is_mark & ~(np.abs(values[~is_mark]) > 360).any()
        # DSSP writes 360 among angles that run from -180 to 180.
        rest = values[~is_mark & (values != 360)]
        found |= (values == 360) & ((rest < 0).any() and not (np.abs(rest) > 180).any())
    return found


def faulty(table: Table, factor: Factor) -> Mask:
    """Where `read` would refuse a row."""
    if len(factor.columns) == 1 and factor.form == "matrix":
        return np.zeros(len(table), bool)
    values = np.stack([table.values(k) for k in factor.columns], 1)
    bad = ~np.isfinite(values).all(1)
    values = np.clip(np.nan_to_num(values), -1e6, 1e6)
    if factor.form in ("place", "trend") and not table.stated.angle_unit:
        largest = [90, 360] if factor.form == "place" else [360, 90]
        is_plain = all(dimension_of(table.name(k).unit) is None for k in factor.columns)
        bad |= (np.abs(values) > largest).any(1) & is_plain
    elif factor.form == "vector":
        bad |= ~values.any(1)
    elif factor.form == "quaternion":
        bad |= np.abs(np.linalg.norm(values, axis=1) - 1) > rotations.WRONG
    elif factor.form == "matrix":
        m = values.reshape(-1, 3, 3)
        bad |= np.abs(m.mT @ m - np.eye(3)).max((1, 2)) > rotations.WRONG
        bad |= np.linalg.det(m) < 0
    return bad


def _unstated(table: Table, factor: Factor, columns: Sequence[int]) -> tuple[list[float], str]:
    """The unit of angles that state none: as when the model was fitted, or else degrees."""
    usual = dict(zip(factor.columns, factor.like.get("per_radian", ())))
    sizes = [abs(usual.get(k, _DEGREES)) for k in columns]
    values = np.abs(table.numbers(columns))
    names = ", ".join(heading(table, k) for k in columns)
    is_small = values.max() <= _TURN and len(np.unique(values)) > 5
    if set(sizes) == {1} and values.max() > _TURN and not factor.like["winds"]:
        table.doubt(f"{names} were read in degrees, as they pass 2π: or give --angle-unit rad")
        return [_DEGREES] * len(columns), "in degrees, by their size"
    if min(sizes) > 1 and is_small and factor.form != "place" and not factor.like.get("small"):
        cause = f"the angles {names} were read in degrees, but all lie within ±2π, like radians"
        table.doubt(f"{cause}: give --angle-unit rad if they are, or deg if not")
    if not factor.like and any(dimension_of(table.name(k).unit) == "time" for k in columns):
        table.doubt(f"{names} were read in degrees: for hours of a day, give --angle-unit 15deg")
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
        words = [word for word in split_words(name.text)[1:] if dimension_of(word) == "angle"]
        unit = [*words[-1:], *(w for w in said if not _NO_UNIT.fullmatch(w)), ""][0]
        unit = name.unit if dimension_of(name.unit) == "angle" else unit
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


def _trend(table: Table, factor: Factor) -> tuple[np.ndarray, Entry]:
    values, (sizes, why) = table.numbers(factor.columns), _units(table, factor)
    trend, plunge = (values / sizes).T
    cause = f"the angle below the horizontal, in column {factor.columns[1] + 1}, is past 90°"
    table.refuse(np.abs(plunge) > math.pi / 2 + 1e-4, cause)
    what = "clockwise from north, and down from the horizontal"
    table.explain(factor.kind, factor.columns, f"{what}; {factor.why}; {why}")
    points = [np.sin(trend) * np.cos(plunge), np.cos(trend) * np.cos(plunge), -np.sin(plunge)]
    return np.stack(points, 1), _ranges(values, sizes, True) | {"from_zero": [min(trend) >= 0, 0]}


def _torus(table: Table, factor: Factor) -> tuple[np.ndarray, Entry]:
    values, (sizes, why) = table.numbers(factor.columns), _units(table, factor)
    radians = values / sizes
    if wound := (np.abs(radians) > _TURN).any(1).sum():
        table.doubt(f"{wound:,} row(s) have an angle past a whole turn, which was wrapped")
    table.explain("angles", factor.columns, why)
    return (radians + math.pi) % (2 * math.pi) - math.pi, _ranges(values, sizes, True)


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


def axes(entry: Entry) -> Float[np.ndarray, "3 3"]:
    return crystals.to_file_axes(entry.get("lattice", ()), entry.get("x_along", "a"))


def read(table: Table, factor: Factor) -> tuple[Float[np.ndarray, "rows *point"], Entry]:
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


def cells(points: Float[np.ndarray, "rows *point"], entry: Entry) -> list[np.ndarray]:
    """The inverse of `read`: an array for each of the entry's columns."""
    form = entry["form"]
    if form in ROTATIONS:
        points = points.reshape(-1, 3, 3) @ axes(entry).T
    if form == "vector":
        return list(points.T)
    if form == "quaternion":
        return list(Rotation.from_matrix(points).as_quat(canonical=True).T)
    if form == "matrix" and len(entry["columns"]) == 1:
        return [np.array([" ".join(f"{value:.9g}" for value in m.flat) for m in points])]
    if form == "matrix":
        return list(points.reshape(-1, 9).T)
    if form == "rotvec":
        return list((Rotation.from_matrix(points).as_rotvec() * entry["per_radian"]).T)
    wraps = np.array(entry["from_zero"])
    if form == "angles":
        radians = Rotation.from_matrix(points).as_euler(entry["sequence"], suppress_warnings=True)
        radians = radians[:, np.argsort(entry["order"])]
        wraps[entry["order"][1]] = False
    elif form == "torus":
        radians = (points + math.pi) % (2 * math.pi) - math.pi
    else:
        # An axis is written by its lower end.
        is_down = entry["kind"] == "axis"
        x, y, z = np.where(points[:, 2:] > 0, -points, points).T if is_down else points.T
        up = np.arctan2(z, np.hypot(x, y))
        radians = np.stack(
            [up, np.arctan2(y, x)] if form == "place" else [np.arctan2(x, y), -up], 1
        )
    radians = radians * np.sign(entry["per_radian"])
    radians = np.where(wraps, radians % (2 * math.pi), radians)
    return list((radians * np.abs(entry["per_radian"])).T)


def of_rotation(table: Table, rotation: RotationColumns) -> Factor:
    if None in rotation.columns:
        cause = "a rotation with a part that is none has no density among all rotations"
        raise DataError(table.source, f"{cause}: give its angles with --angles")
    return Factor("rotation", rotation.form, rotation.used, rotation.why, rotation.roles)
