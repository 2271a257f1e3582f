import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation
from scipy.special import ive

from manijax import density, metrics
from manijax.density import Bingham, Mixture, VonMisesFisher

KEY = jax.random.key(0)
MEAN = np.array([0.6, 0, 0.8])


@pytest.mark.parametrize("k", [0.01, 5.0, 1e4])
def test_von_mises_fisher_agrees_with_scipy(k):
    x = np.asarray(VonMisesFisher(MEAN, k).sample(KEY, (2000,)), float)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    theirs = stats.vonmises_fisher(MEAN, k)
    np.testing.assert_allclose(VonMisesFisher(MEAN, k).log_prob(x), theirs.logpdf(x), atol=1e-3)
    assert stats.ks_2samp(x @ MEAN, theirs.rvs(2000, random_state=0) @ MEAN).pvalue > 1e-3


@pytest.mark.parametrize("k", [0.5, 20.0, 5000.0])
def test_the_isotropic_matrix_fisher_has_its_closed_form(k):
    peak = -np.log(np.pi**2 * (ive(0, 2 * k) - ive(1, 2 * k)))
    assert density.matrix_fisher(k * np.eye(3)).log_prob(np.eye(3)) == pytest.approx(peak, abs=1e-3)


def test_a_general_matrix_fisher_on_the_grid_and_a_bingham_fit_to_its_samples():
    f = 2 * np.random.default_rng(0).normal(size=(3, 3))
    true = density.matrix_fisher(f)
    grid = np.asarray(density.rotation_grid(3))
    weights = np.exp(np.sum(f * grid, (1, 2)))
    np.testing.assert_allclose(
        true.log_prob(grid), np.log(weights / weights.mean() / np.pi**2), atol=0.01
    )
    drawn = true.sample(KEY, (len(grid),))
    np.testing.assert_allclose(drawn.mean(0), np.average(grid, 0, weights), atol=0.015)
    assert abs(np.mean(true.log_prob(drawn) - Bingham.fit(drawn).log_prob(drawn))) < 1e-3


@pytest.mark.parametrize("z", [[0, 0, 0, 0], [0, 0, 300, 300], [0, 1e5, 2e5, 1e6]])
def test_a_bingham_fit_finds_flat_ring_shaped_and_sharp_densities(z):
    drawn = Bingham(jnp.eye(4), jnp.array(z, float)).sample(KEY, (36_864,))
    np.testing.assert_allclose(Bingham.fit(drawn).concentrations, z, rtol=0.05, atol=0.15)


def test_grids_are_even():
    assert len(density.rotation_grid(3)) == 72 * 8**3
    x = np.asarray(density.sphere_grid(3))
    assert len(x) == 768 and np.mean(np.exp(x @ MEAN)) == pytest.approx(np.sinh(1), abs=1e-3)


def test_summaries_of_a_cap():
    k = 30.0
    d = VonMisesFisher(MEAN, k)
    cosine = 1 + np.log(0.1) / k
    assert density.entropy(d, KEY, 8192) == pytest.approx(
        stats.vonmises_fisher(MEAN, k).entropy(), abs=0.04
    )
    region = density.highest_density_region(d, KEY, 0.9, 8192)
    assert region.volume == pytest.approx(2 * np.pi * (1 - cosine), rel=0.05)
    radius = density.credible_radius_deg(d, KEY, 0.9, count=8192)
    assert radius == pytest.approx(np.degrees(np.arccos(cosine)), rel=0.03)
    # Points twice as spread fall in the region of mass m with chance 1 - √(1 - m).
    wide = stats.vonmises_fisher(MEAN, k / 2).rvs(4000, random_state=0)
    table = density.calibration(d, KEY, wide, (0.5, 0.9), 8192)
    assert list(table.values()) == pytest.approx([1 - 0.5**0.5, 1 - 0.1**0.5], abs=0.03)


def test_modes_sharp_and_broad_are_found_with_their_weights():
    means = jnp.array([[1.0, 0, 0], [0, 1, 0], [0, 0, -1]])
    weights = jnp.array([0.6, 0.3, 0.1])
    found = density.modes(
        Mixture(VonMisesFisher(means, jnp.array([40, 1e5, 300.0])), weights), KEY, 4
    )
    np.testing.assert_allclose(found.points[:3], means, atol=0.05)
    np.testing.assert_allclose(found.weights, [*weights, 0], atol=0.04)


def test_metrics():
    turns = Rotation.from_euler("z", [[10], [80], [170]], degrees=True).as_matrix()
    quarters = Rotation.create_group("C4").as_matrix()
    true = Rotation.random(rng=0).as_matrix()
    np.testing.assert_allclose(metrics.error_deg(true @ turns, true), [10, 80, 170], atol=1e-3)
    assert metrics.spread_deg(true @ turns, true, quarters) == pytest.approx(10, abs=1e-3)
    assert metrics.accuracy(true @ turns, true, 90) == pytest.approx(2 / 3)
