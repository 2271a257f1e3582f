"""EBSD maps in Oxford's .ctf and EDAX's .ang format: their phases, and the crystals' axes."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from manijax._core.errors import DataError, option
from manijax._core.text import printable
from manijax.data.points.crystals import EDAX, LAUE, is_laue_class, laue_class, to_file_axes
from manijax.data.points.row_filter import RowFilter
from manijax.data.schema import Options, per_base, plain_name
from manijax.data.schema.layout import Crystal, Factor
from manijax.data.tabular import Table, Text, read_table

# The trigonal space groups whose half turns are about a*, and not a.
_ABOUT_A_STAR = {"149", "151", "153", "157", "159", "162", "163"}
_ANG_COLUMNS = ("phi1", "Phi", "phi2", "x", "y", "IQ", "CI", "phase")
_REGIONS = 25


@dataclass(frozen=True)
class Phase:
    """``lattice`` is a, b, c and then alpha, beta, gamma in degrees."""

    number: int
    name: str
    laue: str
    lattice: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class CrystalMap:
    """``numbers`` has each row's phase, or -1 where it was not indexed."""

    phases: Sequence[Phase]
    numbers: Int[np.ndarray, " rows"]
    euler: list[int]
    unit: str
    x_along: str

    def count(self, phase: Phase) -> int:
        return int((self.numbers == phase.number).sum())

    @property
    def present(self) -> list[Phase]:
        return [phase for phase in self.phases if self.count(phase)]


def _phase(source: str, line: int, number: int, name: str, laue: str, cell: str) -> Phase:
    try:
        lattice = tuple(float(word.replace(",", ".")) for word in re.split(r"[;\s]+", cell.strip()))
    except ValueError:
        lattice = ()
    cosines = np.cos(np.radians(lattice[3:]))
    if len(lattice) != 6 or not 1 - cosines @ cosines + 2 * cosines.prod() > 1e-6:
        raise DataError(source, f"phase {number} has no lattice of 3 lengths and 3 angles", line)
    is_oblique = np.abs(cosines) > 1e-4
    if laue in ("2/m", "12/m1") and is_oblique.any():
        # The half turn is about the one axis that is square to the others.
        laue = ("2/m11", "12/m1", "2/m")[np.abs(cosines).argmax()]
    elif laue in ("-3", "-3m") and is_oblique.all():
        laue += " on rhombohedral axes"
    return Phase(number, printable(name.strip()), laue, lattice)


def _ctf_phases(source: str, lines: Sequence[str]) -> list[Phase]:
    start = next((k for k, line in enumerate(lines) if re.match(r"Phases\s", line)), len(lines))
    phases: list[Phase] = []
    for line, text in enumerate(lines[start + 1 :], start + 2):
        if text.strip():
            lengths, angles, name, code, group, *_ = [*text.rstrip("\n").split("\t"), *[""] * 4]
            laue = dict(zip(map(str, range(1, 12)), LAUE)).get(code.strip(), f"code {code!r}")
            laue = "-31m" if laue == "-3m" and group.strip() in _ABOUT_A_STAR else laue
            laue = "12/m1" if laue == "2/m" else laue
            phases.append(_phase(source, line, len(phases) + 1, name, laue, f"{lengths};{angles}"))
    return phases


def _ang_phases(source: str, lines: Sequence[str]) -> list[Phase]:
    phases: list[Phase] = []
    said: dict[str, str] = {}
    for line, text in enumerate(lines, 1):
        key, value = [*text.lstrip("# \t").split(None, 1), "", ""][:2]
        key = key.rstrip(":")
        said[key] = value.strip()
        if key == "LatticeConstants":
            number = said.get("Phase", "")
            code, name = said.get("Symmetry", ""), said.get("MaterialName") or said.get("Formula")
            laue = EDAX.get(code, code if is_laue_class(code) else f"code {code!r}")
            known = int(number) if number.isdecimal() else len(phases) + 1
            phases.append(_phase(source, line, known, name or f"phase {known}", laue, value))
            said = {}
    return phases


def _read_ctf(text: Text, options: Options, lines: Sequence[str]) -> tuple[Table, CrystalMap]:
    skip = next((k for k, line in enumerate(lines) if re.match(r"Phase\s+X\s+Y\s", line)), None)
    if skip is None:
        raise DataError(text.source, "is a .ctf file with no line of names: Phase, X, Y and so on")
    phases, table = _ctf_phases(text.source, lines[:skip]), read_table(text, options, skip=skip)
    numbers = table.numbers([table.header.index("Phase")])[:, 0].astype(int)
    euler = [table.header.index(f"Euler{k}") for k in "123"]
    return table, CrystalMap(phases, np.where(numbers == 0, -1, numbers), euler, "deg", "a*")


def _read_ang(text: Text, options: Options, above: Sequence[str]) -> tuple[Table, CrystalMap]:
    phases, table = _ang_phases(text.source, above), read_table(text, options, skip=len(above))
    if table.header.width < len(_ANG_COLUMNS):
        cause = (
            f"has {table.header.width} columns, where an .ang file has {', '.join(_ANG_COLUMNS)}"
        )
        raise DataError(text.source, cause, int(table.lines[0]))
    unit = options.angle_unit or "rad"
    table = table.named(
        [f"{name} [{unit}]" if k < 3 else name for k, name in enumerate(_ANG_COLUMNS)]
    )
    numbers = table.numbers([7])[:, 0].astype(int)
    # OIM marks a point that it could not index by a confidence of -1, or by angles of 4π.
    is_marked = np.all([np.abs(table.values(k) - 4 * np.pi) < 1e-2 for k in range(3)], 0)
    numbers[is_marked | (table.values(6) == -1) | (numbers < 0)] = -1
    # It writes 0 for the phase of a map that has but one. Among others, 0 is no phase.
    if 0 not in (phase.number for phase in phases):
        numbers[numbers == 0] = phases[0].number if len(phases) == 1 and numbers.max() < 1 else -1
    return table, CrystalMap(phases, numbers, [0, 1, 2], "rad", "a")


