"""Pole figures and inverse pole figures, in multiples of a uniform density."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from matplotlib import colormaps
from matplotlib.patches import Polygon
from matplotlib.path import Path

from manijax.plot.lattices import Lattice
from manijax.plot.maps import Vectors, lambert
from manijax.plot.panels import Panel, dots, thinned
from manijax.plot.relief import Image, Plane, Relief, middles, relief
from manijax.plot.stereonets import RIM, disc, hemisphere

Rotations = Float[np.ndarray, "n 3 3"]

# The most directions, with their symmetric copies, that make one figure, and that dot it.
_COPIES = 2**21
_DOTS = 3000


def _stereographic(v: Vectors) -> Plane:
    return v[..., :2] / np.maximum(1 + v[..., 2:], 1e-9)


class _Scale(NamedTuple):
    """The levels that a row of figures shares, and whether this figure shows their key."""

    levels: np.ndarray
    keyed: bool


def _scales(peaks: Sequence[float]) -> list[_Scale]:
    """In even steps for a weak texture, and doubling for a strong."""
    most = max(peaks)
    if most <= 3:
        levels = np.arange(0, 3.1, 0.25)
    elif most <= 24:
        levels = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24])
    else:
        levels = np.r_[0, 2.0 ** np.arange(-1, 24)]
    levels = levels[: np.searchsorted(levels, max(most, 2)) + 1]
    return [_Scale(levels, k == len(peaks) - 1) for k in range(len(peaks))]


def _multiples(axes: Any, surface: Relief, scale: _Scale, rim: Any) -> None:
    colours = colormaps["YlOrRd"](np.linspace(0, 0.85, len(scale.levels) - 1))
    colours[0] = 1
    heights = (4 * np.pi * surface.heights.T).clip(0, scale.levels[-1])
    bands = axes.contourf(surface.x, surface.y, heights, scale.levels, colors=colours, zorder=1)
    bands.set_clip_path(rim)
    if scale.keyed:
        place = axes.inset_axes([1.05, 0.1, 0.04, 0.8])
        bar = axes.figure.colorbar(bands, cax=place, ticks=scale.levels, format="%g")
        bar.set_label("multiples of uniform", size=9)
        place.tick_params(labelsize=8)


def _peak(surface: Relief, inside: Image) -> float:
    return 4 * np.pi * surface.heights[inside].max()


def _title(name: str, peak: float) -> str:
    return f"{name}, max {float(f'{peak:.2g}'):g}".strip()


def _poles(rotations: Rotations, family: Vectors) -> Vectors:
    return np.tensordot(rotations, family, (2, 1)).swapaxes(0, 1).reshape(3, -1).T


def pole_density(samples: Rotations, family: Vectors) -> Relief:
    """Where the family's poles point in the specimen, in Lambert's projection."""
    return hemisphere(_poles(samples[: _COPIES // len(family)], family))


def _pole_figure(
    surface: Relief, scale: _Scale, points: Rotations, family: Vectors, axes: Any
) -> None:
    _multiples(axes, surface, scale, disc(axes, "XY"))
    poles = _poles(thinned(points, 1 + 2 * _DOTS // len(family)), family)
    dots(axes, lambert(poles[poles[:, 2] > -1e-6]), 2)
    axes.plot(0, 0, "+", c="0.3", ms=5, mew=0.6)


def _outline(lattice: Lattice) -> Plane:
    share = np.linspace(0, 1, 60)[:, None]
    starts = lattice.sector[:, None]
    ends = np.roll(lattice.sector, -1, 0)[:, None]
    arcs = (starts + share * (ends - starts)).reshape(-1, 3)
    return _stereographic(arcs / np.linalg.norm(arcs, axis=-1, keepdims=True))


def _copies(lattice: Lattice, directions: Vectors) -> Vectors:
    return _poles(np.concatenate([lattice.turns, -lattice.turns]), directions)


def inverse_density(directions: Vectors, lattice: Lattice) -> Relief:
    """The density of crystal directions around the sector, in stereographic projection."""
    outline = _outline(lattice)
    step = np.ptp(outline, axis=0).max() / 150
    low = outline.min(0) - 20 * step
    high = outline.max(0) + 20 * step
    x, y = (np.arange(*ends, step) for ends in zip(low, high))
    stretch = 4 / (1 + middles(x)[:, None] ** 2 + middles(y) ** 2) ** 2
    copies = _copies(lattice, directions[: _COPIES // len(lattice.turns)])
    return relief(_stereographic(copies), x, y, stretch=stretch)


def _inverse_figure(
    surface: Relief, scale: _Scale, points: Vectors, lattice: Lattice, axes: Any
) -> None:
    outline = _outline(lattice)
    _multiples(axes, surface, scale, axes.add_patch(Polygon(outline, fill=False, lw=0.8, zorder=4)))
    copies = _copies(lattice, thinned(points, min(_DOTS, _COPIES // len(lattice.turns))))
    dots(axes, _stereographic(copies[lattice.in_sector(copies)]), 2)
    middle = (outline.min(0) + outline.max(0)) / 2
    size = np.ptp(outline, axis=0).max()
    for name, direction in lattice.landmarks.items():
        at = _stereographic(direction)
        x, y = (at - middle) / size
        # Outside the sector: above or below it, or beside it where it is widest.
        beside = abs(y) < 0.1 and abs(x) > 0.45
        offset = (19 * np.sign(x), 0) if beside else (0, 9 if y > 0 else -9)
        axes.plot(*at, "k", marker=".", ms=3, zorder=4)
        axes.annotate(
            name, at, offset, textcoords="offset points", size=9, ha="center", va="center"
        )
    low = middle - [0.7 * size, 0.6 * size]
    high = middle + [0.7 * size, 0.6 * size]
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    axes.set_axis_off()


def pole_panels(samples: Rotations, points: Rotations, lattice: Lattice, name: str) -> list[Panel]:
    families = [lattice.family(pole) for pole in lattice.poles.values()]
    surfaces = [pole_density(samples, family) for family in families]
    peaks = [_peak(one, np.linalg.norm(one.nodes, axis=-1) <= RIM) for one in surfaces]
    return [
        Panel(
            _title(f"{name} {indices} poles", peaks[k]),
            functools.partial(_pole_figure, surfaces[k], scale, points, families[k]),
        )
        for k, (indices, scale) in enumerate(zip(lattice.poles, _scales(peaks)))
    ]


def inverse_panels(samples: Rotations, points: Rotations, lattice: Lattice) -> list[Panel]:
    # A rotation's rows are the specimen's axes, as the crystal sees them.
    surfaces = [inverse_density(samples[:, k], lattice) for k in range(3)]
    nodes = surfaces[0].nodes
    inside = Path(_outline(lattice)).contains_points(nodes.reshape(-1, 2)).reshape(nodes.shape[:2])
    peaks = [_peak(surface, inside) for surface in surfaces]
    return [
        Panel(
            _title(f"inverse pole figure of {axis}", peaks[k]),
            functools.partial(_inverse_figure, surfaces[k], scale, points[:, k], lattice),
        )
        for k, (axis, scale) in enumerate(zip("XYZ", _scales(peaks)))
    ]
