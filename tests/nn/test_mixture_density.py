import jax
import numpy as np
import pytest
from flax import nnx
from scipy.spatial.transform import Rotation

import manijax
from manijax import density, nn, train
from manijax.geometry import SE3, SO3, Euclidean, Product, Sphere, Torus

KEY = jax.random.key(0)
CONFIG = train.Config(epochs=1, steps_per_epoch=300, batch_size=32, learning_rate=2e-2)
MIXED = Product(Torus(1), Euclidean(1))
# Each set, four points of it, and a spread around them. A context has two, as 3 to 1.
CASES = {
    "rotation": (SO3(), Rotation.random(4, rng=0).as_matrix(), [0.15] * 3),
    "sphere": (Sphere(3), [[0, 0, 1], [0, 0, -1], [1, 0, 0], [0, 0.6, 0.8]], [0.1] * 2),
    "product": (MIXED, [[3.1, 5000], [0, 5300], [-2, 5300], [1, 4800]], [0.1, 20]),
}


def cells(space):
    """Points that cover the set evenly, and the volume of them all."""
    if space == MIXED:
        grid = np.meshgrid(np.arange(200) * np.pi / 100, np.arange(3000, 7000, 5))
        return np.float32(grid).reshape(2, -1).T, 2 * np.pi * 4000
    grid = density.rotation_grid(3) if space == SO3() else density.sphere_grid(5)
    return grid, np.exp(space.log_volume)


@pytest.mark.parametrize(("space", "centres", "scale"), CASES.values(), ids=CASES)
def test_it_learns_the_modes_of_each_context_and_integrates_to_one(space, centres, scale, tmp_path):
    centres = np.float32(centres).reshape(2, 2, *space.shape)
    members = density.StudentT(centres, np.float32(scale), 4.0, space, diagonal=True)
    truth = density.MixtureSameFamily(members, np.float32([3, 1]))
    points = np.asarray(truth.sample(KEY, (2000,)))
    data = np.arange(4000) % 2, points.reshape(4000, *space.shape)
    model = nn.MixtureDensity(space, nn.Category(2), components=24, width=16, rngs=nnx.Rngs(0))
    model, _ = train.fit(model, nn.MixtureDensity.loss, data, config=CONFIG)
    manijax.save(tmp_path / "model", model)
    belief = manijax.load(tmp_path / "model")(np.arange(2))

    # One peak for both modes, or one density for both contexts, would lose 0.69 nats or more.
    fresh = truth.sample(jax.random.key(1), (2000,))
    assert abs(np.mean(truth.log_prob(fresh) - belief.log_prob(fresh))) < 0.15
    grid, volume = cells(space)
    mass = np.exp(belief.log_prob(grid[:, None])).mean(0) * volume
    np.testing.assert_allclose(mass, 1, atol=0.03)


def test_lengths_must_be_measured_before_training_with_another_loss():
    poses = np.tile(np.eye(4, dtype="f4"), (64, 1, 1))
    poses[:, :3, 3] = np.random.default_rng(0).normal([900, 0, -40], [50, 0.01, 3], (64, 3))
    model = nn.MixtureDensity(SE3(), components=8, width=4, rngs=nnx.Rngs(0))
    training = nnx.view(model, use_running_average=False)
    with pytest.raises(ValueError, match="measure"):
        training()
    model.measure(poses)
    centres = np.asarray(model().members.centre)
    assert SE3().violation(centres).max() < 1e-5
    assert (np.abs(centres[:, :3, 3] - [900, 0, -40]) < [250, 0.05, 15]).all()


@pytest.mark.parametrize(
    ("context", "shape"),
    [(nn.Features(3), (3,)), (nn.Tokens(3), (7, 3)), (nn.Image(4, 4, 1, 2), (4, 4, 1))],
)
def test_contexts_may_have_batch_axes(context, shape):
    def belief(x):
        return nn.MixtureDensity(Torus(2), context, rngs=nnx.Rngs(0))(x)

    assert jax.eval_shape(belief, np.zeros((5, 2, *shape), "f4")).batch_shape == (5, 2)


def test_mistakes_are_named():
    def loss(contexts, points, **options):
        rngs = nnx.Rngs(0)
        encoder = nnx.Linear(5, 3, rngs=rngs)
        model = nn.MixtureDensity(Torus(2), nn.Features(3), encoder=encoder, rngs=rngs, **options)
        return model.loss((np.zeros(contexts, "f4"), np.zeros(points, "f4")))

    assert jax.eval_shape(lambda: loss((4, 5), (4, 2))).shape == ()
    with pytest.raises(ValueError, match="expected 4 contexts"):
        jax.eval_shape(lambda: loss((3, 5), (4, 2)))
    with pytest.raises(ValueError, match="points must have shape"):
        jax.eval_shape(lambda: loss((4, 5), (4, 3)))
    with pytest.raises(ValueError, match="components"):
        jax.eval_shape(lambda: loss((4, 5), (4, 2), components=0))
