"""What each method makes of an image, before calibration."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from manijax.geometry import quaternion
from manijax.pose.augment import roll, warp
from manijax.pose.memory import NEIGHBOURS, Memory, Recalled
from manijax.pose.network import PoseNetwork
from manijax.pose.peaks import Peaks
from manijax.pose.symmetries import ObjectSymmetry

METHODS = ("network", "regression", "nearest_pixels", "nearest_features")
# Every compiled function takes this many images, so each is compiled once.
CHUNK = 16
Pixels = UInt8[np.ndarray, "n size size 3"]


class Guesses(NamedTuple):
    """Each method's peaks, one method after another; and how new each image is to the memory."""

    peaks: Peaks
    novelty: Float[Array, " n"]
    pixel_distance: Float[Array, " n"]

    @property
    def owners(self) -> Int[np.ndarray, " peaks"]:
        """The method of each peak."""
        simple = [1, NEIGHBOURS, NEIGHBOURS]
        return np.repeat(range(len(METHODS)), [self.peaks.logits.shape[-1] - sum(simple), *simple])


def chunks(count: int) -> Iterator[tuple[Int[np.ndarray, " chunk"], int]]:
    """Rows, with the last repeated to fill a chunk, and how many of them count."""
    for start in range(0, count, CHUNK):
        yield np.minimum(start + np.arange(CHUNK), count - 1), min(CHUNK, count - start)


def take(tree: Any, rows: Any) -> Any:
    return jax.tree.map(lambda array: array[rows], tree)


def joined(trees: Sequence[Any], count: int) -> Any:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[:count], *trees)


def in_chunks(function: Callable[..., Any], *arguments: Any) -> Any:
    """``function`` of arguments with a row for each image, whose count then compiles nothing."""
    count = len(jax.tree.leaves(arguments)[0])
    return joined([function(*take(arguments, rows)) for rows, _ in chunks(count)], count)


def small(images: Pixels, most: int = 64) -> Pixels:
    """At most ``most`` pixels across."""
    n, factor = len(images), -(-images.shape[1] // most)
    side = images.shape[1] // factor
    blocks = images[:, : side * factor, : side * factor].reshape(n, side, factor, side, factor, 3)
    return images if factor == 1 else blocks.mean((2, 4)).astype(np.uint8)


@jax.jit
def look(
    network: PoseNetwork,
    images: Pixels,
    objects: Array,
    symmetry: ObjectSymmetry,
    views: Float[Array, "n 2"],
) -> tuple[Peaks, list[Array]]:
    """The network on images that are rolled, and shifted down and right. Poses are turned back."""
    angles, shifts = views[:, 0], jnp.repeat(views[:, 1:], 2, 1)
    seen = warp(images.astype(jnp.float32) / 255, angles, jnp.ones_like(angles), shifts)
    peaks, parts = network(seen, objects, symmetry)
    return peaks.turned(roll(-angles)), parts


@jax.jit
def _side_by_side(views: list[Peaks], recalled: Recalled) -> Guesses:
    found = [(one.centres, one.scales, jax.nn.log_softmax(one.logits)) for one in views]
    lone = recalled.regression[:, None], jnp.square(recalled.novelty)[:, None]
    for poses, distances in (lone, recalled.by_pixels, recalled.by_features):
        scales = jnp.repeat(0.2 * jnp.sqrt(distances[:, None] + 1e-6), 3, 1)
        found.append((quaternion.from_matrix(poses).mT, scales, -5 * jnp.log(distances + 1e-6)))
    centres, scales, logits = (jnp.concatenate(arrays, -1) for arrays in zip(*found))
    freedom = jnp.full_like(logits, 4)
    peaks = Peaks(centres, scales, freedom, logits, views[0].floor, views[0].symmetry)
    return Guesses(peaks, *map(jnp.asarray, (recalled.novelty, recalled.by_pixels.distances[:, 0])))


def guess(
    network: PoseNetwork,
    memory: Memory,
    symmetry: ObjectSymmetry,
    views: Float[np.ndarray, "views 2"],
    number: int,
    images: Any,
    forget: Sequence[np.ndarray] | None = None,
) -> Guesses:
    """For images of the object ``number``. The first of ``views`` is the image as it is."""
    objects, images = np.full(CHUNK, number), np.asarray(images)
    views = np.repeat(views[:, None], CHUNK, 1)
    seen = [
        [look(network, images[rows], objects, symmetry[objects], view) for view in views]
        for rows, _ in chunks(len(images))
    ]
    parts = joined([each[0][1] for each in seen], len(images))
    recalled = memory.recall(small(images), parts, symmetry[number], forget)
    found = [
        _side_by_side([peaks for peaks, _ in each], take(recalled, rows))
        for each, (rows, _) in zip(seen, chunks(len(images)))
    ]
    return joined(found, len(images))
