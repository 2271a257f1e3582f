"""Algorithm 2 alone, with a velocity network that a model cannot steer off the set.

The ray loss trains a field only where its rays go. At early times none reaches the set's hollow,
where a model that is unsure has its least error. A perceptron lets points rest there. This network
always heads for a weighted mean of points, as the loss's true minimiser does, and that form holds
beyond the rays. The paper does not describe its own network.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from experiments.table1.systems import Splits
from manijax import flow, train
from manijax.flow.stepping import march, stepper

_CENTRES = 384
# The noise and the Euler steps are the defaults of `learn_projection`.
_NOISE = 0.3
_STEPS = 16

Vectors = Float[Array, "*batch d"]


class Network(NamedTuple):
    """Normalised radial basis functions, for points whose coordinates have a mean square of 1."""

    centres: Float[Array, "k d"]
    values: Float[Array, "k d"]
    biases: Float[Array, " k"]
    log_width: Float[Array, ""]

    def velocity(self, y: Vectors, t: Float[Array, "*#batch 1"]) -> Vectors:
        # Near the origin all centres would weigh alike, so a short point is read at full length.
        read = y * jax.lax.rsqrt(jnp.clip(jnp.mean(y**2, -1, keepdims=True), 1e-12, 1))
        variance = (_NOISE * t) ** 2 + jnp.exp(2 * self.log_width)
        nearness = read @ self.centres.T - jnp.sum(self.centres**2, -1) / 2
        origin = jax.nn.softmax(nearness / variance + self.biases) @ self.values
        return (y - origin) / jnp.maximum(t, 1 / _STEPS)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Projection:
    network: Network
    scale: Float[Array, ""]
    shape: tuple[int, ...] = field(metadata={"static": True})

    def project(self, u: Float[Array, "..."]) -> Float[Array, "..."]:
        y = u.reshape(-1, math.prod(self.shape)) / self.scale
        y = march(stepper(self.network.velocity, "euler"), y, 1.0, 0.0, _STEPS, path=False)
        return self.scale * y.reshape(u.shape)


def _loss(network: Network, x: Vectors, key: PRNGKeyArray | None) -> Float[Array, ""]:
    return flow.ray_loss(network.velocity, x, jax.random.key(0) if key is None else key, _NOISE)


def learn(splits: Splits, epochs: int) -> Projection:
    """From the data set's own start and end points."""
    points, held_out = (np.concatenate(pairs)[:, 0] for pairs in (splits.train, splits.valid))
    scale = np.sqrt(np.mean(points**2))
    rows, valid = (a.reshape(len(a), -1) / scale for a in (points, held_out))
    first = jnp.asarray(np.random.default_rng(0).permutation(rows)[:_CENTRES])
    network = Network(first, first, jnp.zeros(len(first)), jnp.log(jnp.float32(0.4)))
    config = train.Config(epochs=epochs, batch_size=256, learning_rate=1e-2, patience=100)
    network, _ = train.fit(network, _loss, rows, valid, config)
    return Projection(network, jnp.asarray(scale), points.shape[1:])
