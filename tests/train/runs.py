"""The runs whose checkpoints are the fixtures. Each is cut short after its third epoch.

``python tests/train/runs.py FOLDER NAME...`` writes them, with whichever manijax is on the path.
"""

import sys
from pathlib import Path
from unittest import mock

import jax.numpy as jnp
import numpy as np
from flax import nnx

from manijax import nn, train
from manijax.geometry import Sphere

X = np.float32(np.random.default_rng(0).normal(2, 3, size=(64, 3)))
Y = X @ np.float32([[1], [-2], [0.5]])
CONFIG = train.Config(epochs=6, batch_size=16, learning_rate=0.05)


class Net(nnx.Module):
    def __init__(self, seed=0, dtype=jnp.float32):
        rngs = nnx.Rngs(seed)
        self.first = nnx.Linear(3, 4, use_bias=False, param_dtype=dtype, rngs=rngs)
        self.norm = nnx.BatchNorm(4, param_dtype=dtype, rngs=rngs)
        self.dropout = nnx.Dropout(0.2, rngs=rngs)
        self.last = nnx.Linear(4, 1, param_dtype=dtype, rngs=rngs)

    def __call__(self, x):
        return self.last(self.dropout(self.norm(self.first(x))))


def squared(model, batch, key):
    return jnp.mean((model(batch[0]) - batch[1]) ** 2)


def transformer(folder):
    sizes = {"width": 4, "depth": 1, "heads": 1, "dropout": 0.1}
    model = nn.Transformer(nn.Unconstrained((3,)), rngs=nnx.Rngs(0), **sizes)
    pairs = X[:, None], X[:, None, ::-1]
    return [train.fit(model, train.mse, pairs, None, CONFIG, checkpoint=folder)]


def density(folder):
    model = nn.DensityModel(Sphere(3), width=4, depth=1, heads=1, rngs=nnx.Rngs(0))
    points = X / np.linalg.norm(X, axis=1, keepdims=True)
    return [train.fit(model, nn.DensityModel.loss, (None, points), None, CONFIG, checkpoint=folder)]


def stateful(folder):
    return [train.fit(Net(), squared, (X, Y), None, CONFIG, checkpoint=folder)]


def many(folder):
    """Each model's rate is cut, and it stops, at an epoch of its own."""

    def valid_loss(w, batch, key):
        return ((w - batch.mean()) ** 2).sum()

    options = {"schedule": "plateau", "plateau_patience": 1, "patience": 5, "weight_decay": 0}
    config = train.Config(epochs=8, learning_rate=1.0, **options)
    models, valid = [jnp.zeros(1)] * 2, [np.float32([1]), np.float32([2])]
    return train.fit_many(
        models,
        lambda w, *_: -w.sum(),
        valid,
        valid,
        config,
        valid_loss=valid_loss,
        checkpoint=folder,
    )


def cut_short(run, folder, epochs=3):
    """Ctrl-C, once that many epochs are saved."""
    steps = [None] * epochs + [KeyboardInterrupt]
    with (
        mock.patch("manijax.train.checkpoint._INTERVAL", 0),
        mock.patch("manijax.train.devices.agree", return_value=True),
        mock.patch("manijax._core.progress.Stage.update", side_effect=steps),
    ):
        return run(folder)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        cut_short(globals()[name], Path(sys.argv[1], name))
