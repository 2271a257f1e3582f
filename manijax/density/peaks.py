"""Telling whether two points lie on the same peak of a density."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from manijax.density.base import Best, Density, gather
from manijax.geometry import HasCoordinates
from manijax.geometry.protocols import Points

Scores = Float[Array, "count *batch"]


def _nearest_higher(space: Any, x: Points) -> Int[Array, "count *batch"]:
    """For points in falling order, the nearest of those before each. Lengths lose their unit."""
    if isinstance(space, HasCoordinates):
        local = space.coordinates()
        spread = jnp.abs(local.offset(x[0], x)).mean(0)
        width = jnp.where(jnp.array(local.lengths) & (spread > 0), spread, 1)

        def measure(x: Points, y: Points) -> Array:
            return local.energy(y, x, width)

    else:
        measure = space.distance

    index = jnp.arange(len(x)).reshape(-1, *[1] * (x.ndim - 1 - len(space.shape)))

    def nearest(i: Array) -> Array:
        return jnp.argmin(jnp.where(index < i, measure(x, x[i]), jnp.inf), 0)

    return lax.map(nearest, jnp.arange(len(x)))


def uphill(
    density: Density, x: Points, score: Scores
) -> tuple[Points, Scores, Int[Array, "count *batch"], Scores]:
    """The points from the best down, and their scores; the nearest higher one of each; and the
    lowest log-density on the way there."""
    space = density.manifold
    rank = jnp.argsort(-score, 0)
    x = gather(x, rank)
    score = gather(score, rank)
    parent = _nearest_higher(space, x)
    target = gather(x, parent)
    shares = jnp.array([0.25, 0.5, 0.75], x.dtype)
    if isinstance(space, HasCoordinates):
        between = jax.vmap(space.coordinates().between, (None, None, 0))(x, target, shares)  # type: ignore[arg-type]
    else:
        between = jax.vmap(lambda share: space.project(x + share * (target - x)))(shares)
    return x, score, parent, density.log_prob(between).min(0)


def best_peaks(density: Density, candidates: Points, real: Array, k: int) -> Best:
    """`Density.top_k` from candidates: of those that are ``real``, and that a dip sets apart."""
    score = jnp.where(real, density.log_prob(candidates), -jnp.inf)
    x, score, _, lowest = uphill(density, candidates, score)
    apart = (lowest < score - 1e-2).at[0].set(True)
    score = jnp.where(apart | jnp.isnan(score), score, -jnp.inf)
    score = jnp.concatenate([score, jnp.full((k, *score.shape[1:]), -jnp.inf, score.dtype)])
    rank = jnp.argsort(jnp.where(jnp.isnan(score), -jnp.inf, -score), 0)[:k]
    return gather(x, jnp.minimum(rank, len(x) - 1)), gather(score, rank)
