"""The arithmetic that the parts share.

A function that asks its argument for ``__array_namespace__`` runs in NumPy while a model is
fitted or makes a lone forecast, where that saves compiling it, and otherwise in JAX.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.transform import Rotation

from manijax.data.windows import Moves

Tree = TypeVar("Tree")
CHUNK = 1024
# A block is one half of a velocity, a move or an error: position, then rotation.
BLOCKS = slice(0, 3), slice(3, 6)


def lengths(vectors: Float[Any, "*batch 6"]) -> Float[Any, "*batch 2"]:
    """Of each block."""
    xp, squares = vectors.__array_namespace__(), vectors * vectors
    return xp.sqrt(squares[..., 0::3] + squares[..., 1::3] + squares[..., 2::3])


def by_axis(blocks: Float[Any, "*batch 2"]) -> Float[Any, "*batch 6"]:
    return blocks.repeat(3, -1)


def root_mean_square(vectors: Float[Any, "windows n d"]) -> Float[Any, "windows d"]:
    xp = vectors.__array_namespace__()
    return xp.sqrt((vectors * vectors).sum(1) / max(vectors.shape[1], 1))


def flat(array: Float[Any, "windows ..."]) -> Float[Any, "windows n"]:
    return array.reshape(len(array), int(np.prod(array.shape[1:])))


def offsets(predicted: Moves, true: Moves) -> Moves:
    """The truth in the coordinates of a `density.StudentT` around the prediction."""
    back = Rotation.from_rotvec(predicted[..., 3:].astype(float)).inv()
    q = (back * Rotation.from_rotvec(true[..., 3:].astype(float))).as_quat(canonical=True)
    turn = 2 * q[..., :3] / np.maximum(q[..., 3:], 1e-9)
    return np.concatenate([back.apply((true - predicted)[..., :3].astype(float)), turn], -1)


def angle_deg(length: Any) -> Any:
    """The angle of a rotation whose `offsets` have this length."""
    return length.__array_namespace__().atan(length / 2) * (360 / np.pi)


def evenly(rows: Int[np.ndarray, " n"], most: int) -> Int[np.ndarray, " m"]:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)]


def take(tree: Tree, rows: Any) -> Tree:
    return jax.tree.map(lambda array: array[rows], tree)


def joined(trees: list[Tree]) -> Tree:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *trees)


def in_chunks(function: Callable[[np.ndarray], Tree], rows: np.ndarray) -> Tree:
    """``function(rows)``, on the host. One chunk size means one compilation, and bounded memory."""
    chunks = (
        np.minimum(np.arange(k, k + CHUNK), len(rows) - 1) for k in range(0, len(rows), CHUNK)
    )
    # Fetched only at the end, so that the host cuts one chunk while the device works on another.
    return take(joined(jax.device_get([function(rows[c]) for c in chunks])), slice(len(rows)))
