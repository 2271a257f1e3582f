"""A skeleton, and the poses of its joints in each frame."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float


@dataclass(frozen=True, eq=False)
class Motion:
    """Lengths are in the file's own unit. To change the poses, use ``dataclasses.replace``.

    Attributes:
        names: of the joints, each after its parent.
        parents: each joint's parent, or -1 for a root, as ``se3.forward_kinematics`` takes them.
        offsets: each joint's place in its parent's frame, at rest.
        channels: what the file holds of each joint, in its order, such as ``"Zrotation"``.
        end_sites: the tips of limbs, each as a joint's number and a place in that joint's frame.
        rotations, positions: each joint's pose in its parent's frame.
        frame_time: in seconds.
    """

    names: tuple[str, ...]
    parents: tuple[int, ...]
    offsets: Float[np.ndarray, "joints 3"]
    channels: tuple[tuple[str, ...], ...]
    end_sites: tuple[tuple[int, tuple[float, ...]], ...]
    rotations: Float[np.ndarray, "frames joints 3 3"]
    positions: Float[np.ndarray, "frames joints 3"]
    frame_time: float

    def __len__(self) -> int:
        return len(self.rotations)

    @property
    def local(self) -> Float[np.ndarray, "frames joints 4 4"]:
        """The rotations and the positions, as rigid motions."""
        poses = np.zeros((*self.positions.shape[:2], 4, 4))
        poses[..., :3, :3] = self.rotations
        poses[..., :3, 3] = self.positions
        poses[..., 3, 3] = 1
        return poses
