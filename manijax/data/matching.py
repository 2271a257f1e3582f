"""Where the columns of a model's table are in another: by name, by form or by position."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from manijax._core.errors import DataError
from manijax.data import roles, spaces, symmetries
from manijax.data.factors import ROTATIONS, Entry, Factor, Layout, axes, heading, of_rotation
from manijax.data.names import plain_name, without_unit
from manijax.data.table import Table

_CRYSTAL = ("phase", "laue", "lattice", "x_along")


def locate(table: Table, name: str) -> int | None:
    """The column of a name in a model's table: as it is, or in another case or another unit."""
    texts = [heading(table, k) for k in range(table.width)] if table.names else []
    spellings: list[Callable[[str], str]] = [
        str,
        lambda text: without_unit(text)[0],
        lambda text: plain_name(without_unit(text)[0]),
    ]
    for spell in spellings:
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
    return Factor(entry["kind"], entry["form"], columns, why, tuple(entry.get("roles", ())), entry)


def _family(form: str) -> str:
    return "rotation" if form in ROTATIONS else "direction" if form in ("vector", "trend") else form


def _matching(
    table: Table, layout: Layout, entry: Entry, angles: Sequence[int], taken: Collection[int]
) -> Factor:
    """A model's factor: as the user says, or by its names, or in another form, or by position."""
    family, names = _family(entry["form"]), ", ".join(entry["columns"])
    if family == "torus" and angles:
        if len(angles) != len(entry["columns"]):
            raise DataError(table.source, f"--angles must give one column for each of {names}")
        return _as_before(table, entry, list(angles), "given by --angles")
    named = [locate(table, name) for name in entry["columns"]]
    is_alone = [_family(other["form"]) for other in layout["factors"]].count(family) == 1
    is_told = is_alone and spaces.is_told(table, family)
    if None not in named and not is_told:
        return _as_before(table, entry, [k or 0 for k in named], "named as in the model")
    others = spaces.of_family(table, family, taken) if is_alone else []
    if len(others) == 1:
        numbers = [k + 1 for k in others[0].columns]
        is_same = named == list(others[0].columns) or numbers == entry["numbers"] and is_told
        is_same &= others[0].form == entry["form"]
        found = replace(others[0], like=entry if is_same else {})
        found = symmetries.as_crystal(table, found, entry["laue"]) if "laue" in entry else found
        if "x_along" not in found.crystal and not np.allclose(axes(entry), np.eye(3)):
            table.doubt("its crystals are taken to have x along a*, as in the model's .ctf file")
        return found
    if positions := by_position(table, layout):
        columns = [positions[number] for number in entry["numbers"]]
        if table.names or layout["header"]:
            listed = ", ".join(str(k + 1) for k in columns)
            table.doubt(f"columns {listed} were taken for the model's {names}, by position")
        return _as_before(table, entry, columns, "placed as in the model's table")
    option = "--angles" if family == "torus" else "--columns"
    lacking = ", ".join(name for name, k in zip(entry["columns"], named) if k is None)
    cause = f"lacks {lacking}, for the model's {entry['kind']}"
    raise DataError(table.source, f"{cause}: name the columns so, or give {option}")


def match(
    table: Table, layout: Layout, angles: Sequence[int], taken: Collection[int]
) -> list[Factor]:
    """The factors of a model's layout, in this table."""
    if angles and all(entry["form"] != "torus" for entry in layout["factors"]):
        raise DataError(table.source, "--angles was given, but the model has no angles")
    found = []
    for entry in layout["factors"]:
        factor = _matching(table, layout, entry, angles, taken)
        crystal = {key: entry[key] for key in entry if key in _CRYSTAL} | factor.crystal
        found.append(replace(factor, kind=entry["kind"], crystal=crystal))
    return found
