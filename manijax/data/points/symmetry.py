"""The symmetry of a table's points: that of a map's phase, or one that the user states."""

from collections.abc import Sequence
from dataclasses import replace

from manijax._core.errors import option
from manijax.data.points import crystals
from manijax.data.schema import plain_name, without_unit
from manijax.data.schema.layout import AXIAL, Crystal, Factor
from manijax.data.schema.rotations import BUNGE
from manijax.data.tabular import Table

_HEXAGONAL = ("-3", "-3m", "6/m", "6/mmm")


def as_crystal(table: Table, factor: Factor, laue: str) -> Factor:
    """A plain table's rotation. With Oxford's names, Euler1 to Euler3, it has Oxford's axes."""
    header = table.header
    is_numbered = factor.form == "angles" and not factor.roles
    names = [plain_name(without_unit(header.title(k))[0]) for k in factor.columns]
    is_oxford = is_numbered and names == ["euler1", "euler2", "euler3"]
    crystal = Crystal(laue)
    if crystals.laue_class(laue) in _HEXAGONAL:
        crystal = Crystal(laue, "", (1, 1, 1, 90, 90, 120), "a*" if is_oxford else "a")
        if is_oxford:
            choice = header.option(dict(zip(BUNGE, factor.columns)), instead_of=["euler"])
            taken = f"along a*, as Oxford's names suggest: if it is along a, give {choice}"
        else:
            taken = "along a: if it is along a*, as Oxford has it, name the angles Euler1 to Euler3"
        table.doubt(f"the crystal's x is taken {taken}")
    elif is_oxford and crystals.laue_class(laue) in ("-1", "2/m"):
        table.doubt("Oxford's axes are not converted without the lattice: give the .ctf file")
    sequence = factor.sequence or ("ZXZ" if is_numbered else "")
    return replace(factor, kind="crystal", crystal=crystal, sequence=sequence)


def _as_axes(table: Table, factors: Sequence[Factor]) -> tuple[list[Factor], str | None]:
    if any(factor.family == "direction" for factor in factors):
        return [replace(f, kind="axis") if f.family == "direction" else f for f in factors], "axis"
    if factors[-1].form != "torus" or len(factors[-1].columns) > 1:
        raise table.header.error(
            f"has no direction or single angle for {option('symmetry', 'axis')}"
        )
    return [*factors[:-1], replace(factors[-1], roles=AXIAL)], None


def with_symmetry(
    table: Table, factors: Sequence[Factor], stated: str | None
) -> tuple[list[Factor], str | None]:
    """The factors with the kinds that their symmetry gives them, and its name."""
    own = [
        f.crystal.laue if f.crystal else "axis" for f in factors if f.crystal or f.kind == "axis"
    ]
    name = stated or next(iter(own), "none")
    if name.lower() == "none":
        return [replace(f, kind="direction") if f.kind == "axis" else f for f in factors], None
    other = "" if stated else f"; or give {option('symmetry', 'none')}"
    if name == "axis":
        table.note("symmetry", f"a direction and its opposite are one axis{other}")
        return _as_axes(table, factors)
    if all(factor.family != "rotation" for factor in factors):
        raise table.header.error(f"has no rotation for {option('symmetry', name)}")
    symmetry = crystals.SYSTEMS.get(name.lower(), name)
    system = "" if symmetry == name else f", the highest class of {name} crystals"
    table.note("symmetry", symmetry + system + other)
    if not crystals.is_laue_class(symmetry):
        from manijax.geometry.symmetry import group

        # An unknown name is refused here, before it is blamed on the angles.
        group(symmetry)
        return list(factors), symmetry
    is_plain = [factor.family == "rotation" and not factor.crystal for factor in factors]
    return [as_crystal(table, f, symmetry) if p else f for f, p in zip(factors, is_plain)], symmetry
