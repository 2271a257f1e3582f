"""Distributions of rotations and of directions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from scipy.spatial.transform import Rotation

from manijax.plot.canvas import new_axes

Rotations = Float[ArrayLike, "*batch 3 3"]


def _rotations(r: Rotations) -> Rotation:
    if np.shape(r)[-2:] != (3, 3):
        raise ValueError(f"rotations must have shape (..., 3, 3), got {np.shape(r)}")
    return Rotation.from_matrix(np.array(r, float).reshape(-1, 3, 3))


def rotation_ball(
    samples: Rotations,
    true: Rotations | None = None,
    *,
    log_prob: Float[ArrayLike, "*batch"] | None = None,
    title: str = "",
    figure: Any = None,
) -> Figure:
    """Rotation vectors in the ball of radius π, coloured by ``log_prob``. Rings mark ``true``."""
    figure, axes = new_axes(figure, title, "3d")
    turn = np.linspace(0, 2 * np.pi, 100)
    for k in range(3):
        circle = np.roll([np.cos(turn), np.sin(turn), 0 * turn], k, 0)
        axes.plot(*(np.pi * circle), c="0.75", lw=0.7)
    colour = "C0" if log_prob is None else np.ravel(log_prob)
    dots = axes.scatter(*_rotations(samples).as_rotvec().T, c=colour, s=5, depthshade=False)
    if log_prob is not None:
        figure.colorbar(dots, ax=axes, shrink=0.6, label="log-density")
    if true is not None:
        axes.plot(*_rotations(true).as_rotvec().T, "o", mfc="none", mec="C3", ms=11)
    axes.set(xlim=(-3.2, 3.2), ylim=(-3.2, 3.2), zlim=(-3.2, 3.2))
    axes.set_box_aspect((1, 1, 1), zoom=1.45)
    axes.set_axis_off()
    return figure


def mollweide(
    samples: Rotations, true: Rotations | None = None, *, title: str = "", figure: Any = None
) -> Figure:
    """Where each rotation takes the x axis, coloured by its tilt about it. Rings mark ``true``."""
    figure, axes = new_axes(figure, title, "mollweide")

    def angles(r: Rotations) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        m = _rotations(r).as_matrix()
        longitude = np.arctan2(m[:, 1, 0], m[:, 0, 0])
        tilt = np.arctan2(m[:, 2, 1], m[:, 2, 2])
        return longitude, np.arcsin(m[:, 2, 0].clip(-1, 1)), np.degrees(tilt)

    *place, tilt = angles(samples)
    dots = axes.scatter(*place, c=tilt, s=6, cmap="hsv", vmin=-180, vmax=180)
    figure.colorbar(dots, ax=axes, shrink=0.5, ticks=[-180, 0, 180], label="tilt (°)")
    if true is not None:
        axes.plot(*angles(true)[:2], "o", mfc="none", mec="k", ms=11)
    return figure


def sphere_density(
    log_prob: Callable[[Any], Float[ArrayLike, "*batch"]],
    *,
    resolution: int = 180,
    most: float | None = None,
    log: bool = False,
    title: str = "",
    figure: Any = None,
) -> Figure:
    """A map of a density on S², with z up. ``most`` is the density at the top of the scale.

    With ``log``, the scale is logarithmic, and spans five decades.
    """
    figure, axes = new_axes(figure, title, "mollweide")
    latitude = ((np.arange(resolution) + 0.5) / resolution - 0.5) * np.pi
    lon, lat = np.meshgrid(((np.arange(2 * resolution) + 0.5) / resolution - 1) * np.pi, latitude)
    points = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)
    density = np.exp(np.asarray(log_prob(points.astype(np.float32))))
    most = most or np.nanquantile(density, 0.9999 if log else 1)
    scale = LogNorm(1e-5 * most, most, clip=True) if log else Normalize(0, most)
    image = axes.pcolormesh(lon, lat, np.maximum(density, 1e-30), norm=scale, rasterized=True)
    figure.colorbar(image, ax=axes, shrink=0.5, label="density")
    return figure
