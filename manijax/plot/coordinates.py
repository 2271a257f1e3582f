"""Pictures of angles and of plain numbers: each alone, or in pairs."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.ticker import MaxNLocator

from manijax.density.estimators import binned_kernels
from manijax.plot.panels import DATA, FIT, Panel, dots, note_outside, regions, span
from manijax.plot.relief import Plane, apart, middles, relief

Values = Float[np.ndarray, " n"]
Columns = Float[np.ndarray, "n d"]

_COMPASS = re.compile(r"wind|azimuth|bearing|heading|compass|strike|aspect|^w_?d(ir)?$", re.I)
_POINTS = "N", "NE", "E", "SE", "S", "SW", "W", "NW"
_GREEK = {unicodedata.name(letter).split()[-1].lower(): letter for letter in "αβγδεζηθνφχψω"}
_BARS: dict[str, Any] = {"color": DATA, "alpha": 0.35, "ec": "w", "lw": 0.5, "gid": "bars"}


def _curve(samples: Values, edges: Values, periodic: bool) -> Values:
    """The mass per unit, in each bin."""
    counts = np.histogram(samples, edges)[0][:, None].astype(float)
    counts = binned_kernels(counts, np.ones_like(counts), (periodic, False))[:, 0]
    return counts / len(samples) / (edges[1] - edges[0])


def _sector(samples: Values, points: Values) -> float:
    """A petal's width. Readings to 8 or 16 compass points get one petal a point."""
    for width in 45, 30, 22.5, 20, 15, 10:
        steps = points / width
        if len(np.unique(steps.round())) > 3 and (abs(steps - steps.round()) < 0.03).all():
            return width
    # No wider than the fit's spread, which is the usual turn from one sample to the next.
    spread = np.median(abs((np.diff(samples[:10_000]) + 180) % 360 - 180))
    widest = 20 if 0 < len(points) < 200 else 10
    return max(width for width in (1, 2, 5, 10, 20) if width <= np.clip(spread, 1, widest))


def _rose(
    samples: Values, points: Values, weights: Values, compass: bool, from_zero: bool, axes: Any
) -> None:
    width = _sector(samples, points)
    edges = np.linspace(0, 360, 1081)
    fit = 100 * width * _curve(samples % 360, edges, periodic=True)
    turn = np.radians(middles(edges))
    axes.plot(np.r_[turn, turn[0] + 2 * np.pi], np.r_[fit, fit[0]] ** 0.5, c=FIT, gid="fit")
    most = fit.max()
    if len(points):
        count = round(360 / width)
        petal = np.round(points / width).astype(int) % count
        shares = 100 * np.bincount(petal, weights, count) / weights.sum()
        axes.bar(np.radians(width * np.arange(count)), shares**0.5, np.radians(width), **_BARS)
        most = np.clip(most, shares.max(), 3 * shares.max())
    rings = [
        ring
        for ring in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, most)
        if 0 < ring <= min(1.05 * most, 100)
    ]
    axes.set_yticks(np.sqrt(rings), [f"{ring:g}%" for ring in rings], size=7, color="0.3")
    spokes = np.arange(0, 360, 45 if compass else 30)
    shown = spokes if compass or from_zero else 180 - (180 - spokes) % 360
    names = [f"{angle}°".replace("-", "−") for angle in shown]
    names = [f"{point}\n{name}" for point, name in zip(_POINTS, names)] if compass else names
    axes.set_xticks(np.radians(spokes), names)
    axes.set(ylim=(0, 1.05 * most**0.5), theta_zero_location="N", theta_direction=-1)
    axes.set_rlabel_position(45 * fit.reshape(8, -1).max(1).argmin() + 20)
    axes.grid(alpha=0.5, lw=0.5)
    axes.set_axisbelow(True)
    axes.set_xlabel(f"clockwise from 0° at the top; rings: share per {width:g}°", size=8)


