"""What a user states about a file. It wins over what the file says."""

import codecs
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NoReturn, TypedDict

from manijax._core.errors import option
from manijax.data.schema.formats import FORMATS
from manijax.data.schema.units import Dimension, per_base

QuaternionOrder = Literal["xyzw", "wxyz"]
Columns = str | Mapping[str, str | int]
Marks = str | float | Sequence[str | float]

ENTRIES = tuple(f"r{i}{j}" for i in "123" for j in "123")
# How many columns each role takes.
ROLES: dict[str, Sequence[int]] = {
    **dict.fromkeys(["x", "y", "z", "qx", "qy", "qz", "qw", *ENTRIES], (1,)),
    **dict.fromkeys(["roll", "pitch", "yaw", "rx", "ry", "rz", "phi1", "phi", "phi2"], (1,)),
    **dict.fromkeys(["frame", "nsec", "lost", "valid", "lat", "lon", "ns", "ew"], (1,)),
    **dict.fromkeys(["trend", "plunge", "strike", "dip", "dipdir", "phase"], (1,)),
    **dict.fromkeys(["position", "euler", "rotvec"], (3,)),
    **dict.fromkeys(["image", "object"], (1,)),
    **dict.fromkeys(["box", "corners", "centred", "camera"], (4,)),
    "time": (1, 2, 3, 4),
    "direction": (3, 6, 9, 12),
    "quaternion": (4,),
    "matrix": (1, 9, 12, 16),
}
_ALIASES = {
    **{prefix + axis: axis for prefix in "tp" for axis in "xyz"},
    **dict.fromkeys(["t", "timestamp", "sec"], "time"),
    "r14": "x",
    "r24": "y",
    "r34": "z",
    "latitude": "lat",
    "longitude": "lon",
}
_CHOICES = {
    "format": tuple(FORMATS),
    "quaternion_order": ("xyzw", "wxyz"),
    "matrix_order": ("rows", "columns"),
    "decimal": (".", ","),
    "thousands": (",", ".", " ", "'"),
}
_UNITS: dict[Dimension, str] = {
    "time": "s, ms, us, ns, days or 120Hz",
    "length": "m, cm, mm or ft",
    "angle": "deg, rad or 10deg",
}


class Keywords(TypedDict, total=False):
    """The keywords that every reader takes."""

    format: str | None
    columns: Columns | None
    time_unit: str | None
    length_unit: str | None
    angle_unit: str | None
    euler: str | None
    quaternion_order: QuaternionOrder | None
    matrix_order: Literal["rows", "columns"] | None
    track: str | None
    topic: str | None
    missing: Marks
    thousands: str | None
    decimal: str | None
    encoding: str


@dataclass(frozen=True, kw_only=True)
class Options:
    """`Keywords`, checked. docs/files.md says what each means."""

    format: str | None = None
    columns: Columns | None = None
    time_unit: str | None = None
    length_unit: str | None = None
    angle_unit: str | None = None
    euler: str | None = None
    quaternion_order: QuaternionOrder | None = None
    matrix_order: Literal["rows", "columns"] | None = None
    track: str | None = None
    topic: str | None = None
    missing: Marks = ()
    thousands: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        for keyword, choices in _CHOICES.items():
            if getattr(self, keyword) not in (None, *choices):
                self._refuse(keyword, f"one of {', '.join(map(repr, choices))}")
        for dimension, examples in _UNITS.items():
            unit = self.unit(dimension)
            if unit is not None and not per_base(unit, dimension):
                self._refuse(f"{dimension}_unit", f"a unit such as {examples}")
        sequence = r"(?!.*(.)\1)([xyz]{3}|[XYZ]{3})"
        if self.euler is not None and not re.fullmatch(sequence, self.euler):
            self._refuse("euler", "three axes: ZYX turns with the body, and xyz stays fixed")
        if self.thousands and self.thousands == self.decimal:
            self._refuse("thousands", "another mark than the decimal one")
        try:
            b"\0\0\0\0".decode(codecs.lookup(self.encoding).name, "ignore")
        except LookupError:
            self._refuse("encoding", "a name such as utf-8, cp1252 or utf-16")
        parse_roles(self.columns)

    def _refuse(self, keyword: str, wanted: str) -> NoReturn:
        got = getattr(self, keyword)
        raise ValueError(f"{option(keyword)} must be {wanted}; got {got!r}") from None

    def unit(self, dimension: Dimension) -> str | None:
        return getattr(self, f"{dimension}_unit")

    @property
    def marks(self) -> list[str]:
        """Each of ``missing``, as text."""
        is_several = isinstance(self.missing, Sequence) and not isinstance(self.missing, str)
        return [str(mark) for mark in (self.missing if is_several else [self.missing])]  # type: ignore[union-attr]


def parse_roles(columns: Columns | None) -> dict[str, str]:
    """For each role in ``time=stamp,qw=q0``, what stands after its equals sign."""
    if isinstance(columns, str):
        pairs = [pair.partition("=")[::2] for pair in columns.split(",") if pair.strip()]
    else:
        pairs = [(role, str(column)) for role, column in (columns or {}).items()]
    roles: dict[str, str] = {}
    for written, column in pairs:
        role = written.strip().lower()
        role = _ALIASES.get(role, role)
        if role not in ROLES or not column.strip():
            raise ValueError(
                f"{option('columns')} takes pairs ROLE=COLUMN, such as time=stamp,qw=q0; "
                f"got {written!r}. The roles are {', '.join(sorted(ROLES))}"
            )
        if role in roles:
            raise ValueError(f"{option('columns')} gives {role} twice")
        roles[role] = column.strip()
    return roles
