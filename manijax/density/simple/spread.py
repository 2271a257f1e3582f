"""What the fits share: the points as one sample, and how far apart they usually are."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from manijax._core.arrays import expect_real
from manijax.density.base import as_points, normalised
from manijax.geometry import LocalCoordinates
from manijax.geometry.protocols import Points


def as_sample(manifold: Any, points: ArrayLike) -> Points:
    """The points on one axis."""
    x = as_points(manifold, points, "points").reshape(-1, *manifold.shape)
    if len(x) < 2:
        raise ValueError(f"a fit needs 2 points or more, got {len(x)}")
    return x


def as_weights(weights: ArrayLike | None, x: Points) -> Float[Array, " n"]:
    """One for each point of a sample, with a mean of 1."""
    if weights is None:
        return jnp.ones(len(x), x.dtype)
    expect_real(weights=jnp.asarray(weights))
    weights = jnp.asarray(weights, x.dtype).ravel()
    if len(weights) != len(x):
        raise ValueError(f"give a weight for each of {len(x)} points, got {len(weights)}")
    return len(x) * normalised(weights)


def medoid(
    local: LocalCoordinates, x: Points, weights: Float[Array, " n"], unit: Float[Array, " dim"]
) -> Points:
    """Of some points, taken by weight, the one that is nearest to the others."""
    count = min(len(x), 64)
    total = jnp.cumsum(weights)
    some = x[jnp.searchsorted(total, (jnp.arange(count) + 0.5) / count * total[-1])]
    distances = jnp.sqrt(jnp.maximum(local.energy(some[:, None], some, unit), 0))
    return some[jnp.argmin(distances.sum(1))]


def usual_offsets(local: LocalCoordinates, x: Points) -> Float[Array, " dim"]:
    """The median size of each coordinate between points that differ in it."""
    order = np.random.default_rng(0).permutation(len(x))[:2048]
    sizes = jnp.abs(local.offset(x[order], x[np.roll(order, 1)]))
    usual = jnp.nanmedian(jnp.where(sizes > 0, sizes, jnp.nan), 0)
    # A length that never varies takes the others' scale, so that the unit does not matter.
    lengths = np.array(local.lengths)
    other = jnp.where(lengths, jnp.max(usual, where=lengths & (usual > 0), initial=0), 0)
    return jnp.where(usual > 0, usual, jnp.where(other > 0, other, 1))