def _histogram(samples: Values, points: Values, weights: Values, name: str, axes: Any) -> None:
    low, high = span(samples[:, None], points[:, None])[:, 0]
    edges = np.linspace(low, high, 601)
    axes.plot(middles(edges), _curve(samples, edges, periodic=False), c=FIT, gid="fit")
    if len(points):
        bins = np.linspace(low, high, int(np.clip(3 * len(points) ** (1 / 3), 8, 80)))
        heights = np.histogram(points, bins, weights=weights)[0] / weights.sum() / np.diff(bins)
        axes.bar(middles(bins), heights, np.diff(bins), **_BARS)
    outside = [(values < low) | (values > high) for values in (samples, points)]
    note_outside(axes, outside[0].mean(), outside[1].sum())
    axes.set(xlim=(low, high), ylim=(0, None), ylabel="density", box_aspect=1)
    axes.set_xlabel(name, parse_math=False)


def _pair(samples: Plane, points: Plane, corners: Plane, periodic: bool, axes: Any) -> None:
    used, held = apart(samples)
    x, y = np.linspace(corners[0], corners[1], 301).T
    surface = relief(used, x, y, periodic=(periodic, periodic))
    regions(axes, surface.nodes, surface.heights, surface.at(held))
    dots(axes, points)
    outside = [((xy < corners[0]) | (xy > corners[1])).any(1) for xy in (held, points)]
    note_outside(axes, outside[0].mean(), outside[1].sum())
    axes.set(xlim=corners[:, 0], ylim=corners[:, 1], box_aspect=1)
    axes.grid(alpha=0.3, lw=0.5)


def _ramachandran(
    samples: Plane, points: Plane, names: Iterable[str], starts: np.ndarray, axes: Any
) -> None:
    samples, points = ((angles - starts) % 360 + starts for angles in (samples, points))
    _pair(samples, points, np.stack([starts, starts + 360]), True, axes)
    for axis, start, name in zip((axes.xaxis, axes.yaxis), starts, names):
        axis.set_ticks(start + np.arange(0, 361, 60))
        axis.set_label_text(f"{name} (°)", parse_math=False)


def _scatter(samples: Plane, points: Plane, names: Iterable[str], axes: Any) -> None:
    _pair(samples, points, span(samples, points), False, axes)
    for axis, name in zip((axes.xaxis, axes.yaxis), names):
        axis.set_label_text(name, parse_math=False)


def _pairs(count: int) -> list[list[int]]:
    """All pairs of up to four columns, and of more the consecutive ones."""
    columns = range(count)
    pairs = itertools.combinations(columns, 2) if count <= 4 else itertools.pairwise(columns)
    return [list(pair) for pair in pairs]


def angle_panels(
    samples: Columns,
    points: Columns,
    weights: Values,
    names: Sequence[str],
    compass: bool | None,
    from_zero: Sequence[bool],
) -> list[Panel]:
    """From radians. Without ``compass``, the name tells whether one angle is a bearing."""
    samples = np.degrees(samples)
    points = np.degrees(points)
    shown = np.array([_GREEK.get(name.lower(), name) for name in names])
    if len(names) == 1:
        compass = bool(_COMPASS.search(names[0])) if compass is None else compass
        draw = functools.partial(_rose, samples[:, 0], points[:, 0], weights, compass, from_zero[0])
        return [Panel(shown[0], draw, "polar")]
    # A peak at ±180° would be cut in two, so its axis too starts at 0°.
    is_cut = np.mean(abs(samples[:10_000] % 360 - 180) < 30, 0) > 0.5
    starts = np.where(is_cut | np.array(from_zero, bool), 0, -180)
    return [
        Panel(
            "", functools.partial(_ramachandran, samples[:, k], points[:, k], shown[k], starts[k])
        )
        for k in _pairs(len(names))
    ]


def number_panels(
    samples: Columns, points: Columns, weights: Values, names: Sequence[str]
) -> list[Panel]:
    if len(names) > 1:
        return [
            Panel("", functools.partial(_scatter, samples[:, k], points[:, k], np.array(names)[k]))
            for k in _pairs(len(names))
        ]
    return [
        Panel("", functools.partial(_histogram, samples[:, 0], points[:, 0], weights, names[0]))
    ]
