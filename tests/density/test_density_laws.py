"""Every chart with every conditional, on parameters that depend on the earlier coordinates."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.stats import chisquare, qmc

from manijax.density import (
    BallChart,
    Bins,
    CubeChart,
    Decoder,
    Distribution,
    Logistics,
    Mixture,
    Placed,
)
from manijax.geometry import SO3, Sphere, so3

KEY = jax.random.key(0)
COUNT = 2**17


def uniform(space):
    """Quasi-random points, and the space's volume."""
    a, b, c = qmc.Sobol(3, rng=0).random(COUNT).T
    first = np.sqrt(a)[:, None] * np.c_[np.cos(2 * np.pi * b), np.sin(2 * np.pi * b)]
    if space == Sphere(3):
        return np.float32(np.c_[2 * np.sqrt(1 - a)[:, None] * first, 2 * a - 1]), 4 * np.pi
    second = np.sqrt(1 - a)[:, None] * np.c_[np.cos(2 * np.pi * c), np.sin(2 * np.pi * c)]
    return np.float32(Rotation.from_quat(np.c_[first, second]).as_matrix()), np.pi**2


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Wavy(Decoder):
    """Each entry's parameters are waves in the sum of the entries before it."""

    phases: jax.Array
    middle: jax.Array = 0.0
    height: float = 0.5

    def first(self):
        return self._waves(jnp.zeros((len(self.phases), 1, 1)))

    def advance(self, state, values, place, count):
        sums = jnp.cumsum(2 * values, -1)
        return self._waves(jax.lax.dynamic_slice_in_dim(sums, place, count, 2)), state

    def _waves(self, drive):
        return self.middle + self.height * jnp.sin(drive[..., None] + self.phases[:, None, None])

    def parameters(self, features, kind):
        return features

    def take(self, rows):
        return replace(self, phases=jnp.asarray(self.phases)[rows])


def distribution(chart, conditional):
    phases = np.float32(np.random.default_rng(0).uniform(0, 7, (1, conditional.size)))
    sheets = 1 if chart.entries[0] == "bounded" else chart.entries[0]
    return Distribution(Wavy(phases), jnp.linspace(0, 1, sheets)[None], chart, conditional, ())


def obeys_the_laws(d):
    x, volume = uniform(d.manifold)
    mass = np.exp(np.asarray(d.log_prob(x), float)) * volume / COUNT
    assert mass.sum() == pytest.approx(1, abs=0.01)

    def cell(points):
        centres = x[:16].reshape(16, -1)
        return np.argmax(np.reshape(points, (len(points), -1)) @ centres.T, 1)

    drawn = np.asarray(d.sample(KEY, (8000,)))
    expected = 8000 * np.bincount(cell(x), mass) / mass.sum()
    assert chisquare(np.bincount(cell(drawn), minlength=16), expected).pvalue > 1e-3
    assert d.manifold.violation(drawn).max() < 1e-5


@pytest.mark.parametrize("conditional", [Bins(7), Logistics(2)], ids=repr)
@pytest.mark.parametrize("chart", [BallChart, CubeChart])
@pytest.mark.parametrize("space", [SO3(), Sphere(3)], ids=repr)
def test_it_integrates_to_one_and_samples_follow_it(space, chart, conditional):
    obeys_the_laws(distribution(chart(space), conditional))


@pytest.mark.parametrize("space", [SO3(), Sphere(3)], ids=repr)
def test_so_does_a_mixture_of_placed_densities(space):
    base = distribution(CubeChart(space), Bins(4))
    frames = np.float32(Rotation.random(2, rng=1).as_matrix())
    scales = np.float32([[0.5, 0.7, 1.5], [1, 1, 1]])[:, : space.coordinates().dim]
    members = jax.tree.map(lambda *a: jnp.stack(a), *map(Placed, [base] * 2, frames, scales))
    obeys_the_laws(Mixture(members, jnp.array([0.8, 0.2])))


def test_a_decoder_of_several_contexts_can_be_indexed():
    phases = np.float32(np.arange(15).reshape(3, 5))
    d = Distribution(Wavy(phases), jnp.zeros((3, 1)), BallChart(SO3()), Bins(5), (3,))
    r = np.float32(Rotation.random(2, rng=0).as_matrix())
    np.testing.assert_allclose(d[1:].log_prob(r), d.log_prob(r[[0, 0, 1]])[1:], atol=1e-5)


def test_a_full_beam_finds_the_most_probable_cells():
    d = distribution(CubeChart(Sphere(3)), Bins(3))
    points, scores = d.top_k(54)
    assert np.exp(scores).sum() == pytest.approx(1, abs=1e-5) and np.all(np.diff(scores) <= 0)
    cell_mass = d.log_prob(points) - d.chart.spell(points).log_jacobian + 2 * np.log(2 / 3)
    np.testing.assert_allclose(cell_mass, scores, atol=1e-4)
    np.testing.assert_allclose(d.mode(54), points[0], atol=1e-6)


def test_the_default_is_finite_and_differentiable_at_half_turns():
    d = distribution(CubeChart(SO3()), Logistics(2))
    r = np.float32(Rotation.from_quat([[1, 0, 0, 0], [0.6, 0.8, 0, 0], [0, 0, 0, 1]]).as_matrix())
    turn = np.float32([0.3, -0.5, 0.8])

    def along(t):
        return d.log_prob(so3.exp_step(r, turn, t))

    slope = jax.jit(jax.jacrev(along))(0.0)
    np.testing.assert_allclose(slope, (along(0.003) - along(-0.003)) / 0.006, atol=5e-3)


def test_a_short_stride_obeys_the_laws():
    obeys_the_laws(distribution(CubeChart(Sphere(3)), Logistics(2, stride=0.1)))


def test_the_default_resolves_a_hundredth_of_a_degree():
    """Near a sheet's centre, a coordinate is 2/π of the angle. A logistic's entropy is ln s + 2."""
    sigma = np.radians(0.01)
    scale = sigma * np.sqrt(3) / np.pi

    sharp = Wavy(np.zeros((1, 3), "f4"), np.float32([0, 0, np.log(2 / np.pi * scale)]), 0.0)
    d = Distribution(sharp, jnp.array([[40.0, 0, 0, 0]]), CubeChart(SO3()), Logistics(1), ())
    drawn = d.sample(KEY, (8000,))
    errors = (Rotation.from_quat([1, 0, 0, 0]) * Rotation.from_matrix(np.array(drawn))).as_rotvec()
    np.testing.assert_allclose(errors.std(0), sigma, rtol=0.05)
    assert d.log_prob(drawn).mean() == pytest.approx(-3 * (np.log(scale / 2) + 2), abs=0.1)
