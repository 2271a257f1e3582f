"""The library's dropout and initialiser beside Flax's: ``python -m benchmarks.flax_parts``.

Each figure is in seconds of CPU time, from a new process with no cache of compiled code.
"""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

from manijax import nn, train
from manijax.geometry import SO3


def _flax_drop(h: Array, rate: float, seed: Array | None) -> Array:
    return h if seed is None else nnx.Dropout(rate)(h, rngs=jax.random.key(seed))


def step(flax: bool) -> float:
    """The gradient of a default transformer with dropout 0.1, on 128 sequences of 8 rotations."""
    if flax:
        mock.patch("manijax.nn.block.drop", _flax_drop).start()
    model = nn.Transformer(nn.Unconstrained((3, 3)), dropout=0.1, rngs=nnx.Rngs(0))
    x = jnp.ones((128, 8, 3, 3))
    gradient = jax.jit(jax.grad(train.mse))
    times = []
    for seed in range(30):
        key = jax.random.key(seed)
        began = time.process_time()
        jax.block_until_ready(gradient(model, (x, x), key))
        times.append(time.process_time() - began)
    return sorted(times)[len(times) // 2]


def build(flax: bool) -> float:
    """Building a default density model and a default transformer."""
    if flax:
        mock.patch("manijax.nn.linear.lecun_normal", nnx.initializers.lecun_normal()).start()
    began = time.process_time()
    density = nn.DensityModel(SO3(), nn.Features(4), rngs=nnx.Rngs(0))
    jax.block_until_ready((density, nn.Transformer(nn.Projected(SO3()), rngs=nnx.Rngs(0))))
    return time.process_time() - began


def _cold(case: Callable[[bool], float], flax: bool) -> float:
    jax.config.update("jax_enable_compilation_cache", False)
    return case(flax)


if __name__ == "__main__":
    fresh = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, fresh, max_tasks_per_child=1) as pool:
        for case in (step, build):
            ours, theirs = pool.map(_cold, [case] * 2, [False, True])
            print(f"{case.__name__}: ours {ours:.3g} s, Flax's {theirs:.3g} s")