def read_map_or_table(path: str, options: Options) -> tuple[Table, CrystalMap | None]:
    """A file's rows, and what its header says of them if it is a map, which its content tells."""
    text = Text.of(path, options.encoding)
    lines = text.head()
    count = next((k for k, line in enumerate(lines) if line.strip()[:1] not in "#"), len(lines))
    if any(line.startswith("Channel Text File") for line in lines[:3]):
        table, found = _read_ctf(text, options, lines)
    elif any(re.match(r"\s*#\s*LatticeConstants", line) for line in lines[:count]):
        table, found = _read_ang(text, options, lines[:count])
    else:
        return read_table(text, options), None
    listed = [-1, *(phase.number for phase in found.phases)]
    table.refuse(~np.isin(found.numbers, listed), "its phase is not among those of the header")
    return table, found


def listing(found: CrystalMap) -> str:
    return "".join(
        f"\n  {phase.number}  {phase.name} ({phase.laue}): {found.count(phase):,} points"
        for phase in found.phases
    )


def choose_phase(source: str, found: CrystalMap, wanted: str | int | None) -> Phase:
    """By its number, its name or the start of its name; or else the only one that has points."""
    if not (present := found.present):
        raise DataError(source, "has no indexed points")
    if wanted is None:
        chosen, cause = present, "has several phases"
    else:
        name = plain_name(str(wanted))
        chosen = [
            phase for phase in found.phases if name in (str(phase.number), plain_name(phase.name))
        ] or [phase for phase in present if plain_name(phase.name).startswith(name)]
        chosen = [phase for phase in chosen if phase in present]
        cause = f"has {'several phases named' if chosen else 'no points of the phase'} {wanted!r}"
    if len(chosen) != 1:
        raise DataError(
            source, f"{cause}: give {option('phase')} with a name or a number{listing(found)}"
        )
    return chosen[0]


def regions(table: Table) -> Int[np.ndarray, " rows"] | None:
    """Each point's square of the map. Neighbours share a grain, so are held out together."""
    columns = [table.header.index("x"), table.header.index("y")]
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
    why = (
        f"{groups.max() + 1} squares of the map, about {side:.3g} wide, as neighbours share a grain"
    )
    table.note("groups", why, columns)
    return groups


def phase_factor(
    rows: RowFilter,
    found: CrystalMap,
    wanted: str | int | None,
    like: Factor | None,
    symmetry: str | None,
) -> Factor:
    """A map's chosen phase. ``like`` is a model's rotation, whose phase it must be."""
    table = rows.table
    fitted = like.crystal if like else None
    if wanted is None and len(found.present) > 1 and fitted:
        wanted = fitted.phase or None
    phase = choose_phase(table.source, found, wanted)
    if fitted and laue_class(fitted.laue) != laue_class(phase.laue):
        other = f"{fitted.phase or 'a crystal'} ({fitted.laue})"
        raise table.header.error(f"holds {phase.name} ({phase.laue}), but the model is of {other}")
    if fitted and fitted.phase and plain_name(fitted.phase) != plain_name(phase.name):
        table.doubt(f"it holds {phase.name}, and the model is of {fitted.phase}")
    if not (is_laue_class(phase.laue) or symmetry or like):
        cause = f"the symmetry of {phase.name}, {phase.laue}, is not one that is known"
        raise table.header.error(f"{cause}: give {option('symmetry')}, which may be none")
    rows.drop(found.numbers < 0, "point(s) that are not indexed", where=False)
    rows.drop(found.numbers != phase.number, "point(s) of other phases", where=False)
    largest = max(np.nanmax(np.abs(table.values(k)[rows.kept]), initial=0) for k in found.euler)
    is_small = largest <= 2 * math.pi + 0.1
    is_odd = is_small and rows.kept.sum() > 20 if found.unit == "deg" else not is_small
    if is_odd and largest and not table.options.angle_unit:
        cause = f"its format has angles in {found.unit}, but the largest is {largest:.4g}"
        choices = " or ".join(option("angle_unit", unit) for unit in ("deg", "rad"))
        raise table.header.error(f"{cause}: give {choices}")
    x_along = found.x_along
    if like and not (fitted and fitted.x_along):
        x_along = "a"
        if not np.allclose(to_file_axes(phase.lattice, found.x_along), np.eye(3)):
            table.doubt("the model's table is taken to have had the crystal's x along a*, as here")
    axes = "x along a, z along c*" if found.x_along == "a" else "x along a*, z along c"
    table.note("phase", f"{phase.name}, of Laue class {phase.laue}; the file has {axes}")
    return Factor(
        "crystal",
        "angles",
        tuple(found.euler),
        "by the format",
        per_radian=(per_base(found.unit, "angle") or 1,) * 3,
        sequence="ZXZ",
        crystal=Crystal(phase.laue, phase.name, phase.lattice, x_along),
    )
