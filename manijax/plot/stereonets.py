"""Equal-area nets of directions and of axes, seen from +z with x to the right."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.patches import Circle

from manijax.plot.maps import GRID, Vectors, lambert, vectors
from manijax.plot.panels import Panel, dots, regions
from manijax.plot.relief import Relief, apart, relief

RIM = 2**0.5
_MIRROR = np.array([1, 1, -1])


def hemisphere(directions: Vectors) -> Relief:
    """The density around +z. It reaches past the equator, so the rim is no edge to the blur."""
    edges = np.linspace(-1.1 * RIM, 1.1 * RIM, 271)
    return relief(lambert(directions), edges, edges)


def upward(axes: Vectors) -> Vectors:
    """Of each axis, the end with z ≥ 0."""
    return np.where(axes[..., 2:] < 0, -axes, axes)


def disc(axes: Any, names: Sequence[str]) -> Circle:
    """Draw the rim, with the names of x and y. Returns it, to clip with."""
    rim = axes.add_patch(Circle((0, 0), RIM, fill=False, lw=0.8, zorder=4))
    axes.text(1.03 * RIM, 0, names[0], size=9, va="center", parse_math=False)
    axes.text(0, 1.03 * RIM, names[1], size=9, ha="center", va="bottom", parse_math=False)
    axes.set(xlim=(-1.04 * RIM, 1.14 * RIM), ylim=(-1.04 * RIM, 1.14 * RIM), aspect="equal")
    axes.set_axis_off()
    return rim


def _net(
    surface: Relief, held: np.ndarray, points: Vectors, names: Sequence[str], axes: Any
) -> None:
    regions(axes, surface.nodes, surface.heights, held, disc(axes, names))
    dots(axes, lambert(points))
    # A Schmidt net: great circles through ±y, and small circles about it.
    run = np.linspace(-90, 90, 91)
    for angle in range(-80, 81, 10):
        for line in vectors(angle, run), vectors(run, angle):
            style = GRID | {"alpha": 0.5 if angle % 30 == 0 else 0.18}
            axes.plot(*lambert(np.roll(line, -1, -1)).T, **style)


def _half(which: str, names: Sequence[str]) -> str:
    sign = ">" if which == "upper" else "<"
    return f"{which} hemisphere" + "".join(f", {z} {sign} 0" for z in names[2:])


def direction_panels(samples: Vectors, points: Vectors, names: Sequence[str]) -> list[Panel]:
    """Both hemispheres, whose regions hold the stated mass between them."""
    used, held = apart(samples)
    up = hemisphere(used)
    down = hemisphere(used * _MIRROR)
    above = held[:, 2] >= 0
    heights = np.r_[up.at(lambert(held[above])), down.at(lambert(held[~above] * _MIRROR))]
    halves = (
        (_half("upper", names), above.mean(), up, points[points[:, 2] >= 0]),
        (_half("lower", names), 1 - above.mean(), down, points[points[:, 2] < 0]),
    )
    return [
        Panel(
            f"{name}: {mass:.0%} of the fit",
            functools.partial(_net, surface, heights, np.c_[v[:, :2], abs(v[:, 2])], names),
        )
        for name, mass, surface, v in halves
    ]


def axis_panel(samples: Vectors, points: Vectors, names: Sequence[str]) -> Panel:
    """The lower hemisphere, as in structural geology."""
    used, held = apart(samples * _MIRROR)
    surface = hemisphere(np.concatenate([used, -used]))
    heights = surface.at(lambert(upward(held)))
    draw = functools.partial(_net, surface, heights, upward(points * _MIRROR), names)
    return Panel(f"axes on the {_half('lower', names)}", draw)
