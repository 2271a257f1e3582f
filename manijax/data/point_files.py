"""A table or an EBSD map as points of one space, with what a density is given beside them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Unpack

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from manijax._core.errors import DataError
from manijax.data import contexts, crystals, factors, marks, spaces
from manijax.data.crystals import CrystalMap
from manijax.data.factors import AXIAL, ROTATIONS, Entry, Factor, heading
from manijax.data.names import plain_name
from manijax.data.observations import Observations
from manijax.data.options import Options, QuaternionOrder, Stated
from manijax.data.spaces import Layout
from manijax.data.table import Mask, Table
from manijax.data.units import per_base

Names = str | int | Sequence[str | int]
# In a table to score, so many faulty rows are no longer typos, but a misreading.
_MOST_FAULTY = 0.25


@dataclass(frozen=True, eq=False)
class PointTable(Observations):
    """The usable rows of a table, as ``points`` of one ``space``. ``self["Joint"]`` is that column.

    Attributes:
        given: for each name, floats or, for categories, strings.
        weights: how much each point counts. Read by a layout, a row that lacks one has 0.
        groups: a number for each point. Points that share one belong together.
        symmetry: a name that `geometry.symmetry.group` takes, or ``"axis"``.
        rows: for each row of the file, whether it is among the points.
        layout: how the columns became points, as JSON. ``layout["factors"]`` has the ``kind`` and
            the ``columns`` of each factor of the space.
    """

    given: dict[str, np.ndarray]
    weights: Float[np.ndarray, " n"] | None
    groups: Int[np.ndarray, " n"] | None
    symmetry: str | None
    rows: Bool[np.ndarray, " rows"]
    layout: Layout
    # All of the file's rows, and where the factors lie in this file.
    _whole: Table
    _entries: Sequence[Entry]

    @property
    def space(self) -> Any:
        """``Sphere(3)``, ``SO3()``, ``Torus(n)``, or a ``Product`` of these."""
        from manijax.geometry import SO3, Product, Sphere, Torus

        def of(entry: Entry) -> Any:
            if entry["form"] == "torus":
                return Torus(len(entry["columns"]))
            return SO3() if entry["form"] in ROTATIONS else Sphere(3)

        parts = [of(entry) for entry in self.layout["factors"]]
        return parts[0] if len(parts) == 1 else Product(*parts)


class _Sieve:
    """The rows that are still usable. Each that is left out is counted aloud, under one cause."""

    def __init__(self, table: Table) -> None:
        self.table, self.kept = table, np.ones(len(table), bool)

    def drop(self, bad: Mask, cause: str, *, where: bool = True) -> None:
        if (bad := bad & self.kept).any():
            self.kept &= ~bad
            if not self.kept.any():
                raise DataError(self.table.source, f"has no usable row, but {bad.sum():,} {cause}")
            first = f", the first in line {self.table.lines[bad.argmax()]}" * where
            self.table.warn(f"left out {bad.sum():,} {cause}{first}")


def _indices(table: Table, names: Names | None) -> list[int]:
    listed = [names] if isinstance(names, str | int) else names or ()
    found = []
    for name in map(str, listed):
        is_list = "," in name and name not in (heading(table, k) for k in range(table.width))
        for part in name.split(",") if is_list else [name]:
            number = part.removeprefix("column_")
            found += table.indices(number if number.isdecimal() and not table.names else part)
    return found


def _crystal(
    sieve: _Sieve,
    found: CrystalMap,
    wanted: str | int | None,
    like: Entry | None,
    symmetry: str | None,
) -> Factor:
    """A map's chosen phase. ``like`` is a model's rotation, whose phase it must be."""
    table, fitted = sieve.table, like or {}
    if wanted is None and len(found.present) > 1:
        wanted = fitted.get("phase")
    phase = crystals.choose_phase(table.source, found, wanted)
    if crystals.laue_class(fitted.get("laue", phase.laue)) != crystals.laue_class(phase.laue):
        cause = f"holds {phase.name} ({phase.laue})"
        raise DataError(
            table.source,
            f"{cause}, but the model is of {fitted.get('phase', 'a crystal')} ({fitted['laue']})",
        )
    if plain_name(fitted.get("phase", phase.name)) != plain_name(phase.name):
        table.doubt(f"it holds {phase.name}, and the model is of {fitted['phase']}")
    if not (crystals.is_laue_class(phase.laue) or symmetry or like):
        cause = f"the symmetry of {phase.name}, {phase.laue}, is not one that is known"
        raise DataError(table.source, f"{cause}: give --symmetry, or --symmetry none")
    sieve.drop(found.numbers < 0, "point(s) that are not indexed", where=False)
    sieve.drop(found.numbers != phase.number, "point(s) of other phases", where=False)

    largest = max(np.nanmax(np.abs(table.values(k)[sieve.kept]), initial=0) for k in found.euler)
    is_small = largest <= 2 * math.pi + 0.1
    is_odd = is_small and sieve.kept.sum() > 20 if found.unit == "deg" else not is_small
    if is_odd and largest and not table.stated.angle_unit:
        cause = f"its format has angles in {found.unit}, but the largest is {largest:.4g}"
        raise DataError(table.source, f"{cause}: give --angle-unit deg or --angle-unit rad")
    x_along = found.x_along
    if like and "x_along" not in like:
        x_along = "a"
        if not np.allclose(crystals.to_file_axes(phase.lattice, found.x_along), np.eye(3)):
            table.doubt("the model's table is taken to have had the crystal's x along a*, as here")
    axes = "x along a, z along c*" if found.x_along == "a" else "x along a*, z along c"
    table.explain("phase", [], f"{phase.name}, of Laue class {phase.laue}; the file has {axes}")
    facts = {"phase": phase.name, "laue": phase.laue, "lattice": list(phase.lattice)}
    usual = spaces.BUNGE | {"winds": True, "small": True}
    usual |= {"per_radian": [per_base(found.unit, "angle")] * 3}
    why = "by the format"
    return Factor("crystal", "angles", found.euler, why, (), usual, facts | {"x_along": x_along})


def _symmetry(
    table: Table, parts: list[Factor], stated: str | None
) -> tuple[list[Factor], str | None]:
    """The symmetry that the user or the file states, and the factors with the kinds it gives."""
    own = [f.crystal.get("laue", "axis") for f in parts if f.crystal or f.kind == "axis"]
    symmetry = stated or next(iter(own), None)
    if symmetry is None or symmetry.lower() == "none":
        return [replace(f, kind="direction") if f.kind == "axis" else f for f in parts], None
    is_axis, why = symmetry == "axis", symmetry
    if symmetry.lower() in crystals.SYSTEMS:
        symmetry = crystals.SYSTEMS[symmetry.lower()]
        why = f"{symmetry}, the highest class of {why} crystals"
    forms = ("vector", "trend") if is_axis else ROTATIONS
    if not any(f.form in forms for f in parts):
        if is_axis and parts[-1].form == "torus" and len(parts[-1].columns) == 1:
            table.explain("symmetry", [], "the angle and its opposite are one axis")
            return [*parts[:-1], replace(parts[-1], roles=AXIAL)], None
        what = "direction or single angle" if is_axis else "rotation"
        raise DataError(table.source, f"has no {what} for --symmetry {symmetry}")
    if not (is_axis or crystals.is_laue_class(symmetry)):
        from manijax.geometry.symmetry import group

        # An unknown name is refused here, before it is blamed on the angles.
        group(symmetry)
    is_plain_crystal = crystals.is_laue_class(symmetry) and not any(f.crystal for f in parts)
    why = "a direction and its opposite are one axis" if is_axis else why
    table.explain("symmetry", [], why if stated else f"{why}; or give --symmetry none")

    def changed(factor: Factor) -> Factor:
        if factor.form not in forms or not (is_axis or is_plain_crystal):
            return factor
        return (
            replace(factor, kind="axis") if is_axis else spaces.as_crystal(table, factor, symmetry)
        )

    return list(map(changed, parts)), symmetry


def _given_as_before(table: Table, layout: Layout) -> list[int]:
    columns, positions = [], spaces.by_position(table, layout)
    for entry in layout["given"]:
        name, number = entry["name"], entry["numbers"][0]
        column = spaces.locate(table, name)
        if column is None and (column := positions.get(number)) is None:
            raise DataError(table.source, f"has no column {name!r}, which the model is given")
        columns.append(column)
    return columns


def _given(sieve: _Sieve, columns: Sequence[int], entries: Sequence[Entry]) -> list[np.ndarray]:
    table, given = sieve.table, []
    for k, entry in zip(columns, entries):
        name, known = entry["name"], entry.get("categories")
        if entry["is_category"]:
            values = contexts.labels(table, k)
            sieve.drop(values == "", f"row(s) with no {name}")
            if known is not None and (unseen := ~pd.Index(values).isin(known) & sieve.kept).any():
                some = ", ".join(map(repr, pd.unique(values[unseen])[:5]))
                knows = ", ".join(known[:12]) + ", ..." * (len(known) > 12)
                sieve.drop(
                    unseen, f"row(s) whose {name} is new to the model ({some}; it knows {knows})"
                )
        else:
            values = contexts.numbers(table, k, entry)
            sieve.drop(~np.isfinite(values), f"row(s) with no number for {name}")
            is_mark = marks.among_numbers(values, entry.get("range"))
            seen = " or ".join(f"{value:g}" for value in np.unique(values[is_mark])[:5])
            sieve.drop(is_mark, f"row(s) whose {name} is {seen}, taken to mark a missing value")
        given.append(values)
    return given


def _points(table: Table, parts: Sequence[Factor]) -> tuple[np.ndarray, list[Entry]]:
    arrays: list[np.ndarray] = []
    entries: list[Entry] = []
    for factor in parts:
        earlier = dict(table.account.roles)
        array, entry = factors.read(table, factor)
        # A second rotation or direction must not hide the account of the first.
        for role, said in earlier.items():
            if (now := table.account.roles[role]) != said:
                table.account.roles.update({role: said, f"{role} {len(entries) + 1}": now})
        arrays.append(array)
        entries.append(entry)
    flat = [array.reshape(len(table), -1) for array in arrays]
    return arrays[0] if len(arrays) == 1 else np.concatenate(flat, 1), entries


def _describe(table: Table, column: int, is_named: bool) -> Entry:
    is_category = is_named or contexts.is_category(table, column)
    return {"name": heading(table, column), "numbers": [column + 1], "is_category": is_category}


def _settle(table: Table, role: str, column: int, values: np.ndarray, entry: Entry) -> np.ndarray:
    """A given column's usable values, whose categories are noted in its entry."""
    if not entry["is_category"]:
        entry.setdefault("range", [float(values.min()), float(values.max())])
        table.explain(role, [column], f"numbers from {values.min():.6g} to {values.max():.6g}")
        return values
    seen = entry.setdefault("categories", sorted(pd.unique(values)))
    some = ", ".join(seen[:8]) + ", ..." * (len(seen) > 8)
    table.explain(role, [column], f"{len(seen):,} categories: {some}")
    return values.astype(str)


