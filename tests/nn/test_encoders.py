import jax
import numpy as np
import pytest
from flax import nnx
from scipy import stats

import manijax
from manijax import nn, train
from manijax.geometry import Torus


class Encoder(nnx.Module):
    def __init__(self, rngs):
        self.norm, self.drop = (
            nnx.BatchNorm(2, momentum=0.9, rngs=rngs),
            nnx.Dropout(0.1, rngs=rngs),
        )
        self.linear = nnx.Linear(2, 16, rngs=rngs)

    def __call__(self, x):
        return self.drop(nnx.gelu(self.linear(self.norm(x["reading"]))))


def untrained(seed):
    rngs = nnx.Rngs(seed)
    return nn.DensityModel(
        Torus(1), nn.Features(16), encoder=Encoder(rngs), width=16, depth=1, rngs=rngs
    )


def test_a_users_encoder_trains_with_the_head_and_answers_alike_after_loading(tmp_path):
    random = np.random.default_rng(0)
    angle = random.uniform(-np.pi, np.pi, (1024, 1))
    context = {"reading": np.float32(300 + 50 * np.c_[np.cos(angle), np.sin(angle)])}
    x = np.float32(angle + random.normal(0, 0.3, angle.shape))
    config = train.Config(epochs=30, learning_rate=1e-2)
    model, _ = train.fit(untrained(0), nn.DensityModel.loss, (context, x), config=config)
    np.testing.assert_allclose(model.encoder.norm.mean[...], 300, atol=5)

    score = jax.jit(lambda model: model(context).log_prob(x))
    assert score(model).mean() == pytest.approx(-stats.norm(0, 0.3).entropy(), abs=0.15)
    manijax.save(tmp_path, model)
    for options in ({"like": untrained(1)}, {"own": Encoder(nnx.Rngs(1))}):
        np.testing.assert_array_equal(score(manijax.load(tmp_path, **options)), score(model))
