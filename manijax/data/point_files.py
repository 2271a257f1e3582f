"""A table or an EBSD map as points of one space, with what a density is given beside them."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Unpack

import numpy as np
from jaxtyping import Bool, Float, Int

from manijax._core.errors import DataError
from manijax.data import contexts, crystals, matching, point_reading, spaces, symmetries, weighing
from manijax.data.crystals import CrystalMap
from manijax.data.factors import ROTATIONS, Entry, Factor, Layout, heading
from manijax.data.observations import Observations
from manijax.data.options import Names, Options, PointOptions, QuaternionOrder, Stated
from manijax.data.sieve import Sieve, drop_unusable
from manijax.data.table import Table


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


def _indices(table: Table, names: Names | None) -> list[int]:
    listed = [names] if isinstance(names, str | int) else names or ()
    found = []
    for name in map(str, listed):
        is_list = "," in name and name not in (heading(table, k) for k in range(table.width))
        for part in name.split(",") if is_list else [name]:
            number = part.removeprefix("column_")
            found += table.indices(number if number.isdecimal() and not table.names else part)
    return found


def _factors(
    sieve: Sieve,
    found: CrystalMap | None,
    layout: Layout,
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
            return matching.match(table, layout, angles, taken)
        return spaces.find(table, angles, taken)
    if angles:
        raise DataError(table.source, "holds crystals, whose Euler angles need no --angles")
    if layout and [entry["form"] in ROTATIONS for entry in layout["factors"]] != [True]:
        kinds = " and ".join(entry["kind"] for entry in layout["factors"])
        raise DataError(table.source, f"holds crystals, but the model is of: {kinds}")
    like = layout["factors"][0] if layout else None
    return [symmetries.of_phase(sieve, found, phase, like, symmetry)]


def points_of(
    table: Table, found: CrystalMap | None, **options: Unpack[PointOptions]
) -> PointTable:
    """`read_points`, of a file that has been read."""
    table.require_words()
    groups, symmetry = options.get("groups"), options.get("symmetry")
    layout = dict(options.get("layout") or {})
    is_ungrouped = groups in ("none", ("none",), ["none"])
    angles, given = _indices(table, options.get("angles")), _indices(table, options.get("given"))
    named, left = _indices(table, options.get("categories")), _indices(table, options.get("ignore"))
    weighted = _indices(table, options.get("weights"))
    grouping = [] if is_ungrouped else _indices(table, groups)
    context = list(dict.fromkeys(given + named))
    if layout and (context or symmetry):
        raise ValueError("a layout says what is given and the symmetry, so neither can be stated")
    context = contexts.as_before(table, layout) if layout else context

    sieve, taken = Sieve(table), [*context, *left, *weighted]
    parts = _factors(sieve, found, layout, angles, taken + grouping, options.get("phase"), symmetry)
    inside = [k for factor in parts for k in factor.columns]
    if twice := [k for k in inside if inside.count(k) > 1 or k in taken]:
        raise DataError(table.source, f"{heading(table, twice[0])} is given two roles")
    if layout:
        symmetry = layout["symmetry"]
    else:
        parts, symmetry = symmetries.settled(table, parts, symmetry)

    for factor in parts:
        drop_unusable(sieve, factor, bool(layout))
    described = (
        layout["given"] if layout else [contexts.describe(table, k, k in named) for k in context]
    )
    names = [entry["name"] for entry in described]
    if alike := [name for name in names if names.count(name) > 1]:
        raise DataError(table.source, f"two given columns are named {alike[0]!r}: rename one")
    every = contexts.read(sieve, context, described)
    heavy = weighing.read_weights(sieve, weighted) if weighted else None
    heavy = weighing.weights_as_before(table, layout) if layout and not weighted else heavy
    codes = weighing.read_groups(sieve, grouping) if grouping else None

    kept, usable = sieve.kept, table.take(sieve.kept)
    points, entries = point_reading.read(usable, parts)
    values = {}
    for count, (k, column, entry) in enumerate(zip(context, every, described), 1):
        role = f"given {count}" if len(context) > 1 else "given"
        values[entry["name"]] = contexts.settle(table, role, k, column[kept], entry)
    if found and not (grouping or is_ungrouped or layout):
        codes = crystals.regions(usable)
    layout = layout or {
        "factors": entries,
        "given": described,
        "weights": next(({"name": heading(table, k), "number": k + 1} for k in weighted), None),
        "symmetry": symmetry,
        "header": bool(table.names),
        "width": table.width,
    }
    heavy = None if heavy is None else heavy[kept]
    return PointTable(points, usable, values, heavy, codes, symmetry, kept, layout, table, entries)


def read_points(
    path: str | PathLike[str],
    *,
    quaternion_order: QuaternionOrder | None = None,
    **options: Unpack[PointOptions],
) -> PointTable:
    """Read a table, or a .ctf or .ang map, as points of the space that its columns make up.

    A place, directions, rotations and ``angles`` are its factors, in that order. Rows that lack a
    part are left out, and counted aloud. A column is a name, or a number from 1. The options
    of `read_trajectories` may join these.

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
    """
    own = PointOptions.__optional_keys__ - Options.__optional_keys__
    reading: dict[str, Any] = {name: value for name, value in options.items() if name not in own}
    table, found = crystals.read_map_or_table(str(path), Stated(quaternion_order, **reading))
    return points_of(table, found, **options)
