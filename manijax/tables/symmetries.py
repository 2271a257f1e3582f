"""Which factors of a table's space a user's name for a symmetry is meant for."""

from collections.abc import Mapping, Sequence
from typing import Any

from manijax.density.estimators.symmetry import AXIS, FactorSymmetry
from manijax.geometry import SE3, SO3, Product, Sphere

_ROTATIONS = (SO3(), SE3())
_DIRECTIONS = (Sphere(3),)
_MOST_COPIES = 720


def _by_factor(name: str | None, space: Any, factors: Sequence[Any]) -> list[str | None]:
    """A group goes to the rotations, or if there are none, to the directions."""
    has_rotations = any(factor in _ROTATIONS for factor in factors)
    suited = _ROTATIONS if has_rotations and name != AXIS else _DIRECTIONS
    if name and not any(factor in suited for factor in factors):
        needs = "a direction" if name == AXIS else "a rotation or a direction"
        raise ValueError(f"the symmetry {name!r} needs {needs}, and {space!r} has none")
    return [name if factor in suited else None for factor in factors]


def resolve_symmetry(
    space: Any, names: str | Sequence[str | None] | None, layout: Mapping[str, Any] | None
) -> FactorSymmetry:
    """From one name, or one for each factor. ``layout`` tells which directions are axes."""
    factors = space.factors if isinstance(space, Product) else (space,)
    if isinstance(names, str | None):
        kinds = [factor["kind"] for factor in (layout or {}).get("factors", ())]
        found = _by_factor(names, space, factors)
        if names == AXIS and AXIS in kinds:
            found = [None] * len(factors)
        if len(kinds) == len(factors):
            found = [AXIS if kind == AXIS else name for kind, name in zip(kinds, found)]
        names = found
    if len(names) != len(factors):
        raise ValueError(f"give one symmetry, or one for each of {len(factors)} factors")
    for name, factor in zip(names, factors):
        if name and factor not in (_DIRECTIONS if name == AXIS else _ROTATIONS + _DIRECTIONS):
            raise ValueError(f"the symmetry {name!r} does not act on {factor!r}")
    symmetry = FactorSymmetry(space, tuple(names))
    if symmetry.order > _MOST_COPIES:
        raise ValueError(
            f"a symmetry may have {_MOST_COPIES} rotations at most, got {symmetry.order}"
        )
    return symmetry
