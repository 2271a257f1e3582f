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
from manijax.data.tabular import Mask, Table, Text, read_table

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
_NO_PHASE = re.compile("|n(ot|on)?indexed|unindexed|zerosolutions?|nan?")
_UNLISTED = "its phase is not among those of the header"
# The trigonal space groups whose half turns are about a*, and not a.
_ABOUT_A_STAR = {"149", "151", "153", "157", "159", "162", "163"}
_ANG_COLUMNS = ("phi1 [rad]", "Phi [rad]", "phi2 [rad]", "x", "y", "IQ", "CI", "phase")
_SHORT = {"imagequality": "IQ", "confidenceindex": "CI", "phaseid": "phase", "phaseindex": "phase"}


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


def _euler_columns(header: Header) -> tuple[int, ...]:
    """Those that are named as Bunge's or as Oxford's, if any are."""
    for names in _EULER:
        found = [header.given.get(name) or header.find_all(f"{name}(deg|rad)?") for name in names]
        if all(found):
            return tuple(columns[0] for columns in found)
    return ()


def _phase_column(header: Header) -> int | None:
    if "phase" in header.given:
        return next(iter(header.given["phase"]), None)
    return header.find(*_PHASE)


def _marked(table: Table, euler: Sequence[int]) -> Mask:
    """OIM marks a point that it could not index by a confidence of -1, or by angles of 4π."""
    marked = np.zeros(len(table), bool)
    if euler:
        marked |= np.all([np.abs(table.values(k) - 4 * np.pi) < 1e-2 for k in euler], 0)
    if (confidence := table.header.find("ci")) is not None:
        marked |= table.values(confidence) == -1
    return marked


def _is_identity(table: Table, euler: Sequence[int]) -> Mask:
    return np.all([np.ones(len(table), bool), *(table.values(k) == 0 for k in euler)], 0)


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


def _other_phase_columns(table: Table, column: int, phases: Sequence[Phase]) -> list[int]:
    """The later columns that hold nothing but the numbers of the header's phases."""
    listed = [NOT_INDEXED, 0, *(phase.number for phase in phases)]
    later = range(column + 1, table.header.width)
    return [k for k in later if k in table.header.words or np.isin(table.values(k), listed).all()]


def _count_phases(table: Table, column: int) -> int:
    if column in table.header.words:
        return len(set(table.text(column)))
    values = table.values(column)
    return len(np.unique(values[values > 0]))


def _numbers(table: Table, column: int, phases: list[Phase]) -> Numbers:
    """Each row's phase as it is written. A number that can be no phase's is refused."""
    header = table.header
    if column in header.words:
        return _named_numbers(table, column, phases)
    table.refuse_cells(column, table.faulty(column))
    values = np.nan_to_num(table.values(column), nan=NOT_INDEXED).clip(NOT_INDEXED, 2**31)
    is_wrong = values != np.round(values)
    cause = "its phase is no whole number"
    if phases:
        is_wrong = ~np.isin(values, [NOT_INDEXED, 0, *(phase.number for phase in phases)])
        cause = _UNLISTED
    if is_wrong.any():
        others = _other_phase_columns(table, column, phases) if phases else []
        choices = " or ".join(header.option({"phase": k}) for k in [*others, None])
        table.refuse(is_wrong, f"{cause}: if column {column + 1} is not the phase, give {choices}")
    return values.astype(int)


def exported_map(table: Table) -> CrystalMap | None:
    """The phases of a table that has a column of them, and does not say what they are.

    Phase 0 is not indexed where its angles are 0, as Oxford has it. Other programs count from 0.
    """
    column = _phase_column(table.header)
    if column is None:
        return None
    euler = _euler_columns(table.header)
    phases: list[Phase] = []
    numbers = _numbers(table, column, phases)
    numbers[_marked(table, euler) | (numbers == 0) & _is_identity(table, euler)] = NOT_INDEXED
    phases = phases or [Phase(k, f"phase {k}") for k in np.unique(numbers[numbers >= 0]).tolist()]
    return CrystalMap(phases, numbers, column)


