"""The pictures are read back as drawn. SciPy makes the samples, so nothing is compiled."""

import io
import re
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.path import Path
from scipy import stats
from scipy.spatial.transform import Rotation

from manijax import plot
from manijax.geometry import SE3, SO3, Euclidean, Power, Product, Sphere, Torus
from manijax.plot import crystals, tables
from manijax.plot.lattices import Lattice

MASSES = {"50%": 0.5, "90%": 0.9, "99%": 0.99}


def known(space, draw):
    """What a picture needs of a density, and 20,000 independent points of it."""
    rng = np.random.default_rng(0)
    density = SimpleNamespace(
        manifold=space, batch_shape=(), sample=lambda key, shape: draw(rng, *shape)
    )
    return density, draw(np.random.default_rng(1), 20_000)


def place(longitude, latitude):
    return Rotation.from_euler("ZY", [longitude, -latitude], degrees=True).apply([1, 0, 0])


def bells(*peaks):
    """An even mixture of bells, each a longitude, a latitude and a concentration."""

    def draw(rng, n):
        counts = rng.multinomial(n, np.ones(len(peaks)) / len(peaks))
        each = (stats.vonmises_fisher(place(*at), k) for *at, k in peaks)
        return np.vstack([bell.rvs(m, rng) for bell, m in zip(each, counts)])[rng.permutation(n)]

    return draw


def drawn(axes, name):
    return [artist for artist in axes.get_children() if artist.get_gid() == name]


def dots(axes):
    return np.asarray(drawn(axes, "data")[0].get_offsets())


def rings(axes, name):
    paths = [region.get_paths()[0] for region in drawn(axes, name)]
    cuts = [np.flatnonzero(path.codes == Path.MOVETO)[1:] for path in paths]
    return [ring for path, at in zip(paths, cuts) for ring in np.split(path.vertices, at)]


def held(axes, name):
    """How many dots lie in a region. One within two rings is in a hole."""
    return np.sum(sum(Path(ring).contains_points(dots(axes)) for ring in rings(axes, name)) % 2)


def area(axes, name):
    turns = (a[:-1, 0] @ a[1:, 1] - a[1:, 0] @ a[:-1, 1] for a in rings(axes, name))
    return abs(sum(turns)) / 2


def ticks(axis):
    return {label.get_text(): at for label, at in zip(axis.get_ticklabels(), axis.get_ticklocs())}


@pytest.mark.parametrize(
    ("kind", "peaks"),
    [
        ("place", [(179, -20, 300), (-175, -15, 1e5), (170, -25, 1e8)]),
        ("place", [(180, 10, 3), (0, 88, 40), (20, -30, 1e5), (-70, -10, 500)]),
        ("direction", [(30, 5, 20), (200, -60, 100)]),
        ("axis", [(30, 5, 20), (200, 60, 100)]),
    ],
)
def test_regions_on_the_sphere_hold_their_mass(kind, peaks):
    figure = plot.table_density(*known(Sphere(3), bells(*peaks)), [{"kind": kind}])
    for name, mass in MASSES.items():
        share = sum(held(axes, name) for axes in figure.axes) / 20_000
        assert share == pytest.approx(mass, abs=4.5 * (mass * (1 - mass) / 20_000) ** 0.5)


@pytest.mark.parametrize("peak", [(180, 40, 1e6), (60, -88, 50), (0, 0, 0.8)])
def test_a_region_has_the_least_area_that_holds_its_mass(peak):
    axes, k = plot.density_map(*known(Sphere(3), bells(peak))).axes[0], peak[2]
    for name, mass in MASSES.items():
        cap = -2 * np.pi * np.log1p(mass * np.expm1(-2 * k)) / k
        assert area(axes, name) == pytest.approx(cap, rel=0.04)
        assert np.ptp(axes.get_xlim()) < 10 * cap**0.5


def test_a_map_zooms_across_the_date_line_and_owns_up_to_a_wild_row():
    density, points = known(Sphere(3), bells((180, 0, 1e4)))
    marks = [place(179, -1), place(-179, 1), place(0, 0)]
    (axes,) = plot.density_map(density, np.vstack([marks, points[:50]])).axes
    x, y = ticks(axes.xaxis), ticks(axes.yaxis)
    assert x["179°E"] < x["180°"] < x["179°W"] and y["1°S"] < y["0°"] < y["1°N"]
    expected = [[x["179°E"], y["1°S"]], [x["179°W"], y["1°N"]]]
    np.testing.assert_allclose(dots(axes)[:2], expected, atol=1e-4)
    assert [text.get_text() for text in axes.texts] == ["outside the view: 1 row"]


def test_a_region_that_the_view_cannot_hold_is_not_drawn():
    near, far = bells((10, 45, 1e4)), bells((-100, -30, 1))

    def draw(rng, n):
        return np.where(rng.random((n, 1)) < 0.05, far(rng, n), near(rng, n))

    (axes,) = plot.density_map(known(Sphere(3), draw)[0], near(np.random.default_rng(2), 100)).axes
    assert drawn(axes, "90%") and not drawn(axes, "99%")
    note = re.fullmatch(r"outside the view: (.*)% of the fit", axes.texts[0].get_text())
    assert float(note[1]) == pytest.approx(5, abs=0.3)


