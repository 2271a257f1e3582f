"""A network's density, with random weights, on each kind of set."""

import jax
import numpy as np
import pytest
from flax import nnx

from manijax import density, nn, train
from manijax import geometry as g
from tests.density.quadrature import integrates_to_one_and_samples_follow_it
from tests.models import shaken

KEY = jax.random.key(0)
BROAD = {
    "bounded": density.Logistics(2),
    "angle": density.CircularLogistics(2),
    "real": density.StudentMixture(2, stride=0.3),
}
SPACES = {
    "sphere": (g.Sphere(5), ["bounded"]),
    "torus": (g.Torus(3), ["angle"]),
    "line": (g.Euclidean(1), ["real"]),
    "pose": (g.SE3(), ["bounded", "real"]),
    "joints": (g.Power(g.SO3(), 2), ["bounded"]),
    "mixed": (g.Product(g.Torus(1), g.Sphere(2), g.Power(g.Euclidean(1), 2)), list(BROAD)),
}


def small(space, context=None, **options):
    options = {"width": 8, "depth": 1, "heads": 2, "frequencies": 1} | options
    return nn.DensityModel(space, context, rngs=nnx.Rngs(0), **options)


@pytest.mark.parametrize("name", SPACES)
def test_it_integrates_to_one_and_samples_follow_it(name):
    space, kinds = SPACES[name]
    model = shaken(small(space, conditional=tuple(BROAD[kind] for kind in kinds)))
    integrates_to_one_and_samples_follow_it(model(), tolerance=0.03)


def test_an_angle_has_no_seam_and_tails_are_heavy():
    d = shaken(small(g.Product(g.Torus(2), g.Euclidean(1)), frequencies=3))()
    edge = np.pi - 1e-5
    x = np.float32([[edge, edge, 0], [-edge, -edge, 0], [edge + 2 * np.pi, -3 * np.pi, 0]])
    far = np.float32([[0, 0, 1e4], [0, 0, 1e5], [0, 0, 1e30]])
    scores = np.asarray(d.log_prob(np.r_[x, far]))
    np.testing.assert_allclose(scores[:3], scores[0], atol=2e-3)
    assert scores[3] - scores[4] == pytest.approx(5 * np.log(10), abs=0.01)
    assert scores[4] - scores[5] == pytest.approx(125 * np.log(10), abs=0.01)


def test_factors_are_learned_together_whatever_their_unit():
    """The length follows the angle, which straddles ±π."""
    random = np.random.default_rng(0)
    space = g.Product(g.Torus(1), g.Euclidean(1))
    turn = random.normal(0, 0.5, 4000)
    x = np.c_[np.angle(-np.exp(1j * turn)), turn + random.normal(0, 0.1, 4000)]
    best = -np.log(2 * np.pi * np.e * 0.5 * 0.1)
    units = [np.float32(x), np.float32(x * [1, 1000] + [0, 5e4])]
    config = train.Config(epochs=4, steps_per_epoch=100, learning_rate=1e-2)
    models = [small(space, width=16)] * 2
    fitted = train.fit_many(models, nn.DensityModel.loss, [(None, u) for u in units], None, config)
    metres, millimetres = (model().log_prob(u).mean() for (model, _), u in zip(fitted, units))
    assert best - 0.15 < metres < best + 0.05
    assert best - 0.15 < millimetres + np.log(1000) < best + 0.05
    d = fitted[1][0]()
    assert d.sample(KEY, (2000,))[:, 1].std() == pytest.approx(510, rel=0.1)
    assert d.log_prob(d.mode()) > millimetres + 0.5


def test_a_model_in_float32_answers_alike_under_x64():
    model = shaken(small(g.Sphere(3)))
    x = np.eye(3, dtype=np.float32)
    wanted = model().log_prob(x)
    with jax.enable_x64():
        np.testing.assert_allclose(model().log_prob(x.astype(float)), wanted, atol=1e-4)
        assert jax.eval_shape(lambda: (model().sample(KEY), model().mode()))[1].shape == (3,)


def test_units_can_be_measured_by_hand_and_a_constant_borrows_a_scale():
    model = small(g.Euclidean(2))
    x = np.c_[np.linspace(-4e3, 6e3, 101), np.zeros(101)]
    with pytest.raises(ValueError, match="call model.measure"):
        train.fit(model, lambda model, x, key: -model().log_prob(x).mean(), x)
    model.measure(x)
    centre, scale = model.units()
    np.testing.assert_allclose([centre, scale], [[1e3, 0], [4900 / 2.326] * 2], rtol=1e-5)
