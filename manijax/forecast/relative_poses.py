"""Six numbers for a pose relative to the present one, a velocity or an error.

Each has two blocks: three numbers for the position, then three for the rotation.
"""

import math
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from manijax._core.arrays import norm
from manijax.geometry import SE3, se3, so3

# The position in the present body frame, then the rotation vector.
RelativePoses = Float[Any, "windows times 6"]
Poses = Float[Any, "*batch 4 4"]
BLOCKS = slice(0, 3), slice(3, 6)
# Those of a `density.StudentT` of poses.
COORDINATES = SE3().coordinates()


def block_norms(vectors: Float[Any, "*batch 6"]) -> Float[Any, "*batch 2"]:
    squares = vectors * vectors
    return (squares[..., 0::3] + squares[..., 1::3] + squares[..., 2::3]) ** 0.5


def by_axis(blocks: Float[Any, "*batch 2"]) -> Float[Any, "*batch 6"]:
    return blocks.repeat(3, -1)


def root_mean_square(series: Float[Any, "windows n d"]) -> Float[Any, "windows d"]:
    return ((series * series).sum(1) / max(series.shape[1], 1)) ** 0.5


def flat(array: Float[Any, "windows ..."]) -> Float[Any, "windows n"]:
    return array.reshape(len(array), math.prod(array.shape[1:]))


def to_matrices(relative: Float[Array, "*batch 6"]) -> Poses:
    return se3.from_parts(so3.exp(relative[..., 3:]), relative[..., :3])


def pose_errors(predicted: Poses, true: Poses) -> Float[Array, "*batch 2"]:
    """In metres, and in degrees."""
    distance = norm(predicted[..., :3, 3] - true[..., :3, 3])
    angle = so3.distance(predicted[..., :3, :3], true[..., :3, :3])
    return jnp.stack([distance, jnp.degrees(angle)], -1)
