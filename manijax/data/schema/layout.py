"""The schema of a table of points, and its form as JSON, which a model stores."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from manijax._core.text import listed
from manijax.data.schema.header import Role

Kind = Literal["place", "direction", "axis", "rotation", "crystal", "angles"]
Form = Literal["place", "vector", "trend", "torus", "quaternion", "matrix", "angles", "rotvec"]
Json = Mapping[str, Any]

# The roles of an angle without a sign, which is doubled so that its two ends are one point.
AXIAL = ("axial",)
# A plane's pole lies so far clockwise of its strike, or of its dip's direction.
TO_POLE = {"strike": -math.pi / 2, "dipdir": math.pi}

_OF_FACTOR = (
    *("kind", "form", "roles", "per_radian", "sequence", "order", "compass"),
    *("from_zero", "winds", "small", "laue", "phase", "lattice", "x_along"),
)
_OF_COVARIATE = ("name", "categories", "range")


def _stored(owner: object, keys: Sequence[str]) -> dict[str, Any]:
    """The fields that are not empty, with lists for tuples."""
    values = {key: getattr(owner, key) for key in keys}
    return {key: list(v) if isinstance(v, tuple) else v for key, v in values.items() if v}


def _loaded(entry: Json, keys: Sequence[str]) -> dict[str, Any]:
    return {k: tuple(v) if isinstance(v, list) else v for k, v in entry.items() if k in keys}


@dataclass(frozen=True)
class Factor:
    """One factor of the space, and the columns that hold it, in their form's order.

    Attributes:
        roles, sequence, order: as in `RotationColumns`; or the names of a direction's two angles.
        per_radian: the angles' units. One is negative where it counts south or west.
        compass, from_zero, winds, small: what the angles were like, once they are read: compass
            points; running from 0; past a whole turn; all within ±2π.
        laue, phase, lattice, x_along: of a crystal, whose axis along the file's x is a or a*.
        sides: a place's columns of N and S, and of E and W, or None for each.
        is_inferred: neither the user nor a model says that these columns are a factor.
        unstated: the columns whose unit nobody states, so that the values must bear it out.
        doubt: a convention that was followed, and is to be said aloud.
    """

    kind: Kind
    form: Form
    columns: tuple[int, ...]
    why: str = ""
    names: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()
    sequence: str = ""
    order: tuple[int, ...] = ()
    per_radian: tuple[float, ...] = ()
    compass: bool = False
    from_zero: tuple[bool, ...] = ()
    winds: bool = False
    small: bool = False
    laue: str = ""
    phase: str = ""
    lattice: tuple[float, ...] = ()
    x_along: str = ""
    sides: tuple[int | None, ...] = ()
    is_inferred: bool = False
    unstated: tuple[int, ...] = ()
    doubt: str = ""

    @property
    def family(self) -> str:
        """Factors of one family are the same thing in other forms."""
        return {"axis": "direction", "crystal": "rotation"}.get(self.kind, self.kind)

    @property
    def size(self) -> int:
        """How many numbers its point has."""
        return {"angles": len(self.columns), "rotation": 9}.get(self.family, 3)

    def to_json(self) -> dict[str, Any]:
        numbers = [k + 1 for k in self.columns]
        return _stored(self, _OF_FACTOR) | {"columns": list(self.names), "numbers": numbers}

    @classmethod
    def from_json(cls, entry: Json) -> "Factor":
        columns = tuple(number - 1 for number in entry["numbers"])
        return cls(columns=columns, names=tuple(entry["columns"]), **_loaded(entry, _OF_FACTOR))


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
        entry = _stored(self, _OF_COVARIATE)
        return entry | {"numbers": [self.column + 1], "is_category": self.is_category}

    @classmethod
    def from_json(cls, entry: Json) -> "Covariate":
        column = entry["numbers"][0] - 1
        return cls(column=column, is_category=entry["is_category"], **_loaded(entry, _OF_COVARIATE))


@dataclass(frozen=True)
class PointSchema:
    """Where a table has its points, and what stands beside them.

    ``missing`` has the user's marks for missing values, which hold for later tables too.
    """

    factors: tuple[Factor, ...]
    given: tuple[Covariate, ...]
    weights: Covariate | None
    symmetry: str | None
    is_named: bool
    width: int
    missing: tuple[str, ...] = ()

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
            **_stored(self, ["missing"]),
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
