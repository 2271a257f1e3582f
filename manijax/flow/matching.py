"""The ray loss, and the small network that is trained on it."""

import itertools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

Vectors = Float[Array, "*batch d"]
Layers = Sequence[Sequence[Array]]

# The best field grows as 1 / t near the set. The network is spared all of that but the last bit.
_SOFTENING = 0.03


def ray_loss(
    field: Callable[[Vectors, Float[Array, "*batch 1"]], Vectors],
    x: Vectors,
    key: PRNGKeyArray,
    noise: ArrayLike,
) -> Float[Array, ""]:
    """The mean of ``(field(x + t v, t) - v)² / noise²``, for ``v ~ N(0, noise²)``, ``t ~ U(0, 1)``.

    The field learns how points leave the samples ``x``; run backward, it brings them home.
    """
    velocity_key, time_key = jax.random.split(key)
    v = noise * jax.random.normal(velocity_key, x.shape, x.dtype)
    t = jax.random.uniform(time_key, (*x.shape[:-1], 1), x.dtype)
    return jnp.mean(jnp.square((field(x + t * v, t) - v) / noise))


def initial_layers(key: PRNGKeyArray, inputs: int, d: int, width: int, depth: int) -> Layers:
    sizes = [inputs, *[width] * depth]
    keys = jax.random.split(key, (depth, 2))
    hidden = tuple(
        (jax.random.normal(k[0], (a, b)) * (2 / a) ** 0.5, jax.random.normal(k[1], (b,)) / 2)
        for k, (a, b) in zip(keys, itertools.pairwise(sizes))
    )
    return (*hidden, (jnp.zeros((width, d)), jnp.zeros(d)))


def perceptron(layers: Layers, h: Float[Array, "*batch inputs"]) -> Vectors:
    for k, (weights, bias) in enumerate(layers):
        # TF32 alone would put the result 1e-3 off the set.
        h = jnp.matmul(jax.nn.silu(h) if k else h, weights, precision=lax.Precision.HIGHEST) + bias
    return h


def velocity(layers: Layers, y: Vectors, t: Float[Array, "*#batch 1"]) -> Vectors:
    """The field, for data of zero mean and unit scale."""
    h = jnp.concatenate([y, jnp.broadcast_to(2 * t - 1, (*y.shape[:-1], 1))], -1)
    return perceptron(layers, h) * (0.1 / (t + _SOFTENING))
