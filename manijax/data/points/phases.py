"""The phases of an EBSD map: choosing one, its crystals as a factor, and squares to hold out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Int

from manijax._core.errors import DataError, option
from manijax.data.points.crystals import is_laue_class, laue_class, to_file_axes
from manijax.data.points.row_filter import RowFilter
from manijax.data.schema import per_base, plain_name
from manijax.data.schema.layout import Crystal, Factor
from manijax.data.tabular import Table

NOT_INDEXED = -1
_REGIONS = 25
_MOST_LISTED = 30


@dataclass(frozen=True)
class Phase:
    """``lattice`` is a, b, c, alpha, beta and gamma. A text export states only the name."""

    number: int
    name: str
    laue: str = ""
    lattice: tuple[float, ...] = ()

    def __str__(self) -> str:
        return f"{self.name} ({self.laue})" if self.laue else self.name


@dataclass(frozen=True, eq=False)
class CrystalMap:
    """Each row's phase, by its number, and the ``column`` that says so.

    Where the format fixes them, ``euler`` has the columns of Bunge's angles, in ``unit``, and
    ``x_along`` the crystal's axis along x. A text export's rotation is read as any table's.
    """

    phases: Sequence[Phase]
    numbers: Int[np.ndarray, " rows"]
    column: int | None
    euler: tuple[int, ...] = ()
    unit: str = ""
    x_along: str = ""

    def count(self, phase: Phase) -> int:
        return int((self.numbers == phase.number).sum())

    @property
    def present(self) -> list[Phase]:
        numbers = set(np.unique(self.numbers).tolist())
        return [phase for phase in self.phases if phase.number in numbers]


def _choose(source: str, found: CrystalMap, wanted: str | int | None) -> Phase:
    """By its number, its name or the start of its name; or else the only one that has points."""
    if not (present := found.present):
        raise DataError(source, "has no indexed points")
    chosen = present
    cause = "has several phases"
    if wanted is not None:
        name = plain_name(str(wanted))
        exact = [one for one in found.phases if name in (str(one.number), plain_name(one.name))]
        begun = [one for one in present if plain_name(one.name).startswith(name)]
        chosen = [one for one in exact or begun if one in present]
        cause = f"has {'several phases named' if chosen else 'no points of the phase'} {wanted!r}"
    if len(chosen) != 1:
        shown = found.phases[:_MOST_LISTED]
        lines = "".join(f"\n  {one.number}  {one}: {found.count(one):,} points" for one in shown)
        raise DataError(source, f"{cause}: give {option('phase')} with a name or a number{lines}")
    return chosen[0]


def _keep_indexed(rows: RowFilter, found: CrystalMap) -> None:
    rows.drop(found.numbers == NOT_INDEXED, "point(s) that are not indexed", where=False)


def keep_phase(
    rows: RowFilter, found: CrystalMap, wanted: str | int | None, fitted: Crystal | None
) -> Phase:
    """Leave out the rows of all phases but one. ``fitted`` is a model's, which it must be like."""
    table = rows.table
    if wanted is None and fitted and len(found.present) > 1:
        wanted = fitted.phase or None
    phase = _choose(table.source, found, wanted)
    if fitted and phase.laue and laue_class(fitted.laue) != laue_class(phase.laue):
        other = f"{fitted.phase or 'a crystal'} ({fitted.laue})"
        raise table.header.error(f"holds {phase}, but the model is of {other}")
    if fitted and fitted.phase and plain_name(fitted.phase) != plain_name(phase.name):
        table.doubt(f"it holds {phase.name}, and the model is of {fitted.phase}")
    _keep_indexed(rows, found)
    rows.drop(found.numbers != phase.number, "point(s) of other phases", where=False)
    about = phase.name
    if phase.laue:
        axes = "x along a, z along c*" if found.x_along == "a" else "x along a*, z along c"
        about += f", of Laue class {phase.laue}; the file has {axes}"
    table.note("phase", about, [] if found.column is None else [found.column])
    return phase


def _check_unit(rows: RowFilter, found: CrystalMap) -> None:
    table = rows.table
    largest = max(np.nanmax(np.abs(table.values(k)[rows.kept]), initial=0) for k in found.euler)
    is_small = largest <= 2 * math.pi + 0.1
    is_odd = is_small and rows.kept.sum() > 20 if found.unit == "deg" else not is_small
    if is_odd and largest and not table.options.angle_unit:
        cause = f"its format has angles in {found.unit}, but the largest is {largest:.4g}"
        choices = " or ".join(option("angle_unit", unit) for unit in ("deg", "rad"))
        raise table.header.error(f"{cause}: give {choices}")


def crystal_factor(
    rows: RowFilter, found: CrystalMap, phase: Phase, like: Factor | None, symmetry: str | None
) -> Factor:
    """The orientations of a .ctf or .ang file's phase. ``like`` is a model's rotation."""
    table = rows.table
    if not (is_laue_class(phase.laue) or symmetry or like):
        cause = (
            f"the symmetry of {phase.name}, {phase.laue or 'unstated'}, is not one that is known"
        )
        raise table.header.error(f"{cause}: give {option('symmetry')}, which may be none")
    _check_unit(rows, found)
    x_along = found.x_along
    if like and not (like.crystal and like.crystal.x_along):
        x_along = "a"
        if not np.allclose(to_file_axes(phase.lattice, found.x_along), np.eye(3)):
            table.doubt("the model's table is taken to have had the crystal's x along a*, as here")
    return Factor(
        "crystal",
        "angles",
        found.euler,
        "by the format",
        per_radian=(per_base(found.unit, "angle") or 1,) * 3,
        sequence="ZXZ",
        crystal=Crystal(phase.laue, phase.name, phase.lattice, x_along),
    )


def of_export(
    rows: RowFilter,
    found: CrystalMap,
    factors: Sequence[Factor],
    wanted: str | int | None,
    fitted: Crystal | None,
    is_one_phase: bool,
) -> list[Factor]:
    """A text export's factors, whose Euler angles are Bunge's, with the phase that is kept."""
    name = ""
    if is_one_phase:
        name = keep_phase(rows, found, wanted, fitted).name
    else:
        _keep_indexed(rows, found)
    result = []
    for factor in factors:
        if factor.form == "angles" and not (factor.roles or factor.sequence):
            factor = replace(factor, sequence="ZXZ")
        if factor.crystal:
            factor = replace(factor, crystal=replace(factor.crystal, phase=name))
        result.append(factor)
    return result


def regions(table: Table) -> Int[np.ndarray, " rows"] | None:
    """Each point's square of the map. Neighbours share a grain, so are held out together."""
    found = [table.header.find(axis, f"{axis}(pos|position|um)") for axis in "xy"]
    columns = [k for k in found if k is not None]
    if len(columns) < 2:
        return None
    xy = table.numbers(columns)
    xy -= xy.min(0)
    size = xy.max(0)
    side = max(np.sqrt(size.prod() / _REGIONS), size.max() / _REGIONS)
    if not side:
        return None
    # Stretched to fit the map, so that no sliver is left at its edge.
    counts = np.maximum(np.round(size / side), 1)
    cell = np.minimum(xy * counts // np.maximum(size, 1e-300), counts - 1)
    groups = np.unique(cell[:, 0] * counts[1] + cell[:, 1], return_inverse=True)[1]
    squares = f"{groups.max() + 1} squares of the map, about {side:.3g} wide"
    table.note("groups", f"{squares}, as neighbours share a grain", columns)
    return groups
