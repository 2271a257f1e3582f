import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

import manijax
from manijax import plot, train
from manijax.density import sphere_grid
from tests.compilations import recording


def test_it_learns_a_known_density_for_each_category_in_few_programs(tmp_path):
    truths = stats.vonmises_fisher([0, 0, 1], 50), stats.vonmises_fisher([0.6, -0.8, 0], 5)
    points = np.concatenate([truth.rvs(500, random_state=0) for truth in truths])
    config = train.Config(epochs=5, steps_per_epoch=80, learning_rate=1e-2)
    jax.clear_caches()
    with recording() as programs:
        model, _ = manijax.learn_density(points, np.repeat([0, 1], 500), members=2, config=config)
    assert programs.needed.total() == 11, programs.needed
    manijax.save(tmp_path, model)
    both = manijax.load(tmp_path)(np.arange(2))
    grid = np.asarray(sphere_grid(5), float)
    learned = np.asarray(both.log_prob(grid[:, None]))
    np.testing.assert_allclose(4 * np.pi * np.exp(learned).mean(0), 1, atol=0.01)
    assert np.einsum("ni,ni->n", both.mode(), [truth.mu for truth in truths]).min() > 0.97
    contexts = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.int32)
    answers = jax.jit(lambda c: (model(c).mode(), model(c).sample(jax.random.key(0))))
    assert [a.shape[1:] for a in jax.export.export(answers)(contexts).out_avals] == [(3,), (3,)]
    for truth, scores in zip(truths, learned.T):
        true = truth.logpdf(grid / np.linalg.norm(grid, axis=1, keepdims=True))
        assert 4 * np.pi * np.mean(np.exp(true) * (true - scores)) < 0.15


def test_a_checkpoint_of_format_1_ends_as_it_would_have(tmp_path, caplog):
    """The first release wrote it after one epoch, and went on to these numbers."""
    archive = Path(__file__).parents[1] / "fixtures/checkpoints/1-learn-density.tar.gz"
    shutil.unpack_archive(archive, tmp_path, filter="data")
    turn = np.arange(20) / 10
    x = np.c_[0.6 * np.cos(turn), 0.6 * np.sin(turn), np.full(20, 0.8)]
    # A step of this decay clears most weights, so the archive is small.
    rates = {"schedule": "plateau", "learning_rate": 0.25, "weight_decay": 4}
    config = train.Config(epochs=2, steps_per_epoch=1, **rates)
    model, history = manijax.learn_density(x, members=2, config=config, checkpoint=tmp_path)
    assert caplog.messages == ["resuming after epoch 1"]
    np.testing.assert_allclose(history.train_loss, [3.17764, 2.73339], atol=1e-3)
    np.testing.assert_allclose(model.weights, [0.4314, 0.5686], atol=2e-3)
    np.testing.assert_allclose(model().log_prob(x[:3]), [-1.8777, -0.044, -1.0523], atol=0.01)


@pytest.mark.parametrize(
    ("points", "context", "message"),
    [
        (np.ones((20, 4)), None, "points must have shape"),
        (np.eye(3), np.ones((3, 97, 101, 1)), "resize them"),
        (np.ones((20, 3)), None, "point 0 is not a unit vector"),
        (np.tile(np.eye(3), (7, 1)), np.arange(5), "a context for each point"),
        (np.tile(np.eye(3), (7, 1)), np.full((21, 2), np.nan), "point 0 are not finite"),
    ],
)
def test_mistakes(points, context, message):
    with pytest.raises(ValueError, match=message):
        manijax.learn_density(points, context)


def test_the_mollweide_view_shows_the_x_axis_and_the_tilt():
    r = Rotation.from_euler("ZYX", [[40, -20, 100]], degrees=True).as_matrix()
    (dots,) = plot.mollweide(r).axes[0].collections
    np.testing.assert_allclose(np.degrees(dots.get_offsets()), [[40, 20]])
    np.testing.assert_allclose(dots.get_array(), [100])
