"""One joint's BVH channels to its poses, and back."""

import warnings

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

_POSITIONS = ("Xposition", "Yposition", "Zposition")
NAMES = (*_POSITIONS, "Xrotation", "Yrotation", "Zrotation")
# What is written must read back within this: in a rotation's entries, or for a joint's length.
_TOLERANCE = 1e-3

Columns = Float[np.ndarray, "frames channels"]
Rotations = Float[np.ndarray, "frames 3 3"]
Positions = Float[np.ndarray, "frames 3"]


def _axes(names: tuple[str, ...]) -> str:
    return "".join(name[0] for name in names if name not in _POSITIONS)


def to_pose(
    names: tuple[str, ...], values: Columns, offset: Float[np.ndarray, " 3"]
) -> tuple[Rotations, Positions]:
    positions = np.tile(np.asarray(offset, float), (len(values), 1))
    for name, column in zip(names, values.T):
        if name in _POSITIONS:
            positions[:, _POSITIONS.index(name)] = column
    if not _axes(names):
        return np.tile(np.eye(3), (len(values), 1, 1)), positions
    angles = values[:, [name not in _POSITIONS for name in names]]
    return Rotation.from_euler(_axes(names), angles, degrees=True).as_matrix(), positions


def _angles(axes: str, rotations: Rotations) -> dict[str, np.ndarray]:
    """In degrees, and without jumps, since animation programs interpolate the angles."""
    absent = "".join(axis for axis in "XYZ" if axis not in axes)
    # The middle angle has half the range of the others, so an absent axis goes there.
    order = axes[:1] + absent + axes[1:]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        angles = Rotation.from_matrix(rotations).as_euler(order, degrees=True)
    if not absent:
        # Each rotation has a second triple, which carries on where the middle angle passes 90°.
        other = angles * [1, -1, 1] + 180
        stay, cross = (np.cos(np.radians(to[1:] - angles[:-1])).sum(1) for to in (angles, other))
        crossed = np.cumsum([False, *(cross > stay)]) % 2 == 1
        angles = np.where(crossed[:, None], other, angles)
    return dict(zip(order, np.unwrap(angles, period=360, axis=0).T))


def from_pose(
    names: tuple[str, ...],
    rotations: Rotations,
    positions: Positions,
    offset: Float[np.ndarray, " 3"],
) -> Columns:
    if not (np.isfinite(rotations).all() and np.isfinite(positions).all()):
        raise ValueError("its poses are not all finite")
    columns = dict(zip(_POSITIONS, positions.T))
    for axis, column in _angles(_axes(names), rotations).items():
        columns[f"{axis}rotation"] = column
    values = np.array([columns[name] for name in names]).T.reshape(len(positions), len(names))

    turned, placed = to_pose(names, values, offset)
    held = ", ".join(names) or "none"
    if np.abs(turned - rotations).max() > _TOLERANCE:
        raise ValueError(f"its matrices are no rotations that its channels ({held}) can hold")
    if np.abs(placed - positions).max() > _TOLERANCE * np.abs(positions).max():
        raise ValueError(f"it leaves its offset in a way that its channels ({held}) cannot hold")
    return values
