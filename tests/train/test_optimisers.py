import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from manijax.train import Config, fit, mse
from tests.train.runs import X, Y

ONCE = Config(epochs=1, steps_per_epoch=20, learning_rate=123.0, clip_norm=1e-9)


def linear():
    return nnx.Linear(3, 1, rngs=nnx.Rngs(0))


def everything(key):
    return X, Y


def labels(params):
    return jax.tree.map_with_path(lambda path, _: path[0].key, params)


@pytest.mark.parametrize(
    "optimizer",
    [
        optax.adamw(
            optax.linear_schedule(0.1, 0, 30), mask=jax.tree.map(jnp.ndim, nnx.state(linear()))
        ),
        optax.multi_transform({"kernel": optax.lamb(0.1), "bias": optax.sgd(0.01)}, labels),
        optax.chain(optax.polyak_sgd(0.1), optax.add_noise(1e-4, 0.5, jax.random.key(0))),
        optax.MultiSteps(optax.adam(0.1), 3),
    ],
    ids=["masked", "by name", "needs the value, holds a key", "accumulating"],
)
def test_an_optimiser_acts_as_it_does_alone(optimizer):
    graph, params = nnx.split(linear())

    @jax.jit
    def step(params, state):
        value, gradient = jax.value_and_grad(lambda p: mse(nnx.merge(graph, p), (X, Y)))(params)
        extended = optax.with_extra_args_support(optimizer)
        updates, state = extended.update(gradient, state, params, value=value)
        return optax.apply_updates(params, updates), state

    state = optimizer.init(params)
    for _ in range(20):
        params, state = step(params, state)
    model, _ = fit(linear(), mse, everything, config=ONCE, optimizer=optimizer)
    chex.assert_trees_all_close(nnx.state(model), params, atol=1e-4)


def test_a_line_search_gets_the_loss_as_a_function():
    model, _ = fit(linear(), mse, everything, config=ONCE, optimizer=optax.lbfgs())
    np.testing.assert_allclose(model.kernel[:, 0], [1, -2, 0.5], atol=1e-3)


def test_an_optimiser_that_was_never_built_is_refused():
    with pytest.raises(TypeError, match=r"optax.adam\(1e-3\)"):
        fit(linear(), mse, (X, Y), optimizer=optax.adam)


def test_mse_gives_a_key_to_a_model_that_takes_one_and_hides_no_error():
    batch, key = (X, X), jax.random.key(0)
    assert mse(lambda x, **options: x + (options["key"] is key), batch, key) == pytest.approx(1)
    assert mse(nnx.Sequential(lambda x: x), batch, key) == 0
    with pytest.raises(TypeError, match="unsupported operand"):
        mse(lambda x, key=1: x * (1 + key), batch)


def test_an_epoch_is_traced_once_and_leaves_the_given_weights_whole():
    @chex.assert_max_traces(1)
    def loss(w, batch, key):
        return w["weak"] ** 2 + w["array"].sum()

    start = {"weak": 1.0, "array": jnp.ones(2)}
    fit(start, loss, X, config=Config(epochs=3))
    assert start["array"].sum() == 2


def test_a_weight_goes_on_learning_once_anothers_gradient_has_grown_a_thousandfold():
    """As a mixture's weights must, when one of its components has become sharp."""

    def loss(w, batch, key):
        return -w[0] - jnp.where(w[1] > 50, 1000, 1) * w[1]

    config = Config(
        epochs=1, steps_per_epoch=3000, learning_rate=1, weight_decay=0, schedule="plateau"
    )
    (slow, fast), _ = fit(jnp.zeros(2), loss, X, None, config)
    assert slow > fast / 2 > 1400
