"""A density on a plane, recovered from many of its samples, with each feature at its own scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.interpolate import RegularGridInterpolator

from manijax.density.estimators import binned_kernels

Plane = Float[np.ndarray, "n 2"]
Line = Float[np.ndarray, " nodes"]
Image = Float[np.ndarray, "nx ny"]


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
    heights = binned_kernels(counts.reshape(shape).astype(float), areas, periodic)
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
