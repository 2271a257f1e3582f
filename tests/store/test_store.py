import inspect
import json
from dataclasses import dataclass
from pathlib import Path

import chex
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import manijax
from manijax import geometry as g
from manijax.data import DataError
from manijax.nn import Exponential, Projected, Readout, Transformer
from manijax.store.tags import TAGS, Stored


@dataclass(frozen=True)
class Box:
    shape = (2,)

    def project(self, u):
        return jnp.clip(u, -1, 1)


def small(constraint, seed=1):
    return Transformer(constraint, width=4, depth=1, heads=2, causal=True, rngs=nnx.Rngs(seed))


def test_every_set_survives_a_round_trip(tmp_path):
    sets = g.Sphere(3), g.Stiefel(3, 2), g.TracePSD(2, 3.0, True), g.ClosedBall(2, 0.5), g.SO(4)
    groups = g.SO3(), g.Power(g.SE3(), 2), g.Euclidean(1), g.MatrixGroup([[[0, 1], [0, 0]]])
    groups += g.SE2(), g.SPD(2, "log_euclidean", 1e-4)
    for constraint in (Projected(g.Product(*sets)), Exponential(g.Product(*groups), 0.1)):
        model = small(constraint)
        model.blocks[0].mix.kernel.set_value(np.arange(16, dtype=np.float32).reshape(4, 4).T)
        manijax.save(tmp_path, model, overwrite=True)
        chex.assert_trees_all_equal(manijax.load(tmp_path), model)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_users_own_set_and_own_module(tmp_path):
    class Net(nnx.Module):
        def __init__(self, seed):
            self.body = nnx.Linear(2, 4, rngs=nnx.Rngs(seed))
            self.waves = np.full(3, seed, np.float32)
            self.head = Readout(Projected(g.SO3()), 4, rngs=nnx.Rngs(seed))

    manijax.save(tmp_path / "set", small(Projected(Box())))
    manijax.save(tmp_path / "net", Net(1))
    chex.assert_trees_all_equal(manijax.load(tmp_path / "set", own=Box()), small(Projected(Box())))
    blank = Net(2)
    chex.assert_trees_all_equal(manijax.load(tmp_path / "net", like=blank), Net(1))
    chex.assert_trees_all_equal(blank, Net(2))
    with pytest.raises(DataError, match="your own class Box"):
        manijax.load(tmp_path / "set")
    with pytest.raises(DataError, match="do not fit"):
        manijax.load(tmp_path / "set", like=blank)


def test_a_users_objects_are_told_apart_and_a_stacked_density_comes_back(tmp_path):
    @dataclass(frozen=True)
    class Sized(Box):
        half: float

    pair = Projected(g.Product(Sized(0.2), Sized(5.0)))
    manijax.save(tmp_path / "pair", pair)
    assert manijax.load(tmp_path / "pair", own=[Sized(5.0), Sized(0.2)]).projector == pair.projector
    with pytest.raises(DataError, match="saved with another Sized"):
        manijax.load(tmp_path / "pair", own=Sized(0.2))

    mixture = manijax.load(Path(__file__).parents[1] / "fixtures/format1/ensemble")(np.arange(2))
    manijax.save(tmp_path / "mixture", mixture)
    chex.assert_trees_all_equal(manijax.load(tmp_path / "mixture"), mixture)


def test_weights_of_any_type_come_back(tmp_path):
    class Net(nnx.Module):
        def __init__(self, value):
            kinds = ["bfloat16", "float16", "float8_e4m3fn", "int8", "uint32", "bool", "complex64"]
            self.all = nnx.List(nnx.Param(jnp.full((2, 1), value, kind)) for kind in kinds)
            self.none = nnx.Param(jnp.zeros((0, 3)))

    manijax.save(tmp_path, Net(1))
    chex.assert_trees_all_equal(manijax.load(tmp_path, like=Net(0)), Net(1), strict=True)


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("*.safetensors", lambda b: b[:-1] + b"x", "weights are damaged"),
        ("*.json", lambda b: b[:50], "config.json is damaged"),
        ("*.json", lambda b: b.replace(b'"format": 3', b'"format": 99'), "newer manijax"),
        ("*.json", lambda b: b.replace(b'"SO3"', b'"eval"'), "stores no eval"),
        ("*.json", lambda b: b.replace(b'"width": 4', b'"width": 6'), "do not fit"),
    ],
)
def test_damage_gets_a_clear_error(tmp_path, pattern, damage, message):
    manijax.save(tmp_path, small(Projected(g.SO3())))
    (file,) = tmp_path.glob(pattern)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(DataError, match=message):
        manijax.load(tmp_path)


def test_a_save_that_is_cut_short_leaves_the_old_model(tmp_path, monkeypatch):
    old, new = (small(Projected(g.SO3()), seed) for seed in (1, 2))
    manijax.save(tmp_path, old)
    with pytest.raises(FileExistsError):
        manijax.save(tmp_path, new)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(json, "dumps", lambda *args, **kwargs: 1 / 0)
        manijax.save(tmp_path, new, overwrite=True)
    chex.assert_trees_all_equal(manijax.load(tmp_path), old)


@pytest.mark.parametrize("tag", TAGS)
def test_every_argument_of_a_stored_class_has_a_field(tag):
    arguments = list(inspect.signature(TAGS[tag].cls.__init__).parameters)[1:]
    assert set(TAGS[tag].keywords.values()) == set(arguments) - {"rngs"}


def test_a_renamed_class_with_a_renamed_argument_opens_what_was_saved(tmp_path, monkeypatch):
    @dataclass
    class Globe:
        ambient: int

    manijax.save(tmp_path, g.Sphere(3))
    monkeypatch.setitem(TAGS, "Sphere", Stored(Globe, "d", {"d": "ambient"}))
    assert manijax.load(tmp_path) == Globe(3)
