import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

from manijax.forecast import selection
from manijax.forecast.blend import best_weights
from manijax.forecast.splitting import Examples
from manijax.forecast.windows import Window


@pytest.mark.parametrize("pull", [0, 1])
def test_the_up_axis_is_read_only_where_it_helps(pull):
    random = np.random.default_rng(0)
    orientation = Rotation.random(2000, rng=0).as_matrix()
    window = Window(random.normal(size=(2000, 2, 6)), np.zeros((2000, 2, 0)), orientation)
    moves = random.normal(size=(2000, 1, 6)) + pull * np.tile(orientation[:, None, 1], 2)
    folds = np.arange(2000)[:, None] % 2 == np.arange(2)
    train = Examples(window, moves, folds)
    held = Examples(window, moves, ~folds)
    assert selection.axes_for_ridge(train, held, True).tolist() == [0, pull, 0]


def test_a_gain_is_kept_by_a_t_test_of_the_folds():
    random = np.random.default_rng(0)
    folds = np.arange(400)[:, None] // 100 == np.arange(4)
    kept = []
    for gains in random.normal(0.02, 0.05, (50, 4, 2)):
        simpler = random.exponential(size=(400, 2)) * (folds @ [1, 10, 100, 1000])[:, None]
        kept.append(selection.beats(simpler * np.exp(-folds.astype(float) @ gains), simpler, folds))
        np.testing.assert_array_equal(kept[-1], stats.ttest_1samp(gains, 0).statistic > 1.28)
    assert 0.1 < np.mean(kept) < 0.9
    # In a lone fold, a gain that is all in one piece of the time may be chance.
    errors = np.c_[np.full(400, 0.99), np.where(np.arange(400) < 80, 0.5, 1)]
    assert selection.beats(errors, np.ones((400, 2)), folds.any(1)[:, None]).tolist() == [1, 0]


def test_independent_errors_are_blended_by_their_precision():
    parts = np.random.default_rng(0).normal(size=(5000, 2, 1, 6)) * np.array([1, 2])[:, None, None]
    weights = best_weights(parts, np.zeros((5000, 1, 6)))
    np.testing.assert_allclose(weights[:, 0], [[0.8, 0.8], [0.2, 0.2]], atol=0.02)
