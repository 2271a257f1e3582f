"""Maps of a density on the sphere. Equal areas on the sphere are equal on the page."""

import functools
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.ticker import MaxNLocator

from manijax.plot.panels import Panel, dots, note_outside, regions, span, thinned
from manijax.plot.relief import Plane, apart, middles, relief

Vectors = Float[np.ndarray, "*batch 3"]
Frame = Float[np.ndarray, "3 3"]
GRID: dict[str, Any] = {"c": "0.45", "lw": 0.4, "alpha": 0.5, "zorder": 2}

# The farthest that a zoomed map's corner may lie from its centre: 160°, as `lambert` shows it.
_FARTHEST = 2 * np.sin(np.radians(80))
# The least half-width of a view, in radians. Samples in float32 show nothing finer.
_NEAREST = 3e-6


def vectors(longitude: Any, latitude: Any) -> Vectors:
    """From degrees."""
    lon, lat = np.radians(np.broadcast_arrays(longitude, latitude))
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)


def _degrees(v: Vectors, centre: float = 0) -> Plane:
    """Longitude east of ``centre``, within ±180, and latitude."""
    x, y, z = np.moveaxis(v, -1, 0)
    longitude = (np.degrees(np.arctan2(y, x)) - centre + 180) % 360 - 180
    return np.stack([longitude, np.degrees(np.arctan2(z, np.hypot(x, y)))], -1)


def lambert(v: Vectors) -> Plane:
    """Lambert's azimuthal equal-area projection about z. The equator has radius √2."""
    x, y, z = np.moveaxis(v, -1, 0)
    scale = np.sqrt(2 / np.maximum(1 + z, 1e-12))
    # The far pole is the whole circle of radius 2.
    return np.stack([np.where(z < 1e-12 - 1, 2, scale * x), scale * y], -1)


def _from_lambert(xy: Plane) -> Vectors:
    square = (xy**2).sum(-1, keepdims=True)
    return np.concatenate([xy * np.sqrt(1 - square / 4), 1 - square / 2], -1)


def equal_earth(degrees: Plane) -> Plane:
    """The Equal Earth projection (Šavrič, Patterson and Jenny 2018) of longitude and latitude."""
    lon, lat = np.moveaxis(np.radians(degrees), -1, 0)
    t = np.arcsin(3**0.5 / 2 * np.sin(lat))
    y = np.polynomial.Polynomial([0, 1.340264, 0, -0.081106, 0, 0, 0, 0.000893, 0, 0.003796])
    return np.stack([2 / 3**0.5 * lon * np.cos(t) / y.deriv()(t), y(t)], -1)


def _label(angle: float, sides: str) -> str:
    """``sides`` is "WE" or "SN", or empty for a signed angle."""
    angle = round(180 - (180 - angle) % 360, 7) + 0.0
    number = np.format_float_positional(abs(angle), trim="-") + "°"
    if angle in (0, 180):
        return number
    if sides:
        return number + sides[int(angle > 0)]
    return f"−{number}" if angle < 0 else number


def _frame(centre: Vectors) -> Frame:
    """Columns that point east, north and up. At a pole, the meridian of 0° is upright."""
    longitude = _degrees(centre)[0] if centre[:2].any() else 0
    east = vectors(longitude + 90, 0)
    up = centre / np.linalg.norm(centre)
    return np.stack([east, np.cross(up, east), up], 1)


def _view(samples: Vectors, points: Vectors) -> tuple[Frame, Plane] | None:
    """A frame and the corners of a box in its projection, or None if it takes the globe."""
    samples = samples[:30_000]
    mean = (points if len(points) else samples).mean(0)
    if np.linalg.norm(mean) < 0.5:
        return None

    def box(frame: Frame) -> Plane:
        corners = span(lambert(samples @ frame), lambert(points @ frame))
        half = np.maximum(np.ptp(corners, axis=0) / 2, _NEAREST)
        return corners.mean(0) + np.outer([-1, 1], np.maximum(half, [0.9, 0.65] * half[::-1]))

    frame = _frame(mean)
    if np.linalg.norm(middle := box(frame).mean(0)) > 1:
        return None
    frame = _frame(frame @ _from_lambert(middle))
    corners = box(frame)
    pole = _pole(frame)
    # Around a pole, a map is read best with its meridians straight.
    frames = [_frame(pole), frame] if _within(lambert(pole @ frame), corners) else [frame]
    views = ((frame, box(frame)) for frame in frames)
    return next((v for v in views if np.linalg.norm(abs(v[1]).max(0)) < _FARTHEST), None)


def _pole(frame: Frame) -> Vectors:
    return np.array([0, 0, np.copysign(1, frame[2, 2])])


def _within(xy: Plane, corners: Plane) -> np.ndarray:
    return ((xy >= corners[0]) & (xy <= corners[1])).all(-1)


def _round_angles(low: float, high: float) -> np.ndarray:
    steps = [1, 1.5, 2, 3, 6, 10] if high - low > 60 else [1, 2, 5, 10]
    return np.asarray(MaxNLocator(7, steps=steps).tick_values(low, high))


def _crossings(line: Plane, corners: Plane, axis: int, end: int) -> np.ndarray:
    """Where along one side of the box a line crosses it."""
    gap = line[:, axis] - corners[end, axis]
    along = line[:, 1 - axis]
    (k,) = np.nonzero(gap[:-1] * gap[1:] < 0)
    at = along[k] + gap[k] / (gap[k] - gap[k + 1]) * (along[k + 1] - along[k])
    return at[(at > corners[0, 1 - axis]) & (at < corners[1, 1 - axis])]


