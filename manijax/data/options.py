"""What a user states about a file. It wins over what the file says."""

import codecs
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from manijax.data.units import Dimension, per_base

QuaternionOrder = Literal["xyzw", "wxyz"]
Columns = str | Mapping[str, str | int]
Names = str | int | Sequence[str | int]

ENTRIES = [f"r{i}{j}" for i in "123" for j in "123"]
# How many columns each role takes.
ROLES = {
    **dict.fromkeys(["x", "y", "z", "qx", "qy", "qz", "qw", *ENTRIES], (1,)),
    **dict.fromkeys(["roll", "pitch", "yaw", "rx", "ry", "rz", "phi1", "phi", "phi2"], (1,)),
    **dict.fromkeys(["frame", "nsec", "lost", "valid", "lat", "lon", "image"], (1,)),
    **dict.fromkeys(["trend", "plunge", "strike", "dip", "dipdir"], (1,)),
    **dict.fromkeys(["position", "direction", "euler", "rotvec"], (3,)),
    "time": (1, 2, 3, 4),
    "quaternion": (4,),
    "matrix": (1, 9, 12, 16),
}
_ALIASES = {prefix + axis: axis for prefix in "tp" for axis in "xyz"} | {
    "t": "time",
    "timestamp": "time",
    "sec": "time",
    "r14": "x",
    "r24": "y",
    "r34": "z",
    "latitude": "lat",
    "longitude": "lon",
}


class Options(TypedDict, total=False):
    """The keywords that every reader takes, beside ``quaternion_order``."""

    columns: Columns | None
    time_unit: str | None
    length_unit: str | None
    angle_unit: str | None
    euler: str | None
    encoding: str
    track: str | None
    topic: str | None


class PointOptions(Options, total=False):
    """The further keywords of `read_points`, which says what each means."""

    angles: Names
    given: Names
    categories: Names
    ignore: Names
    weights: str | int | None
    groups: Names | None
    phase: str | int | None
    symmetry: str | None
    layout: Mapping[str, Any] | None


def flag(option: str, value: str) -> str:
    """An option as it is typed in a shell."""
    return f"--{option.replace('_', '-')} {shlex.quote(value)}"


@dataclass(frozen=True)
class Stated:
    """The options, checked. docs/files.md says what each means."""

    quaternion_order: QuaternionOrder | None = None
    columns: Columns | None = None
    time_unit: str | None = None
    length_unit: str | None = None
    angle_unit: str | None = None
    euler: str | None = None
    encoding: str = "utf-8"
    track: str | None = None
    topic: str | None = None

    def __post_init__(self) -> None:
        if self.quaternion_order not in (None, "xyzw", "wxyz"):
            got = self.quaternion_order
            raise ValueError(f"quaternion_order must be 'xyzw' or 'wxyz', got {got!r}")
        examples: dict[Dimension, str] = {
            "time": "s, ms, us, ns, days or 120Hz",
            "length": "m, cm, mm or ft",
            "angle": "deg or rad",
        }
        for dimension, example in examples.items():
            unit = self.unit(dimension)
            if unit is not None and not per_base(unit, dimension):
                raise ValueError(
                    f"--{dimension}-unit must be a unit such as {example}, got {unit!r}"
                )
        if self.euler is not None and not re.fullmatch(
            r"(?!.*(.)\1)([xyz]{3}|[XYZ]{3})", self.euler
        ):
            cause = "three axes: capitals such as ZYX turn with the body, and xyz stay fixed"
            raise ValueError(f"--euler must be {cause}; got {self.euler!r}")
        try:
            b"\0\0\0\0".decode(codecs.lookup(self.encoding).name, "ignore")
        except LookupError:
            cause = f"must be a name such as utf-8, cp1252 or utf-16, got {self.encoding!r}"
            raise ValueError(f"--encoding {cause}") from None
        self.roles()

    def unit(self, dimension: Dimension) -> str | None:
        return getattr(self, f"{dimension}_unit")

    def roles(self) -> dict[str, str]:
        """For each role in ``columns``, what stands after its equals sign."""
        if isinstance(self.columns, str):
            pairs = [pair.partition("=")[::2] for pair in self.columns.split(",") if pair.strip()]
        else:
            pairs = [(role, str(column)) for role, column in (self.columns or {}).items()]
        roles: dict[str, str] = {}
        for written, column in pairs:
            role = _ALIASES.get(written.strip().lower(), written.strip().lower())
            if role not in ROLES or not column.strip():
                raise ValueError(
                    f"--columns takes pairs ROLE=COLUMN, such as time=stamp,qw=q0; "
                    f"got {written!r}. The roles are {', '.join(sorted(ROLES))}"
                )
            if role in roles:
                raise ValueError(f"--columns gives {role} twice")
            roles[role] = column.strip()
        return roles