def test_a_uniform_density_gets_no_contours_of_chance():
    density, _ = known(Torus(2), lambda rng, n: rng.uniform(-np.pi, np.pi, (n, 2)))
    (axes,) = plot.ramachandran(density).axes
    assert not axes.collections and "nearly uniform" in axes.texts[0].get_text()


def test_an_axis_is_seen_on_the_lower_hemisphere_with_north_up():
    density, _ = known(Sphere(3), bells((0, 0, 5)))
    # Plunging 30° to the north-east, and given by its upper end.
    (axes,) = plot.table_density(density, [-place(45, -30)], symmetry="axis").axes
    np.testing.assert_allclose(dots(axes), [[0.5**0.5, 0.5**0.5]])


def test_ramachandran_regions_hold_their_mass_across_the_seam():
    def draw(rng, n):
        centres = np.radians([[-60, -45], [175, 170]])[(rng.random(n) < 0.4).astype(int)]
        return rng.vonmises(centres, [30, 8])

    (axes,) = plot.ramachandran(*known(Torus(2), draw), names=["phi", "psi"]).axes
    assert (axes.get_xlabel(), axes.get_xlim(), axes.get_ylim()) == ("φ (°)", *[(-180, 180)] * 2)
    for name, mass in MASSES.items():
        assert held(axes, name) / 20_000 == pytest.approx(mass, abs=0.025 * (1 - mass) ** 0.5)
    corners = np.vstack(rings(axes, "90%")).round(6)
    left, right = (np.unique(corners[corners[:, 0] == x, 1]) for x in (-180, 180))
    assert len(left) > 10
    np.testing.assert_allclose(left, right)


def test_a_rose_has_area_in_proportion_to_mass():
    density, _ = known(Torus(1), lambda rng, n: rng.vonmises(3, 4, (n, 1)))
    angles, wind = np.radians([91, 88, -89, np.nan]), [{"columns": ["wind"]}]
    (axes,) = plot.table_density(density, angles, wind, weights=[1, 2, 1, 9]).axes
    petals = {round(np.degrees(bar.get_center()[0])): bar.get_height() ** 2 for bar in axes.patches}
    assert {at: size for at, size in petals.items() if size} == pytest.approx(
        {80: 50, 100: 25, 280: 25}
    )
    turn, radius = drawn(axes, "fit")[0].get_data()
    share = 100 * np.radians(20) * stats.vonmises(4, 3).pdf(turn)
    np.testing.assert_allclose(radius**2, share, atol=0.03 * share.max())
    top, east, centre = axes.transData.transform([[0, 1], [ticks(axes.xaxis)["E\n90°"], 1], [0, 0]])
    assert top[1] > centre[1] + 1 and east[0] > centre[0] + 1
    assert "−90°" in ticks(plot.rose(density).axes[0].xaxis)


@pytest.mark.parametrize("name", ["-1", "-3m", "m-3m"])
def test_a_uniform_texture_is_one_everywhere(name):
    rotations, lattice = Rotation.random(30_000, rng=0).as_matrix(), Lattice(name)
    poles = crystals.pole_density(rotations, lattice.family(next(iter(lattice.poles.values()))))
    on_disc = np.linalg.norm(poles.nodes, axis=-1) < 2**0.5
    # A chance clump of samples may raise a few pixels.
    assert np.quantile(abs(4 * np.pi * poles.heights[on_disc] - 1), 0.998) < 0.06
    inverse = crystals.inverse_density(rotations[:, 2], lattice)
    inside = rotations[lattice.in_sector(rotations[:, 0]), 0]
    heights = inverse.at(inside[:, :2] / (1 + inside[:, 2:]))
    np.testing.assert_allclose(4 * np.pi * heights, 1, atol=0.06)


def test_the_sector_holds_each_direction_once():
    names = "-1 2/m 12/m1 mmm 4/m 4/mmm -3 -3m -31m 6/m 6/mmm m-3 m-3m D5 C8 I"
    for name in names.split():
        lattice = Lattice(name)
        for direction in Rotation.random(30, rng=0).apply([0, 0, 1]):
            assert lattice.in_sector(lattice.family(direction)).sum() == 1, name


def test_the_corners_have_their_usual_names():
    assert list(Lattice("m-3m").landmarks) == ["$[001]$", "$[101]$", "$[111]$"]
    hexagonal = ["$[0001]$", r"$[2\bar{1}\bar{1}0]$", r"$[10\bar{1}0]$"]
    assert list(Lattice("6/mmm").landmarks) == hexagonal


