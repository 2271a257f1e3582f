from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import manijax
from manijax import flow, nn, train
from manijax.geometry import Projector, Sphere
from manijax.projection import checks, learning

# A circle far from the origin and far from unit size, since the defaults must follow the data.
CENTRE, RADIUS = np.float32([500, -300]), 40


def circle(seed, n, noise=0.0):
    points = np.asarray(Sphere(2).sample(jax.random.key(seed), (n,)))
    offsets = noise * np.random.default_rng(seed).normal(size=(n, 2))
    return np.float32(CENTRE + RADIUS * (points + offsets))


def distance(points):
    return np.abs(np.linalg.norm(points - CENTRE, axis=-1) - RADIUS).mean()


@pytest.fixture(scope="module")
def learned():
    config = train.Config(epochs=10, steps_per_epoch=400, batch_size=256, learning_rate=1e-2)
    with pytest.MonkeyPatch.context() as patch:
        # In a plane, the guide needs fewer.
        patch.setattr("manijax.projection.learning._EXAMPLES", 2**15)
        return manijax.learn_projection(circle(0, 4000), width=32, config=config)[0]


def test_the_ray_loss_is_zero_for_the_field_of_a_single_point():
    x, key = jnp.zeros((10_000, 2)), jax.random.key(0)
    assert flow.ray_loss(lambda y, t: y / t, x, key, 0.3) < 1e-10
    assert flow.ray_loss(lambda y, t: 0 * y, x, key, 0.3) == pytest.approx(1, abs=0.03)


def test_it_lands_near_the_nearest_point_and_knows_how_near(learned):
    u = circle(1, 500, 0.1)
    landed = np.asarray(learned.project(u))
    nearest = CENTRE + RADIUS * (u - CENTRE) / np.linalg.norm(u - CENTRE, axis=1, keepdims=True)
    assert isinstance(learned, Projector)
    assert distance(landed) < 0.03 * distance(u)
    assert np.linalg.norm(landed - nearest, axis=1).mean() < 0.02 * RADIUS
    assert 0.5 < learned.error / distance(landed) < 2
    assert distance(replace(learned, solver="midpoint", steps=8).project(u)) < 0.2 * distance(u)


def test_the_guide_moves_a_point_of_the_set_no_more_than_algorithm_2_does(learned):
    x = circle(1, 500)
    guided, alone = (
        np.linalg.norm(p.project(x) - x, axis=1).mean()
        for p in (learned, replace(learned, guide=()))
    )
    assert guided < alone


def test_it_knows_its_tube(learned):
    assert learned.outside(circle(1, 500, 0.1)).mean() < 0.01
    far = CENTRE + RADIUS * np.float32([[0, 0], [2, 0], [-50, 80], [1e20, 0], [np.nan, 0]])
    assert learned.outside(far).all()


def test_it_lands_on_the_set_from_anywhere_and_algorithm_2_alone_does_not(learned):
    offsets = np.random.default_rng(0).normal(size=(500, 2)) * np.geomspace(0.02, 1e9, 500)[:, None]
    u = np.float32(CENTRE + RADIUS * offsets)
    landed = np.asarray(learned.project(u)) - CENTRE
    assert np.abs(np.linalg.norm(landed, axis=1) / RADIUS - 1).max() < 0.01
    cosines = np.sum(landed * offsets, 1) / np.linalg.norm(offsets, axis=1) / RADIUS
    assert np.quantile(cosines, 0.1) > 0.98
    assert distance(replace(learned, guide=()).project(u)[:30]) > 0.1 * RADIUS


def test_its_violation_is_near_the_true_distance(learned):
    radii = np.float32([0.1, 0.7, 0.95, 1, 1.05, 2, 30])
    u = CENTRE + RADIUS * radii[:, None] * np.float32([0.6, 0.8])
    np.testing.assert_allclose(learned.violation(u), abs(radii - 1), 0.1, 0.005)
    layers, guide = jax.tree.map(np.zeros_like, (learned.layers, learned.guide))
    idle = replace(learned, layers=layers, guide=guide)
    np.testing.assert_allclose(idle.violation(u), abs(radii - 1), 0.1, 0.03)


def test_its_check_names_what_the_samples_show_it_to_miss(learned, recwarn):
    def check(p, samples):
        checked = checks.checked(p, np.resize(rows, (learning._CHECKS, 2)), np.float32(samples))
        return checked, " ".join(str(recwarn.pop().message) for _ in range(len(recwarn)))

    rows = np.asarray((circle(3, 4000) - learned.centre) / learned.scale)
    assert check(learned, rows)[1] == ""
    assert "moves 3 of its own samples" in check(learned, np.r_[rows, 5 * rows[:3]])[1]
    arc = rows[rows[:, 0] > 0.999 * rows[:, 0].max()]
    thick = arc + np.random.default_rng(0).normal(0, [0.01, 0], arc.shape)
    assert "the detail of coordinates [0]" in check(learned, thick)[1]
    # There, float32 counts in steps of 8.
    far, warning = check(replace(learned, centre=learned.centre + 1e8), rows)
    assert "subtract their mean" in warning and 2 <= far.error <= 4


def test_the_guides_range_holds_a_rare_and_distant_sample():
    samples = np.r_[[[30.0, 0.0]], (circle(0, 999) - CENTRE) / RADIUS]
    assert learning._landmarks(samples, samples.mean(0)).max() == 30


def test_transformations(learned):
    u = CENTRE + RADIUS * np.float32([[1, 0], [np.inf, 0]])
    mapped = jax.jit(jax.vmap(learned.project))(u)
    np.testing.assert_allclose(mapped, learned.project(u), rtol=1e-5)
    assert np.isnan(mapped[1]).all()
    for mode in (jax.jacfwd, jax.jacrev):
        np.testing.assert_allclose(mode(learned.project)(u[0]), [[0, 0], [0, 1]], atol=0.15)


@pytest.mark.parametrize("every_block", [True, False])
def test_it_stays_frozen_in_a_model_and_is_saved_with_it(learned, every_block, tmp_path):
    x, options = circle(2, 16)[:, None], {"width": 8, "depth": 2, "every_block": every_block}
    model = nn.Transformer(nn.Projected(learned), rngs=nnx.Rngs(0), **options)
    model, history = train.fit(model, train.mse, (x, x[::-1]), config=train.Config(epochs=5))
    assert history.train_loss[-1] < history.train_loss[0]
    assert 0 < history.violation <= history.worst_violation < 0.01
    manijax.save(tmp_path / "model", model)
    manijax.save(tmp_path / "alone", learned)
    loaded = manijax.load(tmp_path / "model")
    for copy in (loaded.constraint.projector, manijax.load(tmp_path / "alone")):
        jax.tree.map(np.testing.assert_array_equal, copy, learned)
    jax.tree.map(np.testing.assert_array_equal, loaded, model)


def test_mistakes(learned):
    with pytest.raises(ValueError, match="same point"):
        manijax.learn_projection(np.ones((20, 3)))
    with pytest.raises(ValueError, match="solver must be one of"):
        replace(learned, solver="rk4")
    with pytest.raises(ValueError, match=r"\(\.\.\., 2\)"):
        learned.project(np.ones(3))
