"""The schema of a table of points, and its form as JSON, which a model stores."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

from manijax._core.text import listed
from manijax.data.schema.header import Role
from manijax.data.schema.rotations import RotationColumns

Kind = Literal["place", "direction", "axis", "rotation", "crystal", "angles"]
Form = Literal["place", "vector", "trend", "torus", "quaternion", "matrix", "angles", "rotvec"]
Json = Mapping[str, Any]

ROTATIONS = ("quaternion", "matrix", "angles", "rotvec")
# The roles of an angle without a sign, which is doubled so that its two ends are one point.
AXIAL = ("axial",)
# A plane's pole lies so far clockwise of its strike, or of its dip's direction.
TO_POLE = {"strike": -math.pi / 2, "dipdir": math.pi}


def _filled(values: Json) -> dict[str, Any]:
    """Without what is empty, and with lists for tuples."""
    filled = {key: value for key, value in values.items() if value not in ((), "", None)}
    return {key: list(v) if isinstance(v, tuple) else v for key, v in filled.items()}


def _known(cls: type, entry: Json) -> dict[str, Any]:
    """The entries that are fields of a class, with tuples for lists."""
    known = {one.name: entry[one.name] for one in fields(cls) if one.name in entry}
    return {key: tuple(v) if isinstance(v, list) else v for key, v in known.items()}


@dataclass(frozen=True)
class Crystal:
    """A Laue class, with what is known of the phase, and the file's axis along x: a or a*."""

    laue: str
    phase: str = ""
    lattice: tuple[float, ...] = ()
    x_along: str = ""


@dataclass(frozen=True)
class Extent:
    """What the angles of a table were like, so that samples are written as they were.

    Attributes:
        from_zero: for each column, whether it runs from 0 and not from minus a half turn.
        winds: some angle is past a whole turn.
        small: all numbers lie within ±2π.
    """

    from_zero: tuple[bool, ...] = ()
    winds: bool = False
    small: bool = False


@dataclass(frozen=True)
class Factor:
    """One factor of the space, and the columns that hold it, in their form's order.

    Attributes:
        roles, sequence, order: as in `RotationColumns`; or the names of a direction's two angles.
        per_radian: the angles' units. One is negative where it counts south or west.
        extent: what its angles were like, once they are read; or those of a model's table.
        compass: its first column has compass points.
        sides: a place's columns of N and S, and of E and W, or None for each.
        unstated: the columns whose unit nobody states, so that the values must bear it out.
        doubts: the conventions that were followed, and are to be said aloud.
    """

    kind: Kind
    form: Form
    columns: tuple[int, ...]
    why: str = ""
    names: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()
    per_radian: tuple[float, ...] = ()
    sequence: str = ""
    order: tuple[int, ...] = (0, 1, 2)
    crystal: Crystal | None = None
    extent: Extent | None = None
    compass: bool = False
    sides: tuple[int | None, ...] = (None, None)
    unstated: tuple[int, ...] = ()
    doubts: tuple[str, ...] = ()

    @property
    def family(self) -> str:
        """Factors of one family are the same thing in other forms."""
        if self.form in ROTATIONS:
            return "rotation"
        return "direction" if self.form in ("vector", "trend") else self.form

    @property
    def size(self) -> int:
        """How many numbers its point has."""
        return {"torus": len(self.columns), "rotation": 9}.get(self.family, 3)

    @property
    def rotation(self) -> RotationColumns:
        form: Any = self.form
        return RotationColumns(
            form,
            self.columns,
            self.why,
            self.roles,
            sequence=self.sequence,
            order=self.order,
            per_radian=self.per_radian,
            is_unit_assumed=bool(self.unstated) and not self.extent,
        )

    def to_json(self) -> dict[str, Any]:
        entry = {
            "kind": self.kind,
            "form": self.form,
            "columns": self.names,
            "numbers": [k + 1 for k in self.columns],
            "roles": self.roles,
            "per_radian": self.per_radian,
            "sequence": self.sequence,
            "order": self.order if self.sequence else (),
            "compass": self.compass or None,
        }
        for part in (self.extent, self.crystal):
            entry |= asdict(part) if part else {}
        return _filled(entry)

    @classmethod
    def from_json(cls, entry: Json) -> "Factor":
        parts = {
            "names": entry["columns"],
            "columns": [number - 1 for number in entry["numbers"]],
            "crystal": Crystal(**_known(Crystal, entry)) if "laue" in entry else None,
            "extent": Extent(**_known(Extent, entry)),
        }
        return cls(**_known(cls, {**entry, **parts}))


@dataclass(frozen=True)
class Covariate:
    """A column that the points depend on, with the categories or the range that it had.

    ``scale`` takes its numbers to the unit that is in its ``name``.
    """

    name: str
    column: int
    is_category: bool = False
    categories: tuple[str, ...] = ()
    range: tuple[float, ...] = ()
    scale: float = 1

    def to_json(self) -> dict[str, Any]:
        entry = {"name": self.name, "numbers": [self.column + 1], "is_category": self.is_category}
        return entry | _filled({"categories": self.categories, "range": self.range})

    @classmethod
    def from_json(cls, entry: Json) -> "Covariate":
        return cls(column=entry["numbers"][0] - 1, **_known(cls, entry))


@dataclass(frozen=True)
class PointSchema:
    """Where a table has its points, and what stands beside them.

    ``missing`` has the user's marks for missing values, which hold for later tables too.
    ``suspects`` are an x, y and z that are not used, and would be a direction if of length 1.
    """

    factors: tuple[Factor, ...]
    given: tuple[Covariate, ...]
    weights: Covariate | None
    symmetry: str | None
    is_named: bool
    width: int
    missing: tuple[str, ...] = ()
    groups: tuple[int, ...] = field(default=(), compare=False)
    suspects: tuple[tuple[int, ...], ...] = field(default=(), compare=False)

    @property
    def roles(self) -> list[Role]:
        roles = []
        for factor in self.factors:
            sides = [k for k in factor.sides if k is not None]
            roles.append(Role(factor.kind, [*factor.columns, *sides], factor.why))
        for one in self.given:
            if one.is_category:
                why = f"{len(one.categories):,} categories: {listed(one.categories)}"
            else:
                why = "numbers from {:.6g} to {:.6g}".format(*one.range)
            roles.append(Role("given", [one.column], why))
        if self.weights:
            roles.append(Role("weights", [self.weights.column], ""))
        return roles

    def to_json(self) -> dict[str, Any]:
        weights = self.weights and {"name": self.weights.name, "number": self.weights.column + 1}
        return {
            "factors": [factor.to_json() for factor in self.factors],
            "given": [one.to_json() for one in self.given],
            "weights": weights,
            "symmetry": self.symmetry,
            "header": self.is_named,
            "width": self.width,
            **_filled({"missing": self.missing}),
        }

    @classmethod
    def from_json(cls, layout: Json) -> "PointSchema":
        weights = layout.get("weights")
        return cls(
            tuple(map(Factor.from_json, layout["factors"])),
            tuple(map(Covariate.from_json, layout["given"])),
            Covariate(weights["name"], weights["number"] - 1) if weights else None,
            layout["symmetry"],
            layout["header"],
            layout["width"],
            tuple(layout.get("missing", ())),
        )
