"""EBSD maps in Oxford's .ctf and EDAX's .ang format: their phases, and the crystals' axes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int

from manijax._core.errors import DataError
from manijax.data.names import parse, plain_name, printable
from manijax.data.options import Stated
from manijax.data.table import Table
from manijax.data.table_files import first_lines, table_of
from manijax.data.text import Text

_LAUE = ("-1", "2/m", "mmm", "4/m", "4/mmm", "-3", "-3m", "6/m", "6/mmm", "m-3", "m-3m")
_EDAX = dict(zip(("1", "2", "22", "4", "42", "3", "32", "6", "62", "23", "43"), _LAUE))
_EDAX |= {"20": "12/m1", "222": "mmm", "422": "4/mmm", "622": "6/mmm", "432": "m-3m"}
_EDAX |= {"321": "-3m", "312": "-31m", "m3m": "m-3m", "m3": "m-3"}
# Each crystal system's highest class, which most of its materials have.
SYSTEMS = {"triclinic": "-1", "monoclinic": "12/m1", "orthorhombic": "mmm", "tetragonal": "4/mmm"}
SYSTEMS |= {"trigonal": "-3m", "hexagonal": "6/mmm", "hcp": "6/mmm"}
SYSTEMS |= dict.fromkeys(("cubic", "fcc", "bcc"), "m-3m")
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


def is_laue_class(symmetry: str) -> bool:
    return symmetry in (*_LAUE, *_EDAX, *_EDAX.values(), "-3m1", "112/m")


def laue_class(symmetry: str) -> str:
    """One name for each class, whichever way its axes lie."""
    settings = {"-3m1": "-3m", "-31m": "-3m", "12/m1": "2/m", "112/m": "2/m"}
    return settings.get(name := _EDAX.get(symmetry, symmetry), name)


def to_file_axes(lattice: Sequence[float], x_along: str) -> Float[np.ndarray, "3 3"]:
    """The rotation from a crystal's axes with x along a and z along c*, to those of a file.

    A file with x along a* has z along c.
    """
    if x_along == "a":
        return np.eye(3)
    alpha, beta, gamma = np.radians(lattice[3:])
    b = np.array([np.cos(gamma), np.sin(gamma), 0])
    c = np.array([np.cos(beta), (np.cos(alpha) - np.cos(beta) * b[0]) / b[1], 0])
    c[2] = np.sqrt(1 - c @ c)
    x = np.cross(b, c) / np.linalg.norm(np.cross(b, c))
    return np.stack([x, np.cross(c, x), c])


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
            laue = dict(zip(map(str, range(1, 12)), _LAUE)).get(code.strip(), f"code {code!r}")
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
            laue = _EDAX.get(code, code if is_laue_class(code) else f"code {code!r}")
            known = int(number) if number.isdecimal() else len(phases) + 1
            phases.append(_phase(source, line, known, name or f"phase {known}", laue, value))
            said = {}
    return phases


def _read_ctf(text: Text, stated: Stated, lines: Sequence[str]) -> tuple[Table, CrystalMap]:
    skip = next((k for k, line in enumerate(lines) if re.match(r"Phase\s+X\s+Y\s", line)), None)
    if skip is None:
        raise DataError(text.source, "is a .ctf file with no line of names: Phase, X, Y and so on")
    phases, table = _ctf_phases(text.source, lines[:skip]), table_of(text, stated, skip)
    numbers = table.numbers([table.index("Phase")])[:, 0].astype(int)
    euler = [table.index(f"Euler{k}") for k in "123"]
    return table, CrystalMap(phases, np.where(numbers == 0, -1, numbers), euler, "deg", "a*")


def _read_ang(text: Text, stated: Stated, above: Sequence[str]) -> tuple[Table, CrystalMap]:
    phases, table = _ang_phases(text.source, above), table_of(text, stated, len(above))
    if table.width < len(_ANG_COLUMNS):
        cause = f"has {table.width} columns, where an .ang file has {', '.join(_ANG_COLUMNS)}"
        raise DataError(text.source, cause, int(table.lines[0]))
    unit = stated.angle_unit or "rad"
    names = [parse(name, unit if k < 3 else "") for k, name in enumerate(_ANG_COLUMNS)]
    table = replace(table, names=names)
    numbers = table.numbers([7])[:, 0].astype(int)
    # OIM marks a point that it could not index by a confidence of -1, or by angles of 4π.
    is_marked = np.all([np.abs(table.values(k) - 4 * np.pi) < 1e-2 for k in range(3)], 0)
    numbers[is_marked | (table.values(6) == -1) | (numbers < 0)] = -1
    # It writes 0 for the phase of a map that has but one. Among others, 0 is no phase.
    if 0 not in (phase.number for phase in phases):
        numbers[numbers == 0] = phases[0].number if len(phases) == 1 and numbers.max() < 1 else -1
    return table, CrystalMap(phases, numbers, [0, 1, 2], "rad", "a")


def read_map_or_table(path: str, stated: Stated) -> tuple[Table, CrystalMap | None]:
    """A file's rows, and what its header says of them if it is a map, which its content tells."""
    text = Text.of(path, stated.encoding)
    lines = first_lines(text)
    count = next((k for k, line in enumerate(lines) if line.strip()[:1] not in "#"), len(lines))
    if any(line.startswith("Channel Text File") for line in lines[:3]):
        table, found = _read_ctf(text, stated, lines)
    elif any(re.match(r"\s*#\s*LatticeConstants", line) for line in lines[:count]):
        table, found = _read_ang(text, stated, lines[:count])
    else:
        return table_of(text, stated), None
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
        raise DataError(source, f"{cause}: give --phase with a name or a number{listing(found)}")
    return chosen[0]


def regions(table: Table) -> Int[np.ndarray, " rows"] | None:
    """Each point's square of the map. Neighbours share a grain, so are held out together."""
    columns = [table.index("x"), table.index("y")]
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
    table.explain("groups", columns, why)
    return groups
