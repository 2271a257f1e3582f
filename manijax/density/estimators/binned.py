"""A kernel estimate on a grid, for more samples than could each have a kernel."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.linalg import toeplitz

Image = Float[np.ndarray, "nx ny"]

# The ratio of each bandwidth to the next, and the bandwidths in pixels, from coarse to fine.
_RATIO = 1.6
_BANDWIDTHS = 0.7 * _RATIO ** np.arange(9)[::-1]


def _kernel(size: int, width: float, periodic: bool) -> Float[np.ndarray, "size size"]:
    steps = np.arange(size)
    gap = (np.minimum(steps, size - steps) if periodic else steps) / width
    return toeplitz(np.where(gap < 5, np.exp(-0.5 * gap**2), 0))


def binned_kernels(counts: Image, areas: Image, periodic: Sequence[bool]) -> Image:
    """A plane's histogram as smooth counts per area, with a bandwidth to suit each place.

    From coarse to fine, a bandwidth is believed where it differs by more than counting noise would.
    ``periodic`` says whether each axis wraps round.
    """
    coarser = None
    for width in _BANDWIDTHS:
        a, b = (_kernel(size, width, wraps) for size, wraps in zip(counts.shape, periodic))
        seen = a @ counts @ b
        area = a @ areas @ b
        own = seen / area
        if coarser is None:
            rate = sharp = coarser = own
            continue
        pixels = np.outer(a.sum(1), b.sum(1))
        # The root of such a blurred count has a variance of 1/8, whatever its mean.
        surprise = 8 * (np.sqrt(seen + 0.5) - np.sqrt(rate * area + 0.5)) ** 2
        # The more patches of this size there are, the greater the worst that chance gives.
        noise = 1 + 1.3 * np.log(counts.size / pixels.max())
        trust = 1 - (noise / np.maximum(a @ surprise @ b / pixels, noise)) ** 2
        # A kernel lowers a peak as its width squared, so two tell the height under none.
        lift = np.clip(own / np.maximum(coarser, 1e-300), 1 / 1.4, 1.4) ** (1 / (_RATIO**2 - 1))
        rate = rate + trust * (own - rate)
        sharp = sharp + trust * (lift * own - sharp)
        coarser = own
    return sharp