def _graticule(axes: Any, frame: Frame, corners: Plane, sides: tuple[str, str]) -> None:
    centre = _degrees(frame[:, 2])[0]
    polar = _within(lambert(_pole(frame) @ frame), corners)
    mesh = np.stack(np.meshgrid(*np.linspace(corners[0], corners[1], 41).T), -1).reshape(-1, 2)
    seen = _degrees(_from_lambert(mesh) @ frame.T, centre) + [centre, 0]
    west, south = seen.min(0)
    east, north = seen.max(0)
    if polar:
        west = -180
        east = 180
        south, north = (south, 90) if frame[2, 2] > 0 else (-90, north)
    longitudes = np.linspace(-150, 180, 12) if polar else _round_angles(west, east)
    latitudes = [lat for lat in _round_angles(south, north) if abs(lat) < 90]
    run = np.linspace(-0.02, 1.02, 400)
    along = west + run * (east - west)
    up = (south + run * (north - south)).clip(-90, 90)
    meridians = {_label(a, sides[0]): lambert(vectors(a, up) @ frame) for a in longitudes}
    parallels = {_label(a, sides[1]): lambert(vectors(along, a) @ frame) for a in latitudes}
    for line in [*meridians.values(), *parallels.values()]:
        axes.plot(*line.T, **GRID)

    def mark(ticks: Any, lines: dict[str, Plane], axis: int, end: int) -> None:
        found = [
            (at, k) for k, line in lines.items() for at in _crossings(line, corners, axis, end)
        ]
        # Lines crowd together near a pole, where their labels would overlap.
        kept: dict[float, str] = {}
        for at, name in sorted(found):
            if (
                not kept
                or at - max(kept) > (0.12 if axis else 0.05) * np.ptp(corners, axis=0).max()
            ):
                kept[at] = name
        ticks.set_ticks(list(kept), list(kept.values()), size=8)

    mark(axes.xaxis, meridians, 1, 0)
    mark(axes.yaxis, meridians if polar else parallels, 0, 0)
    if polar:
        mark(axes.secondary_xaxis("top").xaxis, meridians, 1, 1)
        mark(axes.secondary_yaxis("right").yaxis, meridians, 0, 1)
        # Between two meridians, on the way to the farthest corner.
        way = 30 * (_degrees(frame @ _from_lambert(mesh[(mesh**2).sum(1).argmax()]))[0] // 30) + 15
        for latitude, name in zip(latitudes, parallels):
            at = lambert(vectors(way, latitude) @ frame)
            if _within(at, corners + 0.04 * np.outer([1, -1], np.ptp(corners, axis=0))):
                axes.text(*at, name, size=8, color="0.25", ha="center", va="center", zorder=4)


def _zoomed(
    samples: Vectors,
    points: Vectors,
    frame: Frame,
    corners: Plane,
    sides: tuple[str, str],
    axes: Any,
) -> None:
    used, held = apart(lambert(samples @ frame))
    data = lambert(points @ frame)
    size = np.ptp(corners, axis=0)
    pixels = np.round(400 * size / size.prod() ** 0.5).astype(int)
    surface = relief(used, *(np.linspace(a, b, n + 1) for a, b, n in zip(*corners, pixels)))
    regions(axes, surface.nodes, surface.heights, surface.at(held))
    dots(axes, data)
    _graticule(axes, frame, corners, sides)
    note_outside(axes, np.mean(~_within(held, corners)), np.sum(~_within(data, corners)))
    axes.set(xlim=corners[:, 0], ylim=corners[:, 1], aspect="equal")


def _globe(samples: Vectors, points: Vectors, sides: tuple[str, str], axes: Any) -> None:
    # Centred on Greenwich, unless the date line would cut through far more of the mass.
    longitude = abs(_degrees(samples)[:, 0])
    centre = 180 * (np.mean(longitude > 160) > 0.1 + 2 * np.mean(longitude < 20))
    used, held = apart(_degrees(samples, centre))
    x = np.linspace(-180, 180, 721)
    y = np.linspace(-90, 90, 361)
    surface = relief(used, x, y, periodic=(True, False), stretch=np.cos(np.radians(middles(y))))
    regions(axes, equal_earth(surface.nodes), surface.heights, surface.at(held))
    dots(axes, equal_earth(_degrees(thinned(points), centre)), 0.5)

    def at(longitude: Any, latitude: Any) -> Plane:
        return equal_earth(np.stack(np.broadcast_arrays(longitude, latitude), -1))

    def write(text: str, place: Plane, offset: tuple[int, int], **align: str) -> None:
        axes.annotate(text, place, offset, textcoords="offset points", size=8, **align)

    rim = {"c": "k", "lw": 0.8, "zorder": 2}
    for lon in range(-180, 181, 30):
        axes.plot(*at(lon, y).T, **(rim if abs(lon) == 180 else GRID))
        if lon % 60 == 0:
            write(_label(lon + centre, sides[0]), at(lon, -90), (0, -4), ha="center", va="top")
    for lat in range(-90, 91, 30):
        axes.plot(*at(x, lat).T, **(rim if abs(lat) == 90 else GRID))
        if abs(lat) < 90:
            offset = -4 - abs(lat) // 15, 0
            write(_label(lat, sides[1]), at(-180, lat), offset, ha="right", va="center")
    axes.set(xlim=(-2.75, 2.75), ylim=(-1.34, 1.34), aspect="equal")
    axes.set_axis_off()


def map_panel(samples: Vectors, points: Vectors, title: str, earth: bool = True) -> Panel:
    """Zoomed, if the data leaves much of the sphere empty. Off the earth, angles are signed."""
    sides = ("WE", "SN") if earth else ("", "")
    if view := _view(samples, points):
        return Panel(title, functools.partial(_zoomed, samples, points, *view, sides))
    return Panel(title, functools.partial(_globe, samples, points, sides), wide=True)
