"""Train a network to give a body's rotation from a flat view of six of its points."""

import jax
import numpy as np
from flax import nnx

from manijax import train
from manijax.geometry import SO3, so3

random = np.random.default_rng(0)
rotations = SO3().sample(jax.random.key(0), (5000,))
points = so3.apply(rotations[:, None], random.normal(size=(6, 3)))
views = points[..., :2].reshape(-1, 12) + random.normal(0, 0.01, (5000, 12))


class Network(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.hidden = nnx.Linear(12, 64, rngs=rngs)
        self.out = nnx.Linear(64, 6, rngs=rngs)

    def __call__(self, view: jax.Array) -> jax.Array:
        return so3.from_6d(self.out(nnx.gelu(self.hidden(view))))  # a rotation, whatever the input


def loss(model: Network, batch: tuple[jax.Array, jax.Array], key: object) -> jax.Array:
    return ((model(batch[0]) - batch[1]) ** 2).mean()


config = train.Config(epochs=40, learning_rate=0.01)
model, _ = train.fit(Network(nnx.Rngs(0)), loss, (views[500:], rotations[500:]), config=config)
errors = so3.distance(model(views[:500]), rotations[:500])
print(f"mean error on unseen views, in degrees: {np.degrees(errors.mean()):.2f}")
