"""A density fitted to a table, in the picture that each field expects, with the data over it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import ArrayLike, Float
from matplotlib.figure import Figure

from manijax.density import Density
from manijax.geometry import SE3, SO3, Euclidean, Power, Product, Sphere, Torus
from manijax.geometry import symmetry as groups
from manijax.plot.coordinates import angle_panels, number_panels
from manijax.plot.crystals import inverse_panels, pole_panels
from manijax.plot.lattices import Lattice
from manijax.plot.maps import map_panel
from manijax.plot.panels import Panel, page, thinned
from manijax.plot.stereonets import axis_panel, direction_panels

Factor = Mapping[str, Any]

# Samples are drawn in chunks, which bounds a network's memory.
_CHUNKS = 8
_CHUNK = 2**15


class _Part(NamedTuple):
    """One factor of a space, with its share of the density's samples and of the data."""

    space: Any
    samples: np.ndarray
    points: np.ndarray


def _parts(space: Any, samples: np.ndarray, points: np.ndarray) -> list[_Part]:
    if not isinstance(space, Product | Power):
        return [_Part(space, samples, points)]
    factors = space.factors if isinstance(space, Product) else [space.base] * space.n
    cuts = np.cumsum([np.prod(factor.shape) for factor in factors])
    pieces = (np.split(x.reshape(len(x), cuts[-1]), cuts[:-1], 1) for x in (samples, points))
    return [
        part
        for factor, *both in zip(factors, *pieces)
        for part in _parts(factor, *(x.reshape(len(x), *factor.shape) for x in both))
    ]


def _kinds(space: Any) -> tuple[str, ...]:
    """What a space's points may stand for. The first is the default."""
    if isinstance(space, Torus | Euclidean):
        return ("angles",) if isinstance(space, Torus) else ("numbers",)
    kinds = {
        Sphere(3): ("place", "direction", "axis"),
        SO3(): ("rotation", "crystal"),
        SE3(): ("pose",),
    }
    if space not in kinds:
        raise ValueError(
            f"there is no picture of a density on {space!r}: there are of Sphere(3), SO3(), SE3(), "
            "Torus(n), Euclidean(n) and their products"
        )
    return kinds[space]


def _data(space: Any, points: ArrayLike | None, weights: ArrayLike | None) -> list[np.ndarray]:
    """The rows that are whole, and their weights."""
    x = np.zeros((0, *space.shape)) if points is None else np.asarray(points, float)
    x = x[:, None] if x.ndim == 1 and space.shape == (1,) else x
    if x.shape[1:] != space.shape:
        raise ValueError(f"points must have shape {('n', *space.shape)}, got {x.shape}")
    w = np.ones(len(x)) if weights is None else np.asarray(weights, float)
    if w.shape != x.shape[:1] or (w < 0).any():
        raise ValueError(f"give each of the {len(x)} points a weight of 0 or more")
    whole = np.isfinite(x).all(tuple(range(1, x.ndim))) & (w > 0)
    return [x[whole], w[whole]]


def _samples(density: Density) -> np.ndarray:
    keys = jax.random.split(jax.random.key(0), _CHUNKS)
    x = np.concatenate([np.asarray(density.sample(key, (_CHUNK,)), float) for key in keys])
    finite = np.isfinite(x.reshape(len(x), -1)).all(1)
    if finite.mean() < 0.999:
        raise ValueError("the density's samples are not finite, so it cannot be drawn")
    return x[finite]


