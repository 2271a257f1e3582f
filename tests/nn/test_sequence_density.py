import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy import signal, stats

import manijax
from manijax import geometry as g
from manijax import nn, train
from tests.models import shaken

KEY = jax.random.key(0)


def small(space, *features, **options):
    sizes = {"width": 8, "depth": 1, "feature_depth": 1, "heads": 2} | options
    return nn.SequenceDensity(space, *features, rngs=nnx.Rngs(0), **sizes)


def mixture(space):
    options = {"components": 3, "width": 8, "depth": 1, "least_scale": 0.3}
    return nn.MixtureDensity(space, nn.Features(8), rngs=nnx.Rngs(1), **options)


def autoregressive(space):
    return nn.DensityModel(space, nn.Features(8), width=8, depth=1, rngs=nnx.Rngs(1))


@pytest.mark.parametrize(("head", "increments"), [(mixture, True), (autoregressive, False)])
def test_it_integrates_to_one_and_its_samples_follow_it(head, increments):
    circle = g.Torus(1)
    model = shaken(small(circle, head=head(circle), increments=increments))
    axis = np.pi * (np.arange(-59, 60, 2) / 60)
    pairs = np.float32(np.stack(np.meshgrid(axis, axis, indexing="ij"), -1))
    masses = np.exp(model.log_prob(pairs[..., None]).sum(-1)) * (np.pi / 30) ** 2
    assert masses.sum() == pytest.approx(1, abs=0.01)
    drawn = np.asarray(model.sample(KEY, None, 2, shape=(5000,)))[..., 0]
    counts = np.histogram2d(*drawn.T, 4, [[-np.pi, np.pi]] * 2)[0]
    np.testing.assert_allclose(counts / 5000, masses.reshape(4, 15, 4, 15).sum((1, 3)), atol=0.02)


def test_a_point_is_given_the_earlier_points_and_all_the_features():
    model = shaken(small(g.Euclidean(1), 1, head=mixture(g.Euclidean(1)), increments=True))
    x, features = np.float32(np.random.default_rng(0).normal(size=(2, 5, 1)))
    by_x, by_features = jax.jit(jax.jacrev(model.log_prob, (0, 1)))(x, features)
    np.testing.assert_array_equal(by_x[..., 0] != 0, np.tri(5))
    assert by_features.all()

    # Nor does a density lean on its own point, which the derivative above cannot show.
    score = jax.jit(lambda given: model(given, features).log_prob(x))
    spoilt = np.where(np.arange(5)[:, None] == 3, np.nan, x)
    np.testing.assert_array_equal(score(spoilt), [*score(x)[:4], np.nan])


def test_the_cache_gives_the_densities_of_one_pass():
    space = g.SE3()
    model = small(space, nn.Category(3), head=mixture(space), equivariant=True, window=3, depth=2)
    model = shaken(model)
    random = np.random.default_rng(0)
    kinds = random.integers(3, size=(2, 16))
    mask = random.random((2, 16)) < 0.85
    options = {"mask": mask, "times": np.cumsum(random.uniform(0.5, 2, (2, 16)), 1)}
    x = np.where(mask[..., None, None], space.sample(KEY, (2, 16)), np.nan)
    x[:, 14:] = model.sample(KEY, x[:, :14], 2, kinds, **options)

    @jax.jit
    def one_pass(x):
        return model(x, kinds, **options)[:, 15].sample(jax.random.fold_in(KEY, 15))

    assert mask[:, 15].all() and not mask.all()
    np.testing.assert_allclose(x[:, 15], one_pass(x), atol=1e-3, rtol=1e-3)

    moved = space.compose(space.sample(jax.random.key(1)), x)
    scores, elsewhere = (model.log_prob(path, kinds, **options) for path in (x, moved))
    follows = mask & (mask.cumsum(1) > 1)
    np.testing.assert_allclose(scores[follows], elsewhere[follows], atol=0.02, rtol=1e-3)
    assert not scores[~mask].any()


def test_it_recovers_the_entropy_of_a_markov_chain(tmp_path):
    """Each angle is drawn to twice the last, plus a turn that the token's category sets."""
    random = np.random.default_rng(0)
    kinds = random.integers(2, size=(1280, 8))
    x = random.uniform(-np.pi, np.pi, (1280, 8, 1))
    for k in range(1, 8):
        x[:, k, 0] = random.vonmises(2 * x[:, k - 1, 0] + kinds[:, k], 8)
    data = {"x": np.float32(x), "features": kinds, "known": np.tile(np.arange(8) == 0, (1280, 1))}
    rows, valid = (jax.tree.map(lambda a, s=s: a[s], data) for s in (np.s_[256:], np.s_[:256]))
    head = nn.MixtureDensity(g.Torus(1), nn.Features(16), components=8, width=32, rngs=nnx.Rngs(0))
    model = small(g.Torus(1), nn.Category(2), head=head, width=16, feature_depth=0)
    config = train.Config(epochs=20, batch_size=32, learning_rate=0.01)
    model, _ = train.fit(model, nn.SequenceDensity.loss, rows, config=config)
    manijax.save(tmp_path, model)
    loss = manijax.load(tmp_path).loss(valid)
    assert loss == pytest.approx(stats.vonmises(8).entropy(), abs=0.08)


def test_a_smooth_path_with_holes_is_measured_before_training():
    """Its velocity keeps 0.9 of itself, and takes a tiny kick that is alike on both axes."""
    random = np.random.default_rng(0)
    kicks = stats.multivariate_normal(cov=1e-6 * np.array([[1, 0.99], [0.99, 1]]))
    velocity = signal.lfilter([1], [1, -0.9], kicks.rvs((256, 16), random), axis=1)
    x = np.float32(np.repeat(5 + np.cumsum(velocity, 1), 2, 1))
    mask = np.arange(32) % 2 == 0
    model = small(g.Euclidean(2), increments=True)
    model.measure({"x": x, "mask": mask})
    untrained = model.log_prob(x, mask=mask)[:, 8::2].mean()
    # The head is still rough. Without the lag it would lose 1.7 more, and without the shear 2.
    assert untrained == pytest.approx(-kicks.entropy(), abs=1)


def test_padding_reaches_no_gradient():
    model = shaken(small(g.Sphere(3), 1, head=mixture(g.Sphere(3))))
    mask = np.array([[1, 1, 0], [0, 1, 1]], bool)
    x = jnp.where(mask[..., None], g.Sphere(3).sample(KEY, (2, 3)), jnp.nan)
    batch = {"x": x, "features": x[..., :1], "mask": mask}
    chex.assert_tree_all_finite(jax.jit(jax.grad(nn.SequenceDensity.loss))(model, batch))


def test_mistakes():
    with pytest.raises(ValueError, match="increments need a group"):
        small(g.Sphere(3), increments=True)
    with pytest.raises(ValueError, match="head must be on"):
        small(g.Sphere(3), head=mixture(g.Euclidean(3)))
    with pytest.raises(ValueError, match="a batch must be"):
        small(g.Torus(1)).loss({"x": np.ones((2, 1)), "y": 0})
