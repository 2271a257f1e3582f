"""Motion as the body-frame twists of its steps, which no choice of world frame changes."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from manijax._core.arrays import norm
from manijax.data.trajectory import Trajectory, relative
from manijax.geometry import se3, so3

Twists = Float[np.ndarray, "windows steps 6"]
CHUNK = 1024


def in_chunks(function: Callable[..., Array | np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """Apply a jitted function by rows. One chunk size means one compilation, and bounded memory."""
    rows = len(arrays[0])
    chunks = (np.minimum(np.arange(k, k + CHUNK), rows - 1) for k in range(0, rows, CHUNK))
    return np.concatenate([np.asarray(function(*(a[c] for a in arrays))) for c in chunks])[:rows]


def step_twists(stretches: Sequence[Trajectory]) -> Float[np.ndarray, "steps 6"]:
    """The twist from each pose to the next, with the stretches joined."""
    poses = np.concatenate([stretch.poses for stretch in stretches])
    return in_chunks(se3.log, relative(poses[:-1], poses[1:]).astype(np.float32))


def take(twists: np.ndarray, starts: Int[np.ndarray, " windows"], steps: int) -> Twists:
    return twists[starts[:, None] + np.arange(steps)]


def chain(steps: Float[Array, "batch steps 4 4"]) -> Float[Array, "batch steps 4 4"]:
    """The pose after each step, relative to the pose before the first."""

    def advance(pose: Array, step: Array) -> tuple[Array, Array]:
        return (se3.compose(pose, step),) * 2

    start = jnp.broadcast_to(jnp.eye(4, dtype=steps.dtype), steps[:, 0].shape)
    return jax.lax.scan(advance, start, steps.swapaxes(0, 1))[1].swapaxes(0, 1)


@jax.jit
def follow(twists: Float[Array, "batch steps 6"]) -> Float[Array, "batch steps 4 4"]:
    """`chain` for steps given as twists."""
    return chain(se3.exp(twists))


@jax.jit
def errors(
    a: Float[Array, "*batch 4 4"], b: Float[Array, "*batch 4 4"]
) -> Float[Array, "*batch 2"]:
    """The distance between positions, and the angle between rotations."""
    angle = so3.distance(a[..., :3, :3], b[..., :3, :3])
    return jnp.stack([norm(a[..., :3, 3] - b[..., :3, 3]), angle], -1)


def sizes(twists: Twists) -> Float[np.ndarray, "windows steps 2"]:
    """The lengths of the translation and of the rotation."""
    parts = twists.reshape(*twists.shape[:-1], 2, 3)
    return np.sqrt(np.einsum("...i,...i", parts, parts))


def mirror(twists: Twists, axis: int) -> Twists:
    """The motion seen in a mirror across a body axis. Rotation vectors are axial, so they flip."""
    signs = np.where(np.arange(3) == axis, -1, 1)
    return twists * np.concatenate([signs, -signs]).astype(twists.dtype)