def _drop_unusable(sieve: _Sieve, factor: Factor, is_scored: bool) -> None:
    what = "angle" if factor.form == "torus" else factor.kind
    absent, seen = factors.missing(sieve.table, factor)
    sieve.drop(absent, f"row(s) with a missing {what}" + f" ({', '.join(seen)})" * bool(seen))
    if is_scored:
        bad, count = factors.faulty(sieve.table, factor) & sieve.kept, sieve.kept.sum()
        if bad.sum() <= max(_MOST_FAULTY * count, 1) < count:
            sieve.drop(bad, f"row(s) whose cells are no {what}")


def _weights(sieve: _Sieve, columns: Sequence[int]) -> Float[np.ndarray, " rows"]:
    table, k = sieve.table, columns[0]
    if len(columns) > 1:
        raise DataError(table.source, "--weights takes one column")
    weights = table.values(k)
    table.refuse_cells(k, table.faulty(k) & sieve.kept)
    table.refuse((weights < 0) & sieve.kept, f"the weight, in column {k + 1}, is negative")
    sieve.drop(table.missing([k]) | (weights == 0), "row(s) with no weight")
    table.explain("weights", [k], "")
    return weights


def _weights_as_before(table: Table, layout: Layout) -> Float[np.ndarray, " rows"] | None:
    """If this table has the model's column. A row needs no weight to be scored, so none is lost."""
    if not (entry := layout.get("weights")):
        return None
    k = spaces.locate(table, entry["name"])
    if k is None and table.width == layout["width"] and not (table.names and layout["header"]):
        k = entry["number"] - 1
    if k is None:
        return None
    weights = table.values(k)
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        table.warn(f"{bad.sum():,} row(s) have no usable {entry['name']}, and so a weight of 0")
    return np.where(bad, 0, weights)