def _directions(x: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(x, axis=-1, keepdims=True)
    return (x / np.where(lengths > 0, lengths, 1))[lengths[:, 0] > 0]


def _rotation_panels(
    samples: np.ndarray, points: np.ndarray, symmetry: str, name: str
) -> list[Panel]:
    turns = np.asarray(groups.group(symmetry), float)
    samples = samples @ turns[np.arange(len(samples)) % len(turns)]
    if len(turns) > 1:
        points = (thinned(points, 1 + 20_000 // len(turns))[:, None] @ turns).reshape(-1, 3, 3)
    return [
        map_panel(samples[..., k], points[..., k], f"{name}where the {axis} axis points", False)
        for k, axis in enumerate("xyz")
    ]


def _panels(
    part: _Part, weights: np.ndarray, factor: Factor, symmetry: str | None, alone: bool
) -> list[Panel]:
    space, samples, points = part
    kinds = _kinds(space)
    kind = factor.get("kind", "axis" if symmetry == "axis" and "axis" in kinds else kinds[0])
    if kind not in kinds:
        raise ValueError(f"a factor on {space!r} is of the kind {' or '.join(kinds)}, got {kind!r}")
    columns = [str(name) for name in factor.get("columns") or ()]
    name = f"{', '.join(columns)}\n" if columns and not alone else ""

    if kind in ("angles", "numbers"):
        count = space.shape[0]
        names = columns or [f"{kind[:-1]} {k + 1}" for k in range(count)]
        if len(names) != count:
            raise ValueError(f"give a name for each of the {count} {kind}, got {names}")
        if kind == "numbers":
            return number_panels(samples, points, weights, names)
        from_zero = factor.get("from_zero") or [False] * count
        return angle_panels(samples, points, weights, names, factor.get("compass"), from_zero)
    if space == Sphere(3):
        samples = _directions(samples)
        points = _directions(points)
        names = columns if len(columns) == 3 else list("xyz")
        names = ["E", "N"] if factor.get("form") == "trend" else names
        if kind == "axis" or (kind == "direction" and symmetry == "axis"):
            return [axis_panel(samples, points, names)]
        if kind == "direction":
            return direction_panels(samples, points, names)
        return [map_panel(samples, points, name.strip())]

    group = (None if symmetry == "axis" else symmetry) or factor.get("laue") or "C1"
    turned = samples[:, :3, :3]
    known = points[:, :3, :3]
    # A body with one axis of symmetry has a top and a bottom, which a pole figure would merge.
    if kind != "crystal" and re.fullmatch(r"C\d+", group):
        panels = _rotation_panels(turned, known, group, name)
    else:
        lattice = Lattice(group, factor.get("lattice"))
        panels = pole_panels(turned, known, lattice, factor.get("phase") or "")
        panels += inverse_panels(turned, known, lattice)
    if kind == "pose":
        panels += number_panels(samples[:, :3, 3], points[:, :3, 3], weights, list("xyz"))
    return panels


def table_density(
    density: Density,
    points: ArrayLike | None = None,
    factors: Sequence[Factor] | None = None,
    symmetry: str | Sequence[str | None] | None = None,
    title: str | None = None,
    *,
    weights: Float[ArrayLike, " n"] | None = None,
    figure: Any = None,
) -> Figure:
    """Each factor of a density in the picture that its field expects, with `points` drawn over it.

    The pictures are made from 262,144 samples. Each shaded region is the densest part of its
    picture that holds 50%, 90% or 99% of the mass. Of a large table, up to 20,000 random rows
    are dotted. By the factor's kind:

    - ``"place"``: an equal-area map, as in `density_map`. The default on ``Sphere(3)``.
    - ``"direction"`` and ``"axis"``: equal-area nets, seen from +z with x to the right and y up,
      so that y is north if z is up. A direction gets both hemispheres, whose regions hold their
      mass between them. An axis, which has no sign, gets the lower.
    - ``"angles"``: a `rose` for one, and `ramachandran` plots for more.
    - ``"rotation"``: a map of where each of the body's axes points, by its angle about z from x
      (across), and above the xy plane (up). With a symmetry other than ``Cn``, as a crystal.
    - ``"crystal"``: `pole_figures`, with the inverse ones.
    - ``"numbers"``: a histogram for one, and pairs for more. ``"pose"``: a rotation and numbers.

    Args:
        density: one density, on ``Sphere(3)``, ``SO3()``, ``SE3()``, ``Torus(n)``,
            ``Euclidean(n)``, or a ``Product`` or ``Power`` of these.
        points: the data, on a first axis. Rows with a missing value are left out.
        factors: a dictionary for each factor of the space, in order, as in the layout of
            ``data.read_points``. All keys are optional: ``"kind"``; ``"columns"``, the names;
            ``"compass"``, as in `rose`, which otherwise a name such as "wind" or "azimuth" turns
            on; ``"from_zero"``, whether each angle runs from 0° to 360°; and a crystal's
            ``"phase"``, which is its name, its ``"laue"`` class and its ``"lattice"``.
        symmetry: a name for ``geometry.symmetry.group``, which acts on rotations, or ``"axis"``;
            or one of these or None for each factor.
        weights: of the points, for the bars of roses and histograms. Dots do not show them.
    """
    if density.batch_shape:
        raise ValueError(
            f"one density is drawn at a time, got a batch of shape {density.batch_shape}: "
            "pick one, as in density[0]"
        )
    points, weights = _data(density.manifold, points, weights)
    parts = _parts(density.manifold, _samples(density), points)
    factors = [{}] * len(parts) if factors is None else factors
    symmetries = [symmetry] * len(parts) if isinstance(symmetry, str | None) else symmetry
    for name, given in ("factors", factors), ("symmetry", symmetries):
        if len(given) != len(parts):
            raise ValueError(f"the space has {len(parts)} factors, but {name} has {len(given)}")
    panels = [
        panel
        for part, factor, own in zip(parts, factors, symmetries)
        for panel in _panels(part, weights, factor, own, len(parts) == 1)
    ]
    return page(panels, title, figure)


def density_map(
    density: Density, points: ArrayLike | None = None, *, title: str = "", figure: Any = None
) -> Figure:
    """An equal-area map of a density of places, with the regions of 50%, 90% and 99% of its mass.

    A place is a unit vector, with z to the north pole and x to longitude 0. The map zooms to the
    data, in Lambert's azimuthal projection, and says what it leaves out. Data from all over the
    globe gets the Equal Earth projection. A peak too narrow to fill shows as a red speck.
    """
    return table_density(density, points, [{"kind": "place"}], title=title, figure=figure)


def rose(
    density: Density,
    points: ArrayLike | None = None,
    *,
    compass: bool = False,
    title: str = "",
    figure: Any = None,
) -> Figure:
    """A density of one angle in radians, as a curve over a rose of the data. Area is mass.

    0 is at the top, and angles grow clockwise. They are labelled from -180° to 180°, as torsions
    are; or with ``compass``, from north through east to 360°.
    """
    factor = {"kind": "angles", "columns": [""], "compass": compass}
    return table_density(density, points, [factor], title=title, figure=figure)


def ramachandran(
    density: Density,
    points: ArrayLike | None = None,
    *,
    names: Sequence[str] | None = None,
    title: str = "",
    figure: Any = None,
) -> Figure:
    """Pairs of a torus's angles, with the regions of 50%, 90% and 99% of each pair's mass.

    Of up to four angles all pairs are drawn, and of more the consecutive ones. Regions carry on
    across the edges. An axis runs from -180° to 180°, or from 0° to 360° if most of the angle's
    mass is within 30° of 180°.
    """
    factor = {"kind": "angles", "columns": names}
    return table_density(density, points, [factor], title=title, figure=figure)


def pole_figures(
    density: Density,
    points: ArrayLike | None = None,
    *,
    symmetry: str,
    lattice: Sequence[float] | None = None,
    title: str = "",
    figure: Any = None,
) -> Figure:
    """A crystal's pole figures and inverse pole figures, in multiples of a uniform density.

    A rotation takes the crystal's axes to the specimen's X, Y and Z. A pole figure shows where a
    family of the crystal's directions points in the specimen: equal-area, the upper hemisphere,
    with Z at the centre. The families are {100}, {110} and {111} if cubic; {0001}, {10-10} and
    {11-20} if hexagonal or trigonal; {100}, {110} and {001} if tetragonal; and otherwise the cell's
    axes. An inverse figure shows which of the crystal's directions lies along X, Y or Z:
    stereographic, on the fundamental sector, which holds each distinct direction once. Each title
    gives the highest value, which may be a tenth too low, or more for a peak under 2° wide.

    Args:
        symmetry: the Laue class, such as ``"m-3m"``, with its axes as in ``geometry.symmetry``.
        lattice: the cell's a, b, c, α, β and γ, in degrees, for a monoclinic or triclinic crystal.
            The crystal's x is along a, and its z along c*, which is normal to a and b.
    """
    factor = {"kind": "crystal", "laue": symmetry, "lattice": lattice}
    return table_density(density, points, [factor], title=title, figure=figure)
