import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from manijax.train import Config, compiled, fit, fit_many

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 3)).astype(np.float32)
Y = X @ np.float32([1, -2, 0.5]) + np.float32(0.3 * RANDOM.normal(size=200))


def squared(w, batch, key):
    return jnp.mean(((batch[0] * w).sum(1) - batch[1]) ** 2)


def slope(w, batch, key):
    return -w.sum()


def test_it_finds_the_least_squares_solution():
    config = Config(epochs=200, batch_size=50, learning_rate=0.1, weight_decay=0)
    w, history = fit(jnp.zeros(3), squared, (X, Y), (X, Y), config)
    np.testing.assert_allclose(w, np.linalg.lstsq(X, Y)[0], atol=2e-3)
    rates = history.learning_rate
    assert rates[0] < rates[6] > rates[100] > 1000 * rates[-1]
    assert rates[100] == pytest.approx(0.05, rel=0.03)


@pytest.mark.parametrize("constant", [3.0, -3.0])
def test_a_plateau_cuts_the_rate_whatever_the_sign(constant):
    config = Config(epochs=8, schedule="plateau", plateau_patience=2, learning_rate=1.0)
    _, history = fit(jnp.zeros(1), lambda w, *_: constant + 0 * w.sum(), X, X, config)
    assert history.learning_rate == [1, 1, 1, 1, 0.5, 0.5, 0.5, 0.25]


def test_early_stopping_keeps_the_best_weights():
    """Under a constant gradient, Adam moves by the rate at each step."""
    config = Config(schedule="plateau", learning_rate=1.0, weight_decay=0, patience=3)
    w, history = fit(jnp.zeros(1), slope, X, X, config, valid_loss=lambda w, *_: (w[0] - 5) ** 2)
    assert w[0] == pytest.approx(5, abs=1e-3)
    assert (history.best_epoch, len(history.valid_loss), history.ended) == (4, 8, "patience")


def test_validation_counts_every_row_once():
    rows = np.arange(5003, dtype=np.float32) ** 2
    config = Config(epochs=1)
    _, history = fit(jnp.zeros(1), slope, X, rows, config, valid_loss=lambda w, b, _: b.mean())
    assert history.valid_loss[0] == pytest.approx(rows.mean(dtype=float), rel=1e-6)


def test_nan_stops_with_the_last_good_weights():
    def loss(w, batch, key):
        return -w[0] + 0 * jnp.log(2.5 - w[0])

    config = Config(schedule="plateau", learning_rate=1.0, weight_decay=0)
    with pytest.warns(UserWarning, match="NaN; keeping the weights of epoch 2"):
        w, history = fit(jnp.zeros(1), loss, X, X, config)
    assert history.ended == "nan" and w[0] == pytest.approx(2, abs=1e-3)


def test_ctrl_c_keeps_the_best_so_far(monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr("manijax._core.progress.Stage.update", interrupt)
    with pytest.warns(UserWarning, match="interrupted"):
        w, history = fit(jnp.zeros(1), slope, X, X, Config(schedule="plateau", learning_rate=1.0))
    assert history.ended == "interrupted" and w[0] == pytest.approx(1, abs=1e-3)


def test_a_module_trains_its_params_alone_on_endless_data():
    class Scaled(nnx.Module):
        def __init__(self):
            self.w, self.gain = nnx.Param(jnp.zeros(3)), jnp.float32(2)

    def draw(key):
        x = jax.random.normal(key, (32, 3))
        return x, x.sum(1)

    start = Scaled()
    config = Config(epochs=5, steps_per_epoch=100, learning_rate=0.05)
    model, history = fit(start, lambda m, b, k: squared(m.gain * m.w, b, k), draw, config=config)
    np.testing.assert_allclose(model.w[...], 0.5, atol=1e-3)
    assert model.gain == 2 and not start.w[...].any() and history.valid_loss == []


def test_models_trained_together_match_those_trained_alone():
    config = Config(epochs=40, batch_size=32, learning_rate=0.1, schedule="plateau", patience=2)
    data = [(X, Y), (X, 0.1 * Y)]
    together = fit_many([jnp.zeros(3)] * 2, squared, data, data, config)
    for pairs, (w, history) in zip(data, together):
        alone, record = fit(jnp.zeros(3), squared, pairs, pairs, config)
        np.testing.assert_allclose(w, alone, atol=1e-5)
        np.testing.assert_allclose(history.valid_loss, record.valid_loss, rtol=1e-4)
    assert len(together[0][1].valid_loss) != len(together[1][1].valid_loss)


def test_mistakes():
    with pytest.raises(ValueError, match="common, non-empty first axis"):
        fit(jnp.zeros(3), squared, (X, Y[:-1]))
    with pytest.raises(ValueError, match="steps_per_epoch"):
        fit(jnp.zeros(3), squared, lambda key: (X, Y))
    with pytest.raises(ValueError, match="schedule"):
        Config(schedule="linear")


def test_convolutions_train_step_by_step_to_the_weights_of_a_whole_epoch(monkeypatch):
    def convolved(w, batch, key):
        predicted = jax.vmap(lambda row: jnp.convolve(row, w[::-1], "valid")[0])(batch[0])
        return jnp.mean((predicted - batch[1]) ** 2)

    config, data = Config(epochs=2, batch_size=50, learning_rate=0.1), [(X, Y), (X, -Y)]
    by_steps, used = compiled._by_steps, []
    monkeypatch.setattr(compiled, "_by_steps", lambda *a: used.append(a) or by_steps(*a))
    ours, wanted = (
        fit_many([jnp.zeros(3)] * 2, loss, data, data, config) for loss in (convolved, squared)
    )
    assert len(used) == (jax.default_backend() == "cpu")
    for (w, history), (other, record) in zip(ours, wanted):
        np.testing.assert_allclose(w, other, atol=1e-3)
        np.testing.assert_allclose(history.train_loss, record.train_loss, rtol=1e-3)
