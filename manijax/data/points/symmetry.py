"""The symmetry of a table's points: that of a map's phase, or one that the user states."""

from dataclasses import replace

from manijax._core.errors import option
from manijax.data.points.crystals import SYSTEMS, is_laue_class, laue_class
from manijax.data.points.phases import Phase
from manijax.data.schema import plain_name, without_unit
from manijax.data.schema.layout import AXIAL, Factor
from manijax.data.schema.rotations import BUNGE
from manijax.data.tabular import Table

# The Laue classes whose a and a* differ; and of those, the ones that fix the cell's angles.
_HEXAGONAL = ("-3", "-3m", "6/m", "6/mmm")
_OBLIQUE = ("-1", "2/m", *_HEXAGONAL)


def _as_axes(table: Table, factors: list[Factor]) -> tuple[list[Factor], str | None]:
    table.note("symmetry", "a direction and its opposite are one axis")
    if any(factor.family == "direction" for factor in factors):
        return [replace(f, kind="axis") if f.family == "direction" else f for f in factors], "axis"
    if factors[-1].form != "torus" or len(factors[-1].columns) > 1:
        cause = f"has no direction or single angle for {option('symmetry', 'axis')}"
        raise table.header.error(cause)
    return [*factors[:-1], replace(factors[-1], roles=AXIAL)], None


def with_symmetry(
    table: Table, factors: list[Factor], phase: Phase | None, stated: str | None
) -> tuple[list[Factor], str | None]:
    """The factors with the kinds that their symmetry gives them, and its name."""
    name = stated or ("axis" if any(factor.kind == "axis" for factor in factors) else "none")
    if phase and not stated:
        advice = f"give {option('symmetry', 'cubic')}, or whichever is right"
        if not phase.laue:
            table.doubt(f"it does not state its crystals' symmetry, so none is used: {advice}")
        elif not is_laue_class(phase.laue):
            raise table.header.error(f"the symmetry of {phase} is not one that is known: {advice}")
        name = phase.laue or name
    if name.lower() == "none":
        return [replace(f, kind="direction") if f.kind == "axis" else f for f in factors], None
    if name == "axis":
        return _as_axes(table, factors)
    if all(factor.family != "rotation" for factor in factors):
        raise table.header.error(f"has no rotation for {option('symmetry', name)}")
    name = SYSTEMS.get(name.lower(), name)
    if not is_laue_class(name):
        from manijax.geometry.symmetry import group

        # An unknown name is refused here, before it is blamed on the angles.
        group(name)
    table.note("symmetry", name if stated else f"{name}; or give {option('symmetry', 'none')}")
    return factors, name


def as_crystal(
    table: Table, factor: Factor, symmetry: str | None, phase: Phase | None, fitted: Factor | None
) -> Factor:
    """A rotation, with what its map, a model's ``fitted`` one or its symmetry says of a crystal.

    Its numbered angles are Bunge's. With Oxford's names, Euler1 to Euler3, it has Oxford's axes.
    """
    header = table.header
    laue = (phase and phase.laue) or (fitted.laue if fitted else "")
    if not laue and symmetry and is_laue_class(symmetry):
        laue = symmetry
    # One that was found by a model's names has the model's axes.
    if factor.family != "rotation" or factor.laue or not (laue or phase):
        return factor
    is_numbered = factor.form == "angles" and not factor.roles
    sequence = factor.sequence or ("ZXZ" if is_numbered else "")
    factor = replace(factor, sequence=sequence, phase=phase.name if phase else "")
    if not laue:
        return factor
    names = [plain_name(without_unit(header.title(k))[0]) for k in factor.columns]
    is_oxford = is_numbered and names == ["euler1", "euler2", "euler3"]
    lattice = (phase and phase.lattice) or (fitted.lattice if fitted else ())
    if not lattice and laue_class(laue) in _HEXAGONAL:
        lattice = (1, 1, 1, 90, 90, 120)
    x_along = "a*" if is_oxford else "a"
    if is_oxford and (not lattice or (fitted and not fitted.x_along)):
        x_along = ""
        doubt = "Oxford's axes are not converted, as this table or the model's has no lattice"
    elif is_oxford:
        choice = header.option(dict(zip(BUNGE, factor.columns)), instead_of=["euler"])
        doubt = f"the crystal's x is taken along a*, as Oxford has it: if along a, give {choice}"
    else:
        doubt = "the crystal's x is taken along a: if along a*, name the angles Euler1 to Euler3"
    if laue_class(laue) in _OBLIQUE and not (x_along and phase and phase.lattice):
        table.doubt(doubt)
    return replace(factor, kind="crystal", laue=laue, lattice=lattice, x_along=x_along)
