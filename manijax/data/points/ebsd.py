"""EBSD files: Oxford's .ctf, EDAX's .ang and grain files, and text exports with phases."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Int

from manijax._core.errors import DataError
from manijax._core.text import printable
from manijax.data.points.crystals import EDAX, LAUE, is_laue_class
from manijax.data.points.phases import NOT_INDEXED, CrystalMap, Phase
from manijax.data.schema import Header, Options, plain_name
from manijax.data.tabular import Table, Text, read_table

Numbers = Int[np.ndarray, " rows"]

_UNREAD = {
    **dict.fromkeys([".cpr", ".crc"], "an Oxford Channel 5 project"),
    **dict.fromkeys([".h5oina", ".oip", ".oipx", ".ebsp"], "an Oxford AZtec file"),
    **dict.fromkeys([".osc", ".oh5", ".edaxh5", ".up1", ".up2"], "an EDAX OIM file"),
    ".bcf": "a Bruker Esprit file",
    ".dream3d": "a DREAM.3D file",
}
_EULER = (("phi1", "phi", "phi2"), ("euler1", "euler2", "euler3"))
_PHASE = ("phase(id|index|number|no)?", "phase(name)?s?", "mineral")
_IS_EDAX = re.compile(r"(?im)^\s*#\s*(LatticeConstants|Column[ _](\d+(-\d+)?|headers):.*\bphi1\b)")
_NO_PHASE = re.compile("|n(ot|on)?indexed|unindexed|zerosolutions?|nan?")
# The trigonal space groups whose half turns are about a*, and not a.
_ABOUT_A_STAR = {"149", "151", "153", "157", "159", "162", "163"}
_ANG_COLUMNS = ("phi1 [rad]", "Phi [rad]", "phi2 [rad]", "x", "y", "IQ", "CI", "phase")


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


def _ctf_phases(source: str, above: Sequence[str]) -> list[Phase]:
    start = next((k for k, line in enumerate(above) if re.match(r"Phases\s", line)), len(above))
    codes = {str(code): laue for code, laue in enumerate(LAUE, 1)} | {"2": "12/m1"}
    phases: list[Phase] = []
    for line, text in enumerate(above[start + 1 :], start + 2):
        if not text.strip():
            continue
        cells = [cell.strip() for cell in text.split("\t")] + [""] * 4
        lengths, angles, name, code, space_group = cells[:5]
        laue = codes.get(code, f"code {code!r}")
        if laue == "-3m" and space_group in _ABOUT_A_STAR:
            laue = "-31m"
        phases.append(_phase(source, line, len(phases) + 1, name, laue, f"{lengths};{angles}"))
    return phases


def _ang_phases(source: str, above: Sequence[str]) -> list[Phase]:
    phases: list[Phase] = []
    said: dict[str, str] = {}
    for line, text in enumerate(above, 1):
        if not (pair := re.match(r"[#\s]*(\w+):?(.*)", text)):
            continue
        said[pair[1]] = pair[2].strip()
        if pair[1] != "LatticeConstants":
            continue
        number = int(said["Phase"]) if said.get("Phase", "").isdecimal() else len(phases) + 1
        name = said.get("MaterialName") or said.get("Formula") or f"phase {number}"
        code = said.get("Symmetry", "")
        laue = EDAX.get(code, code if is_laue_class(code) else f"code {code!r}")
        phases.append(_phase(source, line, number, name, laue, pair[2]))
        said = {}
    return phases


def _declared_names(above: Sequence[str]) -> list[str]:
    """From ``COLUMN_HEADERS: phi1, PHI, ...``, or from a ``Column 1-3: phi1, ...`` for each."""
    text = "".join(above)
    names: dict[int, str] = {}
    for first, last, about in re.findall(r"(?m)^#\s*Column (\d{1,3})(?:-(\d{1,3}))?:(.*)", text):
        columns = range(int(first), int(last or first) + 1)
        lists = [part.split(",") for part in re.split(r"[()\[\]]", about)]
        found = next((part for part in lists if len(part) == len(columns)), [""] * len(columns))
        unit = re.search(r"\b(rad)ians|\b(deg)rees", about)
        suffix = f" [{unit[1] or unit[2]}]" if unit else ""
        names |= {k: name.strip() + suffix for k, name in zip(columns, found) if name.strip()}
    if names:
        return [names.get(k, "") for k in range(1, max(names) + 1)]
    listed = re.search(r"(?im)^#\s*column[_ ](?:headers|names):(.*)", text)
    titles = [title.strip() for title in listed[1].split(",")] if listed else []
    is_degrees = re.search(r"(?im)^#\s*column_units:\s*deg", text)
    return [f"{title} [{'deg' if is_degrees else 'rad'}]" for title in titles[:3]] + titles[3:]


def _euler_columns(header: Header) -> list[int]:
    """Those that are named as Bunge's or as Oxford's, if any are."""
    for names in _EULER:
        found = [header.given.get(name) or header.find_all(f"{name}(deg|rad)?") for name in names]
        if all(found):
            return [columns[0] for columns in found]
    return []


def _angles_are(table: Table, value: float) -> np.ndarray:
    is_near = [
        np.abs(table.values(k) - value) <= value / 1000 for k in _euler_columns(table.header)
    ]
    return np.all(is_near, 0) if is_near else np.full(len(table), value == 0)


def _phase_column(header: Header) -> int | None:
    if "phase" in header.given:
        return next(iter(header.given["phase"]), None)
    return header.find(*_PHASE)


def _named_numbers(table: Table, column: int, phases: list[Phase]) -> Numbers:
    """The numbers of phases that are written by name. A new name is added to ``phases``."""
    header = table.header
    # Cut at spaces, a name runs on into the columns that nothing names.
    is_last = not any(name.text for name in header.names[column + 1 :])
    cells = table.text(column)
    for k in range(column + 1, header.width) if is_last else ():
        cells = cells + " " + table.text(k)
    codes, names = pd.factorize(cells)
    known = {plain_name(phase.name): phase.number for phase in phases}
    numbers = []
    for name in names:
        if plain_name(name) not in known and not _NO_PHASE.fullmatch(plain_name(name)):
            known[plain_name(name)] = max(known.values(), default=0) + 1
            phases.append(Phase(known[plain_name(name)], printable(name.strip())))
        numbers.append(known.get(plain_name(name), NOT_INDEXED))
    return np.array(numbers)[codes]


def _numbers(table: Table, column: int | None, phases: list[Phase]) -> Numbers:
    """Each row's phase as it is written. A number that can be no phase's is refused."""
    header = table.header
    if column is None:
        if len(phases) > 1:
            raise header.error(f"has several phases: give {header.option({'phase': 'COLUMN'})}")
        numbers = np.full(len(table), phases[0].number)
    elif column in header.words:
        numbers = _named_numbers(table, column, phases)
    else:
        table.refuse_cells(column, table.faulty(column))
        values = np.nan_to_num(table.values(column), nan=NOT_INDEXED).clip(NOT_INDEXED, 2**31)
        numbers = values.astype(int)
        known = [NOT_INDEXED, 0, *(phase.number for phase in phases)] if phases else numbers
        choices = " or ".join(header.option({"phase": choice}) for choice in ("COLUMN", None))
        advice = f"if column {column + 1} is not the phase, give {choices}"
        table.refuse(~np.isin(values, known), f"its phase is none that the file has: {advice}")
    # OIM marks a point that it could not index by angles of 4π, or by a confidence of -1.
    numbers[_angles_are(table, 4 * np.pi)] = NOT_INDEXED
    if (confidence := header.find("ci|confidenceindex")) is not None:
        numbers[table.values(confidence) == -1] = NOT_INDEXED
    return numbers


def exported_map(table: Table) -> CrystalMap | None:
    """The phases of a table that has a column of them, and does not say what they are.

    Phase 0 is not indexed where its angles are 0, as Oxford has it. Other programs count from 0.
    """
    if (column := _phase_column(table.header)) is None:
        return None
    phases: list[Phase] = []
    numbers = _numbers(table, column, phases)
    numbers[(numbers == 0) & _angles_are(table, 0)] = NOT_INDEXED
    phases = phases or [Phase(k, f"phase {k}") for k in np.unique(numbers[numbers >= 0]).tolist()]
    if not phases:
        raise table.header.error("has no indexed points")
    return CrystalMap(phases, numbers, column)


def _read_ctf(text: Text, options: Options, lines: Sequence[str]) -> tuple[Table, CrystalMap]:
    skip = next((k for k, line in enumerate(lines) if re.match(r"Phase\s.*Euler1", line)), 0)
    if not (phases := _ctf_phases(text.source, lines[:skip])):
        raise DataError(text.source, "is a .ctf file that lacks its phases, or its line of names")
    table = read_table(text, options, skip=skip)
    numbers = _numbers(table, 0, phases)
    return table, CrystalMap(phases, np.where(numbers == 0, NOT_INDEXED, numbers), 0)


def _refuse_later_phases(table: Table, column: int, listed: Sequence[int]) -> None:
    """Only custom says that column 8 is the phase. Some programs put the fit there."""
    header = table.header
    for k in range(column, header.width):
        values = set(np.unique(table.values(k)).tolist()) - {NOT_INDEXED, 0}
        if len(values) > 1 and values <= set(listed):
            if k == column:
                return
            choices = " or ".join(header.option({"phase": choice}) for choice in (k, column))
            raise header.error(f"column {k + 1} seems to hold the phases: give {choices}")


def _edax_map(table: Table, phases: list[Phase], is_declared: bool) -> CrystalMap:
    column = _phase_column(table.header)
    listed = [phase.number for phase in phases]
    if len(phases) > 1 and column and not is_declared and "phase" not in table.header.given:
        _refuse_later_phases(table, column, listed)
    numbers = _numbers(table, column, phases)
    is_zero = (numbers == 0) & (0 not in listed)
    if len(listed) == 1 and numbers.max() < 1:
        # OIM writes 0 for the phase of a map that has but one. Among others, 0 is no phase.
        return CrystalMap(phases, np.where(is_zero, listed[0], numbers), column)
    if max(listed) not in numbers:
        cause = f"a point of phase 0 has angles, and none is of phase {max(listed)}"
        advice = "if the rows count from 0, count so in the header too"
        table.refuse(is_zero & ~_angles_are(table, 0), f"{cause}: {advice}")
    return CrystalMap(phases, np.where(is_zero, NOT_INDEXED, numbers), column)


def _read_edax(text: Text, options: Options, above: list[str]) -> tuple[Table, CrystalMap | None]:
    declared = _declared_names(above)
    table = read_table(text, options, skip=len(above))
    width = table.header.width
    if width < (len(declared) or len(_ANG_COLUMNS) - 1):
        cause = f"has {width} columns, where it should have {', '.join(declared or _ANG_COLUMNS)}"
        raise DataError(text.source, cause, int(table.lines[0]))
    if declared or not table.header.is_named:
        table = table.named(declared or _ANG_COLUMNS[:width])
    phases = _ang_phases(text.source, above)
    return table, _edax_map(table, phases, bool(declared)) if phases else exported_map(table)


def read_map_or_table(path: str, options: Options) -> tuple[Table, CrystalMap | None]:
    """A file's rows, and their phases if it is a map."""
    suffix = Path(path.lower().removesuffix(".gz")).suffix
    if suffix in _UNREAD:
        raise DataError(path, f"is {_UNREAD[suffix]}, which is not read: export it as .ctf or .ang")
    text = Text.of(path, options.encoding)
    lines = text.head()
    if any(line.startswith("Channel Text File") for line in lines[:3]):
        return _read_ctf(text, options, lines)
    count = next((k for k, line in enumerate(lines) if line.strip()[:1] not in "#"), len(lines))
    if suffix == ".ang" or _IS_EDAX.search("".join(lines[:count])):
        return _read_edax(text, options, lines[:count])
    table = read_table(text, options)
    is_export = "phase" in table.header.given or _euler_columns(table.header)
    return table, exported_map(table) if is_export else None
