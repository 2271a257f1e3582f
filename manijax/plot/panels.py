"""What the pictures of a fitted density share: contours of stated mass, dots, and the page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from manijax._core.text import counted
from manijax.plot.canvas import is_formula
from manijax.plot.relief import Image, Plane

FIT = "#dd2c10"
DATA = "#10243e"
# Each region's mass, fill, outline and outline's width. A spike shows by its outline alone.
_REGIONS = (
    (0.99, "#fff3cf", "#dcc078", 0.5),
    (0.9, "#fdc980", "#e8963a", 0.7),
    (0.5, "#f4794f", FIT, 1.0),
)
_MOST_DOTS = 20_000
_INCHES = 3.7
_ON_WHITE: dict[str, Any] = {"bbox": {"fc": "w", "alpha": 0.8, "lw": 0, "pad": 1.5}, "zorder": 5}


@dataclass(frozen=True)
class Panel:
    """One picture. ``draw`` fills the axes that it is given."""

    title: str
    draw: Callable[[Any], None]
    projection: str | None = None
    wide: bool = False


def thinned(points: np.ndarray, most: int = _MOST_DOTS) -> np.ndarray:
    """At random, since every k-th row may follow a table's pattern."""
    if len(points) <= most:
        return points
    return points[np.random.default_rng(0).choice(len(points), most, replace=False)]


def dots(axes: Any, points: Plane, crowd: float = 1.0) -> None:
    """The data. A dot among many is small and faint, so the fit shows; a lone one stands out."""
    if len(points := thinned(points)):
        low, high = np.quantile(points, [0.01, 0.99], axis=0)
        cells = np.floor(50 * (points - low) / np.maximum(high - low, 1e-30)) @ [1, 1j]
        _, cell, counts = np.unique(cells, return_inverse=True, return_counts=True)
        fading = counts[cell] ** -0.4
        size = np.clip(80 / (crowd * len(points)) ** 0.4, 1.8, 9) * np.maximum(fading, 0.45)
        alpha = np.clip(1.1 * fading, 0.2, 0.85)
        axes.scatter(*points.T, s=size, c=DATA, alpha=alpha, lw=0, zorder=3, gid="data")


def regions(
    axes: Any,
    nodes: Float[np.ndarray, "nx ny 2"],
    heights: Image,
    held_out: Float[np.ndarray, " n"],
    rim: Any = None,
) -> None:
    """Fill the regions of stated mass. ``held_out`` are fresh samples' heights: 0 if off the view.

    A region that the view cannot hold is left out.
    """
    low, high = np.quantile(held_out, [0.02, 0.999])
    if high < 1.15 * min(low, np.median(heights)):
        # Contours would trace nothing but the chance of sampling.
        text = "the fit is nearly uniform"
        axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", size=9, **_ON_WHITE)
        return
    for mass, fill, line, width in _REGIONS:
        level = np.quantile(held_out, 1 - mass, method="lower")
        if 0 < level < heights.max():
            grid = nodes[..., 0], nodes[..., 1], heights
            inside = axes.contourf(*grid, [level, 2 * heights.max()], colors=[fill], zorder=1)
            # The densest region would be lost under its own data.
            order = 3.5 if mass == 0.5 else 1
            outline = axes.contour(*grid, [level], colors=[line], linewidths=width, zorder=order)
            inside.set_gid(f"{mass:.0%}")
            if rim is not None:
                inside.set_clip_path(rim)
                outline.set_clip_path(rim)


def note_outside(axes: Any, mass: float, rows: int) -> None:
    """Say what the view leaves out."""
    parts = [f"{mass:.1%} of the fit"] if mass >= 0.005 else []
    if rows:
        parts.append(counted(rows, "row"))
    if parts:
        text = "outside the view: " + ", ".join(parts)
        axes.text(0.985, 0.015, text, transform=axes.transAxes, ha="right", size=7, **_ON_WHITE)


def span(
    samples: Float[np.ndarray, "n d"], points: Float[np.ndarray, "m d"]
) -> Float[np.ndarray, "2 d"]:
    """Each coordinate's least and greatest value in a view of the data and the fit.

    Neither a few wild rows nor a heavy tail may shrink all the rest to a speck.
    """
    ends = [0.002, 0.998]
    bulk = np.quantile(samples, [0.1, 0.9], axis=0)
    whole = np.quantile(samples, ends, axis=0)
    if len(points):
        ordered = np.sort(points, 0)
        wild = len(points) // 100 + (len(points) >= 20)
        bulk = np.sort(np.vstack([bulk, ordered[[wild, -1 - wild]]]), 0)[[0, -1]]
    reach = np.ptp(bulk, axis=0) * (1 if len(points) else 3)
    shown = np.vstack([bulk, whole.clip(bulk[0] - 0.6 * reach, bulk[1] + 0.6 * reach)])
    near = ((points >= bulk[0] - 2 * reach) & (points <= bulk[1] + 2 * reach)).all(1)
    shown = np.vstack([shown, points[near]])
    low = shown.min(0)
    high = shown.max(0)
    margin = np.where(high > low, 0.06 * (high - low), 1e-6 * np.maximum(abs(low), 1))
    return np.stack([low - margin, high + margin])


def _legend(figure: Any) -> None:
    """One key for all panels, of what they drew."""
    drawn = {artist.get_gid() for axes in figure.axes for artist in axes.get_children()}
    keys: dict[str, Any] = {
        f"{mass:.0%}": Patch(fc=fill, ec=line, lw=width, label=f"{mass:.0%} of the fit")
        for mass, fill, line, width in _REGIONS[::-1]
    }
    keys["fit"] = Line2D([], [], c=FIT, label="fit")
    keys["bars"] = Patch(fc=DATA, alpha=0.35, label="data, binned")
    keys["data"] = Line2D([], [], c=DATA, ls="", marker="o", ms=2.5, label="data")
    if shown := [key for name, key in keys.items() if name in drawn]:
        style = {"fontsize": 8, "frameon": False, "columnspacing": 1.2, "handletextpad": 0.5}
        figure.legend(handles=shown, loc="outside lower center", ncols=len(shown), **style)


def page(panels: Sequence[Panel], title: str | None, figure: Any = None) -> Figure:
    """The panels in rows of three, or of four where there are many."""
    cells = sum(1 + panel.wide for panel in panels)
    columns = 2 if cells == 4 else min(cells, 3 if cells <= 12 else 4)
    starts = []
    cell = 0
    for panel in panels:
        cell += panel.wide and cell % columns == columns - 1
        starts.append(divmod(cell, columns))
        cell += 1 + panel.wide
    rows = starts[-1][0] + 1
    inches = _INCHES * (1.5 if len(panels) == 1 else 1)
    size = columns * inches, rows * inches + (0.6 if title else 0.3)
    figure = figure or Figure(figsize=size, dpi=150, layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    for panel, (row, column) in zip(panels, starts):
        place = grid[row, column : column + 1 + panel.wide]
        axes = figure.add_subplot(place, projection=panel.projection)
        axes.tick_params(labelsize=8)
        room = {"y": 1, "pad": 32} if panel.projection == "polar" else {}
        axes.set_title(panel.title, fontsize=10, parse_math=is_formula(panel.title), **room)
        panel.draw(axes)
    if title:
        figure.suptitle(title, fontsize=12, parse_math=is_formula(title))
    _legend(figure)
    return figure