def _read_ctf(text: Text, options: Options, lines: Sequence[str]) -> tuple[Table, CrystalMap]:
    skip = next((k for k, line in enumerate(lines) if re.match(r"Phase\s.*Euler1", line)), None)
    if skip is None:
        raise DataError(text.source, "is a .ctf file with no line of names: Phase, X, Y and so on")
    phases = _ctf_phases(text.source, lines[:skip])
    if not phases:
        raise DataError(text.source, "is a .ctf file that lists no phases")
    table = read_table(text, options, skip=skip)
    column = table.header.index("Phase")
    numbers = table.numbers([column])[:, 0]
    table.refuse(~np.isin(numbers, range(len(phases) + 1)), _UNLISTED)
    numbers = np.where(numbers == 0, NOT_INDEXED, numbers).astype(int)
    euler = tuple(table.header.index(name) for name in _EULER[1])
    return table, CrystalMap(phases, numbers, column, euler, "deg", "a*")


def _ang_numbers(
    table: Table, column: int | None, phases: list[Phase], is_declared: bool
) -> Numbers:
    header = table.header
    if column is None:
        if len(phases) > 1:
            raise header.error(f"has several phases: give {header.option({'phase': 'COLUMN'})}")
        return np.full(len(table), phases[0].number)
    numbers = _numbers(table, column, phases)
    if len(phases) > 1 and not is_declared and _count_phases(table, column) < 2:
        others = _other_phase_columns(table, column, phases)
        if others := [k for k in others if _count_phases(table, k) > 1]:
            choices = " or ".join(header.option({"phase": k}) for k in [*others, column])
            cause = f"column {column + 1} has one phase, and column {others[0] + 1} several"
            raise header.error(f"{cause}: say which is the phase, with {choices}")
    listed = [phase.number for phase in phases]
    if 0 in listed:
        return numbers
    # OIM writes 0 for the phase of a map that has but one. Among others, 0 is no phase.
    if len(phases) == 1 and numbers.max() < 1:
        return np.where(numbers == 0, listed[0], numbers)
    euler = _euler_columns(header)
    is_solved = (numbers == 0) & ~_marked(table, euler) & ~_is_identity(table, euler)
    if max(listed) not in numbers:
        cause = f"a point of phase 0 has angles, and none is of phase {max(listed)}"
        table.refuse(is_solved, f"{cause}: if the rows count from 0, count so in the header too")
    return np.where(numbers == 0, NOT_INDEXED, numbers)


def _read_edax(
    text: Text, options: Options, above: Sequence[str]
) -> tuple[Table, CrystalMap | None]:
    phases = _ang_phases(text.source, above)
    declared = [_SHORT.get(plain_name(name), name) for name in _declared_names(above)]
    table = read_table(text, options, skip=len(above))
    width = table.header.width
    if width < (len(declared) or len(_ANG_COLUMNS) - 1):
        cause = f"has {width} columns, where it should have {', '.join(declared or _ANG_COLUMNS)}"
        raise DataError(text.source, cause, int(table.lines[0]))
    if declared or not table.header.is_named:
        table = table.named(declared or _ANG_COLUMNS[:width])
    header = table.header
    euler = _euler_columns(header)
    if not (phases and euler):
        return table, exported_map(table)
    column = _phase_column(header)
    numbers = _ang_numbers(table, column, phases, bool(declared) or "phase" in header.given)
    numbers[_marked(table, euler)] = NOT_INDEXED
    unit = "deg" if header.names[euler[0]].unit == "deg" else "rad"
    return table, CrystalMap(phases, numbers, column, euler, unit, "a")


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
    signature = r"(?im)^\s*#\s*(LatticeConstants|Column[ _](\d+(-\d+)?|headers):.*\bphi1\b)"
    if suffix == ".ang" or re.search(signature, "".join(lines[:count])):
        return _read_edax(text, options, lines[:count])
    table = read_table(text, options)
    is_export = "phase" in table.header.given or _euler_columns(table.header)
    return table, exported_map(table) if is_export else None
