"""Columns whose names differ in their axis alone: a vector, a quaternion or a matrix."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from manijax._core.errors import option
from manijax.data.schema.header import Header, Roles

# A column for each part, or None for a part that the user says is absent, and is then 0.
Parts = tuple[int | None, ...]


@dataclass(frozen=True)
class Family:
    """``columns`` has the column of each axis."""

    quantity: str
    frame: tuple[str, ...]
    columns: dict[str, int]

    def pick(self, axes: Sequence[str]) -> tuple[int, ...] | None:
        """The columns of these axes, if it has them all."""
        if set(axes) <= set(self.columns):
            return tuple(self.columns[axis] for axis in axes)
        return None

    def numbered(self, count: int) -> tuple[int, ...] | None:
        """Its columns, if they are ``count`` in all and are numbered from 0 or from 1."""
        by_number = {int(axis): k for axis, k in self.columns.items() if axis.isdecimal()}
        if sorted(by_number) not in (list(range(count)), list(range(1, count + 1))):
            return None
        return tuple(k for _, k in sorted(by_number.items()))


def families(header: Header, taken: Collection[int] = ()) -> list[Family]:
    """The columns that have an axis, in groups. An axis that comes again starts another group."""
    groups: dict[tuple[str, tuple[str, ...]], list[dict[str, int]]] = {}
    for k, name in enumerate(header.names):
        if name.axis and name.quantity != "other" and k not in taken:
            alike = groups.setdefault((name.quantity, name.frame), [{}])
            if name.axis in alike[-1]:
                alike.append({})
            alike[-1][name.axis] = k
    return [Family(*key, columns) for key, alike in groups.items() for columns in alike]


def completed(
    header: Header, given: Roles, roles: Sequence[str], groups: Sequence[Family]
) -> Parts | None:
    """The columns of ``roles``, if some are given. Their family must supply the others."""
    found = {role: next(iter(given[role]), None) for role in roles if role in given}
    if not found:
        return None
    lacking = [role for role in roles if role not in found]
    axes = [role[-1] if len(role) == 2 else role for role in lacking]
    homes = [group for group in groups if set(group.columns.values()) & set(found.values())]
    homes = homes or [group for group in groups if group.pick(axes)]
    if lacking and len(homes) == 1:
        rest = {axis: k for axis, k in sorted(homes[0].columns.items()) if k not in header.taken}
        if set(axes) <= set(rest):
            found |= {role: rest[axis] for role, axis in zip(lacking, axes)}
        elif len(rest) == len(lacking) and all(map(str.isdecimal, rest)):
            found |= dict(zip(lacking, rest.values()))
    if len(found) < len(roles):
        raise header.error(f"{option('columns')} must also give {', '.join(lacking)}")
    return tuple(found[role] for role in roles)
