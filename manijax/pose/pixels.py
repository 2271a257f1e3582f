"""What is read from the crops themselves, with no network."""

import zlib

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8, UInt32

Pixels = UInt8[np.ndarray, "n size size 3"]
# Every compiled function takes this many images, so each is compiled once.
BATCH = 16


def shrunk(images: Pixels, most: int = 64) -> Pixels:
    """At most ``most`` pixels across."""
    factor = -(-images.shape[1] // most)
    if factor == 1:
        return images
    side = images.shape[1] // factor
    whole = images[:, : side * factor, : side * factor]
    return whole.reshape(len(images), side, factor, side, factor, 3).mean((2, 4)).astype(np.uint8)


def standardised(images: Pixels) -> Float[np.ndarray, "n pixels"]:
    """Unit vectors, whose products are the images' correlations."""
    rows = np.asarray(images, np.float32).reshape(len(images), -1)
    rows = rows - rows.mean(1, keepdims=True)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def nearest(
    images: Pixels, known: Pixels, allowed: Bool[np.ndarray, "n known"] | bool = True
) -> Int[np.ndarray, " n"]:
    """The nearest-neighbour baseline: for each image, the known one that is most alike."""
    likeness = standardised(shrunk(images)) @ standardised(shrunk(known)).T
    return np.where(allowed, likeness, -2).argmax(1)


def checksums(images: Pixels) -> UInt32[np.ndarray, " n"]:
    """Four bytes that tell whether an image has been seen before."""
    return np.array([zlib.crc32(image.tobytes()) for image in shrunk(images)], np.uint32)
