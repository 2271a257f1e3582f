import chex
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from flax import nnx

from manijax import nn, train
from manijax.geometry import Sphere
from manijax.train import growth, tears
from manijax.train.checkpoint import Checkpoint


def test_the_region_is_the_fitted_run_of_rows_around_each_components_best():
    x = np.r_[np.arange(1000), 5000 + np.arange(200)][:, None]
    losses = np.ones(1200, np.float32)
    losses[100:400], losses[700:900], losses[1000:] = 0, 0.1, 0.5
    graph = growth.NeighbourGraph(x, *growth.links(x), 1.0)
    inside = np.asarray(jax.jit(growth.region)(graph, losses, 0.0))
    assert inside[100:400].all() and inside[1000:].all()
    assert not inside[:80].any() and not inside[420:1000].any()
    assert jax.jit(growth.region)(graph, losses, 0.5)[700:900].all()


@pytest.mark.parametrize(
    ("case", "torn"),
    [("tear", True), ("jump", False), ("outliers", False), ("noise", False), ("unread", False)],
)
def test_a_tear_is_told_from_other_large_errors(case, torn):
    for seed in range(20):
        random = np.random.default_rng(seed)
        x = random.uniform(size=(400, 2))
        share = {"tear": 0.1, "jump": 0.005, "unread": 0.5}.get(case, 0)
        wrong = random.uniform(size=400) < 0.2 if case == "outliers" else x[:, 0] < share
        turns = random.uniform(0, 2 * np.pi, (2, 400))
        errors = np.where(wrong, turns[0], random.normal(0, 0.8 if case == "noise" else 0.1, 400))
        losses = 1 - np.cos(errors)
        # If the first array is not what the model reads, to shuffle it changes nothing.
        chance = losses if case == "unread" else 1 - np.cos(turns[1])
        assert tears.shows_tear(x, losses, chance) == torn


class Turner(nnx.Module):
    def __init__(self):
        self.readout = nn.Readout(nn.Exponential(Sphere(2)), 24, rngs=nnx.Rngs(0))

    def __call__(self, x):
        hinges = jnp.maximum(jnp.stack([x, -x], -1)[..., None] - jnp.linspace(0, 1, 12), 0)
        return self.readout(jnp.array([1.0, 0.0]), 10 * hinges.reshape(len(x), 24))


def weighted(model, batch, key):
    errors = jnp.square(model(batch["x"]) - batch["y"]).mean(-1)
    return batch["weight"] @ errors / batch["weight"].sum()


def turning(most):
    x = np.linspace(-1, 1, 2000, dtype=np.float32)
    # A row of weight 0 has no loss of its own.
    weight = np.float32(np.arange(2000) % 50 > 0)
    return {"x": x, "y": np.c_[np.cos(most * x**2), np.sin(most * x**2)], "weight": weight}


WINDING = train.Config(epochs=150, learning_rate=0.02)


def test_the_default_grows_only_the_model_whose_targets_wind():
    sets = [turning(2), turning(50)]
    found, plain = (
        [h for _, h in train.fit_many([Turner()] * 2, weighted, sets, sets, WINDING, grow=grow)]
        for grow in (None, False)
    )
    assert not found[0].grown and found[0].valid_loss == plain[0].valid_loss
    assert found[1].grown and min(found[1].valid_loss) < 0.01 < 0.2 < min(plain[1].valid_loss)


def test_growing_needs_no_validation_data_and_resumes_exactly(tmp_path, monkeypatch):
    def run(folder):
        return train.fit(Turner(), weighted, turning(50), None, WINDING, checkpoint=folder)

    model, history = run(None)
    assert history.grown and weighted(model, turning(50), None) < 0.01
    assert history.best_epoch >= 120 and not history.valid_loss

    def interrupt(saver, epochs, state, histories, *, last):
        stop = histories[0].grown and epochs == 5
        save(saver, epochs, state, histories, last=last or stop)
        if stop:
            raise KeyboardInterrupt

    save = Checkpoint.save
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="interrupted"):
        patch.setattr(Checkpoint, "save", interrupt)
        first = run(tmp_path)[1]
    assert first.ended == "interrupted" and not first.grown and len(first.train_loss) == 150
    resumed, record = run(tmp_path)
    assert record.train_loss == history.train_loss
    chex.assert_trees_all_equal(nnx.state(resumed), nnx.state(model))


def test_a_second_run_that_does_worse_is_dropped(monkeypatch, caplog):
    # Growing that never ends, and never leaves one row.
    monkeypatch.setattr(growth, "SHARE", 1)
    monkeypatch.setattr(growth, "region", lambda _, losses, done: jnp.arange(len(losses)) == 1)
    history = train.fit(Turner(), weighted, turning(50), turning(50), WINDING)[1]
    assert "training again" in caplog.text and not history.grown


def test_training_measures_real_outputs_through_any_loss_and_warns():
    def loss(model, batch, key):
        moved = jax.checkpoint(lambda x: model(x, mask=batch["real"]))(batch["x"])
        return jnp.mean(moved[:, 0, 0])

    model = nn.Transformer(nn.Exponential(Sphere(3)), width=4, depth=1, rngs=nnx.Rngs(0))
    x, real = np.tile(np.eye(3, dtype=np.float32), (4, 1, 1)), np.tile([True, True, False], (4, 1))
    data, valid = {"x": x, "real": real}, {"x": x * np.float32([1.1, 1.3, 9]), "real": real}
    with pytest.warns(UserWarning, match="off their set: the violation is 0.2 on average"):
        model, history = train.fit(model, loss, data, valid, train.Config(epochs=1))
    assert (history.violation, history.worst_violation) == pytest.approx((0.2, 0.3), abs=1e-5)
    assert model.watcher is None


def test_one_output_far_off_the_set_is_worth_a_warning():
    model = nn.Readout(nn.Exponential(Sphere(2)), 2, rngs=nnx.Rngs(0))
    x = np.float32([[2, 0]] + 127 * [[0, 1]])
    with pytest.warns(UserWarning, match="0.0078 on average, and up to 1"):
        train.fit(model, lambda m, x, _: m(x, x).mean(), x, x, train.Config(epochs=1))


def test_a_loss_that_needs_its_key_is_measured_and_a_failed_measure_costs_nothing(caplog):
    class Own:
        shape = (2,)

        def project(self, u):
            return jnp.clip(u, 0, 1)

    def loss(model, x, key):
        return model(x, x + jax.random.uniform(key, x.shape)).mean()

    def fit():
        model = nn.Readout(nn.Projected(Own()), 2, rngs=nnx.Rngs(0))
        return train.fit(model, loss, pd.DataFrame(np.eye(2)), config=train.Config(epochs=1))[1]

    assert fit().violation == 0
    Own.violation = lambda self, x: np.maximum(-np.asarray(x), 0).max()
    assert fit().violation is None and "not measured" in caplog.text
