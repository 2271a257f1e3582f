import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from flax import nnx

from manijax import nn, train
from manijax.geometry import Sphere
from manijax.train import growth


def test_the_region_is_the_fitted_run_of_rows_around_each_components_best():
    x = np.r_[np.arange(1000), 5000 + np.arange(200)][:, None]
    losses = np.ones(1200, np.float32)
    losses[100:400], losses[700:900], losses[1000:] = 0, 0.1, 0.5
    graph = growth.NeighbourGraph(x, *growth.links(x), 1.0)
    inside = np.asarray(jax.jit(growth.region)(graph, losses, 0.0))
    assert inside[100:400].all() and inside[1000:].all()
    assert not inside[:80].any() and not inside[420:1000].any()
    assert jax.jit(growth.region)(graph, losses, 0.5)[700:900].all()


def test_growing_finds_the_count_of_turns_that_plain_training_misses():
    def loss(slopes, batch, key):
        x, angle, weight = batch
        hinges = jnp.maximum(jnp.stack([x, -x])[..., None] - jnp.linspace(0, 1, 12), 0)
        errors = 1 - jnp.cos(10 * jnp.einsum("snk,sk->n", hinges, slopes) - angle)
        return weight @ errors / weight.sum()

    x = np.linspace(-1, 1, 2000, dtype=np.float32)
    # A row of weight 0 has no loss of its own.
    weight = np.float32(np.arange(2000) % 50 > 0)
    pairs, config = (x, 50 * x**2, weight), train.Config(epochs=150, learning_rate=0.02)
    plain, grown = (
        min(train.fit(jnp.zeros((2, 12)), loss, pairs, pairs, config, grow=grow)[1].valid_loss)
        for grow in (False, True)
    )
    assert grown < 0.01 and plain > 0.2
    with pytest.raises(ValueError, match="validation data"):
        train.fit(jnp.zeros((2, 12)), loss, pairs, grow=True)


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
