"""Other libraries' models, and plain pytrees: they train, are saved, and take constraints."""

import collections
import json

import chex
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen, nnx
from flax.core import FrozenDict

import manijax
from manijax import density, nn, train
from manijax.geometry import SO3, Sphere

X = np.random.default_rng(0).normal(size=(64, 2)).astype(np.float32)
LIFTED = np.column_stack([X, np.ones(64, np.float32)])
DIRECTIONS = LIFTED / np.linalg.norm(LIFTED, axis=1, keepdims=True)
CONFIG = train.Config(epochs=30, batch_size=16, learning_rate=0.03)
Pair = collections.namedtuple("Pair", "first second")


class InEquinox(eqx.Module):
    mlp: eqx.nn.MLP
    dropout: eqx.nn.Dropout
    constraint: nn.Projected
    order: jax.Array

    def __init__(self, seed, width=16, rate=0.05):
        self.mlp = eqx.nn.MLP(2, 3, width, 1, jnp.tanh, key=jax.random.key(seed))
        self.dropout = eqx.nn.Dropout(rate)
        self.constraint = nn.Projected(Sphere(3))
        self.order = jnp.arange(3)

    def __call__(self, x, key=None):
        update = self.dropout(jax.vmap(self.mlp)(x), key=key)
        return self.constraint(jnp.array([0.0, 0, 1]), update[:, self.order])


def equinox_loss(model, batch, key):
    assert model.dropout.inference == (key is None)
    return jnp.mean((model(batch[0], key) - batch[1]) ** 2)


def test_an_equinox_model_trains_resumes_and_is_saved_without_its_code(tmp_path):
    def fit(start):
        pairs = X, DIRECTIONS
        return train.fit(start, equinox_loss, pairs, pairs, CONFIG, checkpoint=tmp_path / "run")

    model, history = fit(InEquinox(0))
    assert min(history.valid_loss) < 0.005
    assert (model.dropout.p, model.mlp.activation) == (0.05, jnp.tanh)
    np.testing.assert_allclose(np.linalg.norm(model(X), axis=1), 1, 1e-6)
    with pytest.raises(ValueError, match=r"dropout\.p was 0\.05"):
        fit(InEquinox(0, rate=0.5))

    manijax.save(tmp_path / "model", model)
    for like in (InEquinox(1), eqx.filter_eval_shape(InEquinox, 1)):
        np.testing.assert_array_equal(manijax.load(tmp_path / "model", like=like)(X), model(X))
    assert "tanh" not in (tmp_path / "model/config.json").read_text()
    with pytest.raises(ValueError, match="InEquinox: pass .* `like=`"):
        manijax.load(tmp_path / "model")
    with pytest.raises(ValueError, match=r"do not fit the model, at mlp\.layers\.0\.weight"):
        manijax.load(tmp_path / "model", like=InEquinox(1, width=8))


class InLinen(linen.Module):
    constraint: nn.Exponential

    @linen.compact
    def __call__(self, x):
        return self.constraint(jnp.array([0.0, 0, 1]), linen.Dense(3)(x))


def test_linen_parameters_train_and_load_by_themselves(tmp_path):
    module = InLinen(nn.Exponential(Sphere(3)))

    def loss(params, batch, key):
        return jnp.mean((module.apply(params, batch[0]) - batch[1]) ** 2)

    start = FrozenDict(module.init(jax.random.key(0), X))
    params, history = train.fit(start, loss, (X, DIRECTIONS), config=CONFIG)
    assert min(history.train_loss) < 0.02
    manijax.save(tmp_path, params)
    chex.assert_trees_all_equal(manijax.load(tmp_path), params, strict=True)
    chex.assert_trees_all_equal(manijax.load(tmp_path, like=start.unfreeze()), params.unfreeze())


def test_only_the_floats_of_a_dict_are_trained():
    settings = {"power": 2, "name": "fit", "f": jnp.abs, "set": SO3(), "none": None}

    def loss(model, batch, key):
        assert model["name"] == "fit" and model["set"].shape == (3, 3)
        return model["f"](model["x"] - model["counts"][1]) ** model["power"]

    start = settings | {"x": 0.0, "counts": np.arange(2)}
    model, _ = train.fit(start, loss, X, config=CONFIG, optimizer=optax.sgd(0.1))
    assert model["x"] == pytest.approx(1, abs=0.01)
    assert {name: model[name] for name in settings} == settings


def test_a_complex_weight_descends():
    config = train.Config(epochs=30, batch_size=16, learning_rate=0.2, weight_decay=0)
    z, _ = train.fit(jnp.complex64(0), lambda z, *_: abs(z - (1 + 2j)) ** 2, X, config=config)
    np.testing.assert_allclose(z, 1 + 2j, atol=0.02)


def test_plain_containers_come_back_as_they_were(tmp_path):
    tree = {
        "b": [np.float32(1.5), (2, "two", None, True), {}, []],
        "a": {3: jnp.ones((2, 0), jnp.bfloat16), 1: np.array([2**60])},
        "key": jax.random.key(7),
        "set": SO3(),
        "belief": density.VonMisesFisher(jnp.array([0.0, 0, 1]), jnp.array(2.0)),
        "layer": nn.Readout(nn.Projected(SO3()), 2, rngs=nnx.Rngs(0)),
    }
    manijax.save(tmp_path, tree)
    for loaded in (manijax.load(tmp_path), manijax.load(tmp_path, like=tree)):
        assert jax.tree.structure(loaded) == jax.tree.structure(tree)
        for got, wanted in zip(jax.tree.leaves(loaded), jax.tree.leaves(tree)):
            assert np.all(got == wanted)
            assert getattr(got, "dtype", None) == getattr(wanted, "dtype", None)
    assert list(manijax.load(tmp_path)) == list(tree)


@pytest.mark.parametrize(
    ("like", "message"),
    [
        (None, "own class Pair"),
        (Pair(X, {"f": abs, "g": X}), r"at second\.g"),
        (Pair([X], {"f": abs}), "at first"),
        (Pair(X, {"f": X}), r"at second\.f"),
        (Pair(X, X), "at second"),
        (Pair(None, {"f": abs}), "at first"),
        (nnx.Linear(1, 1, rngs=nnx.Rngs(0)), "at its root"),
    ],
)
def test_a_pytree_that_does_not_fit_is_refused(like, message, tmp_path):
    manijax.save(tmp_path, Pair(X, {"f": jnp.tanh}))
    with pytest.raises(ValueError, match=message):
        manijax.load(tmp_path, like=like)


@pytest.mark.parametrize("model", [jnp.tanh, object(), {"weights": {1, 2}}])
def test_what_would_be_lost_is_not_saved(model, tmp_path):
    with pytest.raises(TypeError, match="expected a model or a pytree"):
        manijax.save(tmp_path, model)


def test_a_file_cannot_name_a_class_to_build(tmp_path):
    manijax.save(tmp_path, [X])
    config = json.loads((tmp_path / "config.json").read_text())
    config["model"]["fields"]["tree"]["fields"]["kind"] = "Path"
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="damaged"):
        manijax.load(tmp_path)
