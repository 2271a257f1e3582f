import numpy as np
import pytest
from scipy import stats

from manijax import evaluation


def test_a_quantile_of_few_rows_holds_its_mass_of_new_ones():
    held = np.random.default_rng(0).exponential(size=(19, 4000))
    assert stats.expon.cdf(evaluation.conformal_quantile(held)).mean() == pytest.approx(0.9, 0.004)
    assert stats.expon.cdf(np.quantile(held, 0.9, 0)).mean() < 0.87


def test_weights_calibrate_for_another_distribution():
    held = np.random.default_rng(0).normal(size=20_000)
    weights = np.exp(held)
    edge = evaluation.conformal_quantile(held, 0.8, weights=weights)
    assert edge == pytest.approx(stats.norm(1).ppf(0.8), abs=0.05)
    assert evaluation.conformal_rank(held, edge, weights=weights) == pytest.approx(0.8)


def test_ranks_of_new_rows_are_uniform_and_outliers_keep_their_order():
    held, new = np.random.default_rng(0).gamma(2, size=(2, 5000))
    assert stats.kstest(evaluation.conformal_rank(held, new), "uniform").statistic < 0.03
    ranks = evaluation.conformal_rank(held, [held.max(), 50, 60, np.inf, np.nan])
    assert (np.diff(ranks[:4]) > 0).all()
    assert ranks[3] == 1
    assert np.isnan(ranks[4])


def test_adaptive_regions_recover_from_a_shift():
    errors = np.abs(np.random.default_rng(0).normal(size=(3000, 3))) * [0.3, 1, 100]
    adaptive = evaluation.AdaptiveConformal(0.05)
    factors = np.ones(3)
    hits = []
    for error in errors:
        hits.append(error <= factors)
        factors = adaptive.updated(factors, error / factors)
    np.testing.assert_allclose(np.mean(hits[200:], 0), 0.9, atol=0.01)
