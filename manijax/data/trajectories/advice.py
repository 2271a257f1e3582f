"""For a refusal: the option that a table's numbers would fit. The user decides whether they do."""

import numpy as np
from jaxtyping import Float

from manijax._core.errors import option
from manijax.data.matrices import distance_from_rotation
from manijax.data.schema.header import Choice
from manijax.data.tabular import Table
from manijax.data.trajectories.stamps import is_whole

# No coordinate in metres is as large as a time since 1970.
CLOCK_SIZE = 5e8
_MOST_COLUMNS = 100
# Where a block of each size has the entries of its rotation.
_ENTRIES = {12: [0, 1, 2, 4, 5, 6, 8, 9, 10], 9: list(range(9)), 4: list(range(4))}

Sample = Float[np.ndarray, "rows columns"]


def _rotation_block(values: Sample) -> range | None:
    """The first run of columns that holds a matrix, or else a quaternion. TUM's place is first."""
    for size, entries in _ENTRIES.items():
        starts = range(values.shape[1] - size + 1)
        errors = [np.median(distance_from_rotation(values[:, k:][:, entries])) for k in starts]
        best = min(starts, key=lambda k: (max(errors[k], 1e-4), k != 4), default=None)
        if best is not None and errors[best] < 0.01:
            return range(best, best + size)
    return None


def _other_roles(values: Sample, turn: range) -> dict[str, Choice]:
    """A time in a column that rises, and a position in three beside the rotation."""
    free = [k for k in range(values.shape[1]) if k not in turn and np.isfinite(values[0, k])]
    rising = [k for k in free if (np.diff(values[:, k]) > 0).all()]
    large = [k for k in rising if abs(values[0, k]) > CLOCK_SIZE]
    roles: dict[str, Choice] = {}
    if free[:2] == [0, 1] and is_whole(values[:, :2]) and 1e4 < values[:, 1].max() < 1e9:
        roles = {"time": 0, "nsec": 1}
    elif clocks := large or (rising if len(free) != 3 else []):
        is_frame = len(turn) > 4 and not large and is_whole(values[:, clocks[0]])
        roles = {"frame" if is_frame else "time": clocks[0]}
    free = [k for k in free if k not in roles.values()]
    before = [k for k in free if k < turn.start]
    place = before[-3:] if len(before) >= 3 else [k for k in free if k > turn.start][:3]
    if len(turn) < 12 and len(place) == 3:
        roles["position"] = place
    elif len(turn) == 4 and len(before) == 2:
        roles |= {"x": before[0], "y": before[1], "z": None}
    return roles


def advice(table: Table) -> str:
    header = table.header
    some = table.sample(300)
    values = np.stack([some.values(k) for k in range(min(header.width, _MOST_COLUMNS))], 1)
    filled = np.isfinite(values).sum(1)
    values = np.clip(values[filled == filled.max()], -1e30, 1e30)
    if not (turn := _rotation_block(values)):
        example = option("columns", "time=1,position=2-4,qx=5,qy=6,qz=7,qw=8")
        angles = "roll=5,pitch=6,yaw=7 for Euler angles"
        return f"say which is which, as in {example} (or {angles}), or give a {option('format')}"
    roles = _other_roles(values, turn)
    if len(turn) > 4:
        roles["matrix"] = f"{turn[0] + 1}-{turn[-1] + 1}"
        return f"the numbers would fit {header.option(roles)}"
    choices = [
        f"{header.option(roles | {f'q{axis}': k for axis, k in zip(order, turn)})} if w is {end}"
        for order, end in (("xyzw", "last"), ("wxyz", "first"))
    ]
    # Files in nanoseconds mostly follow EuRoC's order.
    if header.names[turn[0]].axis in ("w", "0") or np.abs(values[0, 0]) > 1e11:
        choices.reverse()
    return f"the numbers would fit {', or '.join(choices)}"
