import jax
import numpy as np
from flax import nnx

import manijax
from manijax import nn, train
from manijax.geometry import Sphere

COMPASS = np.float32([[1, 0], [0, 1], [-1, 0], [0, -1]])


def test_outputs_and_loss_by_hand():
    logits = np.log(np.float32([0.4, 0.35, 0.1, 0.15]))
    np.testing.assert_array_equal(nn.Anchors(COMPASS)(COMPASS[2], logits), [1, 0])
    known = nn.Anchors(COMPASS, Sphere(2))
    np.testing.assert_allclose(known(COMPASS[2], logits), np.array([3, 2]) / 13**0.5, atol=1e-6)
    np.testing.assert_allclose(
        known.cross_entropy(logits, np.float32([0.1, -0.9])), -np.log(0.15), 1e-6
    )


def test_it_learns_a_quarter_turn(tmp_path):
    x = np.asarray(Sphere(2).sample(jax.random.key(0), (256, 1)))
    y = x[..., ::-1] * np.float32([-1, 1])
    model = nn.Transformer(nn.Anchors(COMPASS), width=16, depth=1, rngs=nnx.Rngs(0))
    model, _ = train.fit(model, nn.anchor_loss, (x, y), config=train.Config(learning_rate=0.02))
    manijax.save(tmp_path, model)
    predicted = jax.jit(manijax.load(tmp_path).__call__)(x)
    assert np.all(predicted == COMPASS[np.argmax(y @ COMPASS.T, -1)], -1).mean() > 0.95
