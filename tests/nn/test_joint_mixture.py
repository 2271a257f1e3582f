"""The default `DensityModel`, on what its joint mixture is for."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy import stats
from scipy.spatial.transform import Rotation

from manijax import density, nn, train
from manijax import geometry as g
from tests.density.quadrature import integrates_to_one_and_samples_follow_it
from tests.models import shaken

KEY = jax.random.key(0)


def small(space, context=None, **options):
    options = {"width": 16, "depth": 1, "heads": 2} | options
    return nn.DensityModel(space, context, rngs=nnx.Rngs(0), **options)


def blurred(centres, deviation, seed):
    noise = np.random.default_rng(seed).normal(0, deviation, (len(centres), 3))
    return np.float32((centres * Rotation.from_rotvec(noise)).as_matrix())


@pytest.mark.parametrize(
    ("space", "law"),
    [
        (g.SO3(), density.Logistics(3, 0.05)),
        (g.Torus(3), density.CircularLogistics(3, 0.05)),
        (g.Euclidean(2), density.StudentMixture(3, 0.05)),
    ],
)
def test_it_integrates_to_one_and_samples_follow_it(space, law):
    model = shaken(small(space, conditional=law, joint=True, width=8, frequencies=1))
    integrates_to_one_and_samples_follow_it(model(), tolerance=0.03)


def test_it_learns_the_modes_of_a_cube_that_a_context_turns():
    def views(count, seed):
        random = np.random.default_rng(seed)
        angle = random.uniform(-0.5, 0.5, (count, 1))
        turns = Rotation.from_rotvec(angle * [0.6, 0, 0.8]) * Rotation.from_rotvec([0.3, 0.2, 0.5])
        centres = turns * Rotation.create_group("O")[random.integers(24, size=count)]
        return np.float32(3 * angle), blurred(centres, 0.05, seed)

    config = train.Config(epochs=5, learning_rate=1e-2)
    model, _ = train.fit(
        small(g.SO3(), nn.Features(1)), nn.DensityModel.loss, views(10_000, 0), None, config
    )
    context, poses = views(500, 1)
    best = -1.5 * np.log(2 * np.pi * np.e * 0.025**2) - np.log(24)
    assert best - 0.7 < model(context).log_prob(poses).mean() < best + 0.2


def test_it_is_left_out_where_it_cannot_serve():
    assert small(g.SE3()).joint and not small(g.Power(g.SO3(), 2)).joint
    assert not small(g.SO3(), conditional=density.Bins(5)).joint
    for space, law in ((g.Torus(5), None), (g.SO3(), density.Bins(5))):
        with pytest.raises(ValueError, match="joint=True needs"):
            small(space, conditional=law, joint=True)


def test_the_search_finds_a_low_peak_beside_a_broad_one_of_many_components():
    means = (2 * np.arange(64) + 1) / 64 - 1
    weights = 0.8 * stats.norm(-0.4, 0.2).pdf(means) + 0.2 * stats.norm(0.55, 0.2).pdf(means)
    parameters = np.float32(np.r_[np.log(weights), np.zeros(64), np.ones(64)])
    places, scores = jax.jit(lambda p: density.Logistics(64).best(p, jnp.ones(()), 2))(parameters)
    np.testing.assert_allclose(places, [-0.4, 0.55], atol=0.03)
    assert scores[0] - scores[1] == pytest.approx(np.log(4), abs=0.05)