def test_one_orientation_peaks_where_and_as_high_as_it_should():
    r = Rotation.from_euler("ZXZ", [20, 35, 50], degrees=True)

    def draw(rng, n):
        return r.as_matrix() @ Rotation.from_rotvec(0.05 * rng.normal(size=(n, 3))).as_matrix()

    density, _ = known(SO3(), draw)
    figure = plot.pole_figures(density, [r.as_matrix()], symmetry="6/mmm")
    basal, inverse = figure.axes[0], figure.axes[5]
    # The c axis is 35° from Z, towards 20° - 90°. Its ends share a bell of peak 1 / (2π σ²).
    pole = 2 * np.sin(np.radians(35 / 2)) * place(-70, 0)[:2]
    np.testing.assert_allclose(dots(basal), [pole], atol=1e-6)
    assert float(basal.get_title().split()[-1]) == pytest.approx(1 / 0.05**2, rel=0.05)
    # Z is 35° from c, towards 90° - 50°, which a mirror takes to 20°.
    along_z = np.tan(np.radians(35 / 2)) * place(20, 0)[:2]
    np.testing.assert_allclose(dots(inverse), [along_z], atol=1e-6)
    assert float(inverse.get_title().split()[-1]) == pytest.approx(1 / 0.05**2 / 12, rel=0.05)
    for axes, at in (basal, pole), (inverse, along_z):
        highest = [band for band in axes.collections[0].get_paths() if len(band.vertices)][-1]
        assert highest.contains_point(at)


@pytest.mark.parametrize(
    ("name", "cell", "kind", "indices"),
    [
        ("m-3m", (3, 3, 3, 90, 90, 90), "hkl", [(1, 0, 0), (1, 1, 0), (1, 1, 1)]),
        ("6/mmm", (3, 3, 5, 90, 90, 120), "hkl", [(0, 0, 1), (1, 0, 0), (1, 1, 0)]),
        ("4/mmm", (3, 3, 5, 90, 90, 90), "hkl", [(1, 0, 0), (1, 1, 0), (0, 0, 1)]),
        ("-1", (8, 13, 14, 93, 116, 91), "uvw", [(1, 0, 0), (0, 1, 0), (0, 0, 1)]),
    ],
)
def test_poles_and_sectors_agree_with_orix(name, cell, kind, indices):
    pytest.importorskip("orix")
    from diffpy import structure
    from orix.crystal_map import Phase
    from orix.vector import Miller, Vector3d

    phase = Phase(point_group=name, structure=structure.Structure(lattice=structure.Lattice(*cell)))
    lattice, turns = Lattice(name, cell), phase.point_group.laue
    theirs = Miller(**{kind: indices}, phase=phase).unit.data
    np.testing.assert_allclose(list(lattice.poles.values()), theirs, atol=1e-6)
    directions = Rotation.random(2000, rng=0).apply([0, 0, 1])
    inside = Vector3d(directions) <= turns.fundamental_sector
    np.testing.assert_array_equal(lattice.in_sector(directions), inside)


def test_each_factor_of_a_product_gets_its_own_data(monkeypatch):
    monkeypatch.setattr(tables, "_CHUNKS", 1)
    pose = np.eye(4)
    pose[:3] = np.c_[Rotation.from_euler("z", 30, degrees=True).as_matrix(), [1, 2, 3]]
    point = np.r_[pose.ravel(), 7, 8]
    space = Product(SE3(), Power(Euclidean(1), 2))
    density, _ = known(space, lambda rng, n: point + 0.01 * rng.normal(size=(n, 18)))
    figure = plot.table_density(density, [point], title="$5 to $9")
    x, y, _, xy, xz, yz, first, second = figure.axes
    for axes, longitude in (x, "30°"), (y, "120°"):
        at = ticks(axes.xaxis)[longitude], ticks(axes.yaxis)["0°"]
        np.testing.assert_allclose(dots(axes), [at], atol=1e-3)
    assert [dots(axes).tolist() for axes in (xy, xz, yz)] == [[[1, 2]], [[1, 3]], [[2, 3]]]
    assert [round(np.mean(axes.get_xlim())) for axes in (first, second)] == [7, 8]
    figure.savefig(io.BytesIO(), dpi=30)


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        (Sphere(4), {}, "no picture"),
        (Sphere(3), {"points": np.ones((5, 2))}, "must have shape"),
        (Sphere(3), {"factors": [{"kind": "crystal"}]}, "place or direction or axis"),
        (Sphere(3), {"factors": [{}, {}]}, "1 factors"),
        (Torus(2), {"factors": [{"columns": ["a"]}]}, "each of the 2 angles"),
        (Torus(1), {"points": [1, 2], "weights": [1, -1]}, "weight of 0 or more"),
        (SO3(), {"symmetry": "cubic"}, "unknown symmetry"),
        (SO3(), {"factors": [{"laue": "2/m", "lattice": [9, 8, 5, 90, 107, 90]}]}, "12/m1"),
    ],
)
def test_a_mistake_is_named(space, options, message, monkeypatch):
    monkeypatch.setattr(tables, "_CHUNKS", 1)
    density, _ = known(space, lambda rng, n: np.ones((n, *space.shape)))
    with pytest.raises(ValueError, match=message):
        plot.table_density(density, **options)
