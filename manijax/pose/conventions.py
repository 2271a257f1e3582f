"""What a rotation in a file means, and a check of that against the images.

Rolling an image turns its pose in a way that depends on the convention, so training needs it.
"""

from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from manijax._core.batches import in_batches
from manijax._core.errors import option
from manijax.data import Photographs
from manijax.geometry.symmetry import Symmetry
from manijax.pose.augment import warp
from manijax.pose.pixels import BATCH, Pixels, standardised

Convention = Literal["opencv", "opengl", "opencv-inverse", "opengl-inverse"]
CONVENTIONS: tuple[Convention, ...] = get_args(Convention)
Rotations = Float[np.ndarray, "*batch 3 3"]
_MEANINGS = {
    "opengl": "have the camera's y up and its z backward",
    "opencv-inverse": "take the camera to the object",
    "opengl-inverse": "take the camera, with its y up, to the object",
}
_ANGLES = np.radians([0, -36, -24, -12, 12, 24, 36], dtype=np.float32)


def _flip(convention: str) -> Float[np.ndarray, "3 1"]:
    if convention not in CONVENTIONS:
        raise ValueError(f"convention must be one of {CONVENTIONS}, got {convention!r}")
    return np.array([[1], [-1], [-1]]) if convention.startswith("opengl") else np.ones((3, 1))


def from_file(poses: Rotations, convention: str) -> Rotations:
    """As rotations from the object to a camera whose x is right, y down and z forward."""
    return _flip(convention) * (poses.mT if convention.endswith("inverse") else poses)


def along_rays(photographs: Photographs, convention: str) -> Rotations:
    """The poses as each crop shows them, to a camera that is aimed at it."""
    return (photographs.rays.mT @ from_file(photographs.poses, convention)).astype(np.float32)


def true_poses(photographs: Photographs, usual: str) -> Rotations:
    """`along_rays`, in each row's own convention. It is ``usual`` where the files state none."""
    poses = along_rays(photographs, usual)
    for stated in set(photographs.conventions) - {"", usual}:
        rows = photographs.conventions == stated
        poses[rows] = along_rays(photographs[rows], stated)
    return poses


def others(photographs: Photographs, convention: str) -> str:
    """The conventions that the files state, apart from this one."""
    return " and ".join(sorted(set(photographs.conventions) - {"", convention}))


def to_file(poses: Rotations, convention: str) -> Rotations:
    poses = _flip(convention) * poses
    return poses.mT if convention.endswith("inverse") else poses


@jax.jit
def _rolled(images: Any, angles: Any) -> Any:
    n = len(images)
    images = jax.image.resize(images.astype(jnp.float32), (n, 24, 24, 3), "linear")
    turned = warp(images, angles, jnp.ones(n), jnp.zeros((n, 2)))
    return turned[:, 3:-3, 3:-3]


def check(images: Pixels, photographs: Photographs, symmetry: Symmetry) -> None:
    """Refuse poses that another convention explains far better than the usual one.

    The evidence is each image that looks most like a rolled copy of another.
    """
    n = len(images)
    rolled = [in_batches(_rolled, images, np.full(n, angle), size=BATCH) for angle in _ANGLES]
    rolled = list(map(standardised, rolled))
    likeness = np.stack([rolled[0] @ one.T - 3 * np.eye(n) for one in rolled], 1)
    angle, other = np.divmod(likeness.reshape(n, -1).argmax(1), n)
    if (angle > 0).sum() < 12:
        return
    turns = Rotation.from_rotvec(_ANGLES[angle, None] * [0, 0, 1]).as_matrix()
    errors = {}
    for convention in CONVENTIONS:
        seen = along_rays(photographs, convention)
        apart = in_batches(
            symmetry.distance, seen, np.asarray(turns @ seen[other], np.float32), size=BATCH
        )
        errors[convention] = np.minimum(np.degrees(apart), 45)[angle > 0]
    best = min(errors, key=lambda convention: errors[convention].mean())
    gains = errors["opencv"] - errors[best]
    # By more than a degree, and by four standard errors.
    if gains.mean() > max(1, 4 * gains.std() / len(gains) ** 0.5):
        raise ValueError(
            f"the poses seem to {_MEANINGS[best]}: read so, images that match after a roll differ "
            f"by {errors[best].mean():.0f}°, and not by {errors['opencv'].mean():.0f}°. "
            f"Give {option('convention', best)}, or {option('convention', 'opencv')} to insist"
        )
