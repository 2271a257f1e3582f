"""Many queries to a batch of densities, a chunk at a time, so that memory does not grow."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from manijax.density.base import Density
from manijax.geometry.protocols import Points

# An accelerator idles on the chunks that suit a CPU's cache.
_ACCELERATED = 32


def for_platform(run: Callable[[int], Array], most: int) -> Array:
    """``run(most)`` on a CPU, and with larger chunks on whatever else the code is lowered for."""
    return lax.platform_dependent(cpu=lambda: run(most), default=lambda: run(_ACCELERATED * most))


def query_rows(
    density: Density, x: Points
) -> tuple[Float[Array, "queries contexts *point"], Callable[[Array], Array]]:
    """Points by query and by place in the flattened batch; and what puts their scores back."""
    batch = density.batch_shape
    point = density.manifold.shape
    try:
        shape = jnp.broadcast_shapes(x.shape[: x.ndim - len(point)], batch)
    except ValueError:
        raise ValueError(f"x must have shape (..., *{batch}, *{point}), got {x.shape}") from None
    # An axis that the density lacks, or has once, is one of queries.
    full = (1,) * (len(shape) - len(batch)) + batch
    order = sorted(range(len(shape)), key=lambda axis: full[axis] != 1)
    moved = tuple(shape[axis] for axis in order)
    queries = math.prod(n for n, own in zip(shape, full) if own == 1)
    x = jnp.broadcast_to(x, (*shape, *point)).transpose(*order, *range(-len(point), 0))
    rows = x.reshape(queries, math.prod(batch), *point)
    return rows, lambda scores: scores.reshape(moved).transpose(np.argsort(order).tolist())


def by_chunks(function: Callable[..., Array], rows: Array, most: int, *key: PRNGKeyArray) -> Array:
    """``function`` over ``rows`` of shape (queries, contexts, ...), about ``most`` at a time.

    Inside ``function``, the contexts come first. Each chunk gets its own ``key``, if one is given.
    """
    symbolic = any(map(jax.export.is_symbolic_dim, rows.shape))
    if symbolic or (_count(rows, most) == 1 and not key):
        return function(rows.swapaxes(0, 1), *key).swapaxes(0, 1)
    if _count(rows, most) == 1:
        return _mapped(function, rows, 1, *key)
    return for_platform(lambda most: _mapped(function, rows, _count(rows, most), *key), most)


def _count(rows: Array, most: int) -> int:
    return max(-(-len(rows) // max(most // max(rows.shape[1], 1), 1)), 1)


def _mapped(function: Callable[..., Array], rows: Array, chunks: int, *key: PRNGKeyArray) -> Array:
    # Each chunk takes a part of every device's queries, so none moves. Samples lie on no device.
    devices = 1 if key else math.gcd(len(rows), jax.device_count())
    share = len(rows) // devices
    chunks = max(min(chunks, share), 1)
    size = -(-share // chunks)
    item = rows.shape[1:]
    blocks = rows.reshape(devices, share, *item)
    blocks = jnp.concatenate([blocks, jnp.repeat(blocks[:, -1:], chunks * size - share, 1)], 1)
    inputs = blocks.reshape(devices, chunks, size, *item).swapaxes(0, 1)
    inputs = inputs.reshape(chunks, devices * size, *item).swapaxes(1, 2)
    keys = [jax.random.split(k, chunks) for k in key]
    result = lax.map(lambda given: function(*given), (inputs, *keys)).swapaxes(1, 2)
    item = result.shape[2:]
    result = result.reshape(chunks, devices, size, *item).swapaxes(0, 1)
    return result.reshape(devices, chunks * size, *item)[:, :share].reshape(len(rows), *item)
