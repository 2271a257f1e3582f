import numpy as np
import pytest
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


def test_independent_errors_are_blended_by_their_precision():
    parts = np.random.default_rng(0).normal(size=(5000, 2, 1, 6)) * np.array([1, 2])[:, None, None]
    weights = best_weights(parts, np.zeros((5000, 1, 6)))
    np.testing.assert_allclose(weights[:, 0], [[0.8, 0.8], [0.2, 0.2]], atol=0.02)
