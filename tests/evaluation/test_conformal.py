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


def followed(errors, delay=1):
    """The factor that each row is given, where its error is known ``delay`` rows later."""
    adaptive = evaluation.AdaptiveConformal(errors.shape[1:], overlap=delay)
    stated = []
    for row in range(len(errors)):
        if row >= delay:
            adaptive.update(errors[row - delay], stated[row - delay])
        stated.append(adaptive.factors[0])
    return np.array(stated)


def test_adaptive_regions_find_the_quantile_and_recover_from_a_shift():
    sizes = np.repeat([[0.1, 1, 100], [10, 0.3, 1e4]], 1500, 0)
    errors = np.abs(np.random.default_rng(0).normal(size=(3000, 3))) * sizes
    factors = followed(errors)
    for rows in (slice(20, 1500), slice(1520, None)):
        np.testing.assert_allclose((errors <= factors)[rows].mean(0), 0.9, atol=0.015)
        np.testing.assert_allclose(np.median((factors / sizes)[rows], 0), stats.norm.ppf(0.95), 0.1)


@pytest.mark.parametrize("size", [0.3, 1, 2])
def test_short_runs_of_late_and_overlapping_errors_each_hold_their_mass(size):
    pushes = np.random.default_rng(0).normal(size=(280, 200, 3)).cumsum(0)
    errors = size * np.linalg.norm(pushes[10:] - pushes[:-10], axis=-1)
    errors /= stats.chi(3).ppf(0.9) * np.sqrt(10)
    held = (errors <= followed(errors, 10)).mean(0)
    assert np.mean(np.abs(held - 0.9) <= 0.05) > 0.9


def test_errors_that_are_unknown_or_zero_leave_a_region_usable():
    factors = followed(np.tile([np.nan, 0], (1000, 1)))[-1]
    assert factors[0] == 1
    assert 0.03 < factors[1] <= 0.05
