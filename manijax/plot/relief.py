"""A density on a plane, recovered from many of its samples, with each feature at its own scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.interpolate import RegularGridInterpolator
from scipy.linalg import toeplitz

Plane = Float[np.ndarray, "n 2"]
Line = Float[np.ndarray, " nodes"]
Image = Float[np.ndarray, "nx ny"]

# The blurs' deviations in pixels, from coarse to fine, and the ratio of each to the next.
_STEP = 1.6
_BLURS = 0.7 * _STEP ** np.arange(9)[::-1]


@dataclass(frozen=True)
class Relief:
    """Heights at the nodes of a grid, in mass per unit of area."""

    x: Line
    y: Line
    heights: Image

    def at(self, points: Plane) -> Float[np.ndarray, " n"]:
        """Between the nodes as a contour sees it, and 0 off the grid."""
        grid = self.x, self.y
        return RegularGridInterpolator(grid, self.heights, bounds_error=False, fill_value=0)(points)

    @property
    def nodes(self) -> Float[np.ndarray, "nx ny 2"]:
        return np.stack(np.meshgrid(self.x, self.y, indexing="ij"), -1)


def middles(edges: Line) -> Line:
    return (edges[1:] + edges[:-1]) / 2


def _blur(size: int, width: float, periodic: bool) -> Float[np.ndarray, "size size"]:
    steps = np.arange(size)
    gap = (np.minimum(steps, size - steps) if periodic else steps) / width
    return toeplitz(np.where(gap < 5, np.exp(-0.5 * gap**2), 0))


def smoothed(counts: Image, areas: Image, periodic: Sequence[bool]) -> Image:
    """Counts per area. No one blur suits both a spike and a plain, so each place takes its own.

    From coarse to fine, a blur is believed where it differs by more than counting noise would.
    """
    rate = sharp = coarser = np.full(counts.shape, counts.sum() / areas.sum())
    for width in _BLURS:
        a, b = (_blur(size, width, wraps) for size, wraps in zip(counts.shape, periodic))
        seen, area, pixels = a @ counts @ b, a @ areas @ b, np.outer(a.sum(1), b.sum(1))
        own = seen / area
        # The root of such a blurred count has a variance of 1/8, whatever its mean.
        surprise = 8 * (np.sqrt(seen + 0.5) - np.sqrt(rate * area + 0.5)) ** 2
        # The more patches of this size there are, the greater the worst that chance gives.
        noise = 1 + 1.3 * np.log(counts.size / pixels.max())
        trust = 1 - (noise / np.maximum(a @ surprise @ b / pixels, noise)) ** 2
        # A blur lowers a peak as its width squared, so two blurs tell the height under none.
        lift = np.clip(own / np.maximum(coarser, 1e-300), 1 / 1.4, 1.4) ** (1 / (_STEP**2 - 1))
        if width == _BLURS[0]:
            trust, lift = 1, 1
        rate, sharp, coarser = (
            rate + trust * (own - rate),
            sharp + trust * (lift * own - sharp),
            own,
        )
    return sharp


def relief(
    samples: Plane,
    x: Line,
    y: Line,
    *,
    periodic: Sequence[bool] = (False, False),
    stretch: Image | float = 1.0,
) -> Relief:
    """The density of ``samples`` over the pixels with the even edges ``x`` and ``y``.

    ``stretch`` is the true area over the plane's, at each pixel.
    """
    shape = len(x) - 1, len(y) - 1
    step = np.array([x[1] - x[0], y[1] - y[0]])
    i, j = (np.floor((v - e[0]) / h) for v, e, h in zip(samples.T, (x, y), step))
    i, j = (k % size if wraps else k for k, size, wraps in zip((i, j), shape, periodic))
    inside = (i >= 0) & (i < shape[0]) & (j >= 0) & (j < shape[1])
    counts = np.bincount((i * shape[1] + j)[inside].astype(int), minlength=shape[0] * shape[1])
    areas = np.broadcast_to(stretch * step.prod(), shape).copy()
    heights = smoothed(counts.reshape(shape).astype(float), areas, periodic)
    # Nodes on the rim take contours to it, and give both sides of a seam one height.
    for wraps in periodic:
        first, last = ((heights[0] + heights[-1]) / 2,) * 2 if wraps else heights[[0, -1]]
        heights = np.vstack([first, heights, last]).T
    x, y = (np.r_[edges[0], middles(edges), edges[-1]] for edges in (x, y))
    return Relief(x, y, heights / len(samples))


def apart(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Samples to make a relief, and others to set its contours' levels.

    A level is a quantile of the others' heights, so a contour holds its mass whatever the blur.
    """
    return samples[len(samples) // 4 :], samples[: len(samples) // 4]