def _groups(sieve: _Sieve, columns: Sequence[int]) -> Int[np.ndarray, " kept"]:
    members = [contexts.labels(sieve.table, k) for k in columns]
    sieve.drop(np.any([labels == "" for labels in members], 0), "row(s) with no group")
    codes = pd.MultiIndex.from_arrays([labels[sieve.kept] for labels in members]).factorize()[0]
    sieve.table.explain("groups", columns, f"{codes.max() + 1:,}, each held out whole")
    return codes


def _factors(
    sieve: _Sieve,
    found: CrystalMap | None,
    layout: Layout | None,
    angles: Sequence[int],
    taken: Sequence[int],
    phase: str | int | None,
    symmetry: str | None,
) -> list[Factor]:
    table = sieve.table
    if not found:
        if phase is not None:
            raise DataError(table.source, "is no .ctf or .ang file, so it has no --phase")
        if layout:
            return spaces.match(table, layout, angles, taken)
        return spaces.find(table, angles, taken)
    if angles:
        raise DataError(table.source, "holds crystals, whose Euler angles need no --angles")
    if layout and [entry["form"] in ROTATIONS for entry in layout["factors"]] != [True]:
        kinds = " and ".join(entry["kind"] for entry in layout["factors"])
        raise DataError(table.source, f"holds crystals, but the model is of: {kinds}")
    return [_crystal(sieve, found, phase, layout["factors"][0] if layout else None, symmetry)]


