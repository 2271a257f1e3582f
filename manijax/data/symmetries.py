"""The symmetry of a table's points: that of a map's phase, or one that the user states."""

import math
from dataclasses import replace

import numpy as np

from manijax._core.errors import DataError
from manijax.data import crystals
from manijax.data.crystals import CrystalMap
from manijax.data.factors import AXIAL, ROTATIONS, Entry, Factor, heading
from manijax.data.names import plain_name, without_unit
from manijax.data.sieve import Sieve
from manijax.data.table import Table
from manijax.data.units import per_base

_HEXAGONAL = ("-3", "-3m", "6/m", "6/mmm")
_BUNGE: Entry = {"sequence": "ZXZ", "who": "in Bunge's convention"}


def as_crystal(table: Table, factor: Factor, laue: str) -> Factor:
    """A plain table's rotation. With Oxford's names, Euler1 to Euler3, it has Oxford's axes."""
    is_numbered = factor.form == "angles" and not factor.roles
    names = [plain_name(without_unit(heading(table, k))[0]) for k in factor.columns]
    is_oxford = is_numbered and names == ["euler1", "euler2", "euler3"]
    facts: Entry = {"laue": laue}
    if crystals.laue_class(laue) in _HEXAGONAL:
        facts |= {"lattice": [1, 1, 1, 90, 90, 120], "x_along": "a*" if is_oxford else "a"}
        other = "along a: if it is along a*, as Oxford has it, name Bunge's angles Euler1 to Euler3"
        if is_oxford:
            option = table.option(dict(zip(("phi1", "phi", "phi2"), factor.columns)), ["euler"])
            other = f"along a*, as Oxford's names suggest: if it is along a, give {option}"
        table.doubt(f"the crystal's x is taken {other}")
    elif is_oxford and crystals.laue_class(laue) in ("-1", "2/m"):
        table.doubt("Oxford's axes are not converted without the lattice: give the .ctf file")
    like = factor.like or (_BUNGE if is_numbered else {})
    return replace(factor, kind="crystal", crystal=facts, like=like)


def of_phase(
    sieve: Sieve,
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
    usual = _BUNGE | {"winds": True, "small": True}
    usual |= {"per_radian": [per_base(found.unit, "angle")] * 3}
    why = "by the format"
    return Factor("crystal", "angles", found.euler, why, (), usual, facts | {"x_along": x_along})


def settled(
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
        return replace(factor, kind="axis") if is_axis else as_crystal(table, factor, symmetry)

    return list(map(changed, parts)), symmetry