def points_of(
    table: Table,
    found: CrystalMap | None,
    *,
    angles: Names = (),
    given: Names = (),
    categories: Names = (),
    ignore: Names = (),
    weights: str | int | None = None,
    groups: Names | None = None,
    phase: str | int | None = None,
    symmetry: str | None = None,
    layout: Layout | None = None,
) -> PointTable:
    table.require_words()
    is_ungrouped = groups in ("none", ("none",))
    named, left, weighing, grouping = (
        _indices(table, names)
        for names in (categories, ignore, weights, () if is_ungrouped else groups)
    )
    context = list(dict.fromkeys(_indices(table, given) + named))
    if layout and (context or symmetry):
        raise ValueError("a layout says what is given and the symmetry, so neither can be stated")
    if layout:
        context = _given_as_before(table, layout)

    sieve, taken = _Sieve(table), [*context, *left, *weighing]
    parts = _factors(
        sieve, found, layout, _indices(table, angles), taken + grouping, phase, symmetry
    )
    inside = [k for factor in parts for k in factor.columns]
    if twice := [k for k in inside if inside.count(k) > 1 or k in taken]:
        raise DataError(table.source, f"{heading(table, twice[0])} is given two roles")
    parts, symmetry = (parts, layout["symmetry"]) if layout else _symmetry(table, parts, symmetry)

    for factor in parts:
        _drop_unusable(sieve, factor, bool(layout))
    described = layout["given"] if layout else [_describe(table, k, k in named) for k in context]
    every = _given(sieve, context, described)
    heavy = _weights(sieve, weighing) if weighing else None
    heavy = _weights_as_before(table, layout) if layout and not weighing else heavy
    codes = _groups(sieve, grouping) if grouping else None

    kept, usable = sieve.kept, table.take(sieve.kept)
    points, entries = _points(usable, parts)
    values = {}
    for count, (k, column, entry) in enumerate(zip(context, every, described), 1):
        role = f"given {count}" if len(context) > 1 else "given"
        values[entry["name"]] = _settle(table, role, k, column[kept], entry)
    if found and not (grouping or is_ungrouped or layout):
        codes = crystals.regions(usable)
    layout = layout or {
        "factors": entries,
        "given": described,
        "weights": next(({"name": heading(table, k), "number": k + 1} for k in weighing), None),
        "symmetry": symmetry,
        "header": bool(table.names),
        "width": table.width,
    }
    heavy = None if heavy is None else heavy[kept]
    return PointTable(points, usable, values, heavy, codes, symmetry, kept, layout, table, entries)


def read_points(
    path: str | PathLike[str],
    *,
    angles: Names = (),
    given: Names = (),
    categories: Names = (),
    ignore: Names = (),
    weights: str | int | None = None,
    groups: Names | None = None,
    phase: str | int | None = None,
    symmetry: str | None = None,
    layout: Mapping[str, Any] | None = None,
    quaternion_order: QuaternionOrder | None = None,
    **options: Unpack[Options],
) -> PointTable:
    """Read a table, or a .ctf or .ang map, as points of the space that its columns make up.

    A place, directions, rotations and ``angles`` are its factors, in that order. Rows that lack a
    part are left out, and counted aloud. A column is a name, or a number from 1.

    Args:
        angles: the columns of a torus. They are in degrees, unless the file or an option says not.
        given: columns of numbers or words that the points depend on.
        categories: more such columns, whose numbers are only names.
        ignore: columns that are no part of a point, whatever their names.
        weights: the column that says how much each row counts.
        groups: the columns that say which rows belong together, such as one subject's. A map's
            groups are squares of it, unless this is ``"none"``.
        phase: a map's phase, by name or number.
        symmetry: of the rotation, as `geometry.symmetry.group` names it, or a crystal system such
            as ``"cubic"``; ``"axis"`` for a direction without a sign, or for one such angle, whose
            points are then twice the angle; or ``"none"``. A map's is its phase's Laue class.
        layout: another table's, or a model's, to read this one in the same way. A row with a new
            category or a stray fault is then left out too.
        quaternion_order: for files whose header does not say which column is w.
        options: those of `read_trajectories`.
    """
    return points_of(
        *crystals.read_map_or_table(str(path), Stated(quaternion_order, **options)),
        angles=angles,
        given=given,
        categories=categories,
        ignore=ignore,
        weights=weights,
        groups=groups,
        phase=phase,
        symmetry=symmetry,
        layout=None if layout is None else dict(layout),
    )
