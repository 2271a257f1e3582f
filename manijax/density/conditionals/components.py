"""What mixtures of unimodal components on one axis share: drawing one, and finding the peaks."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from manijax._core.arrays import at_least
from manijax._core.sharding import largest
from manijax.density.conditionals.protocol import Options

Components = Float[Array, "*batch components"]
# For points on the last axis but one, and components on the last: the component's log-density at
# the point; the log of how hard it pulls, for its density and scale; and the way to its mean.
Terms = Callable[[Components], tuple[Array, Array, Array]]
# A few times float32's spacing near 1. In the cube chart it is a turn of 0.00005°.
FINEST = 5e-7
# The fewest means that a search for peaks starts from.
_STARTS = 16


def check_components(components: int, stride: float) -> None:
    at_least(1, components=components)
    if not stride > 0:
        raise ValueError(f"stride must be positive, got {stride}")


def homes(like: Components) -> Float[Array, " components"]:
    """Where the means start: evenly spread over [-1, 1]."""
    count = like.shape[-1]
    return (2 * jnp.arange(count, dtype=like.dtype) + 1) / count - 1


def drawn(log_weight: Components, uniform: Array, *values: Components) -> list[Array]:
    """The ``values`` of the component that a uniform number picks. Last axes have length 1."""
    total = jnp.cumsum(jnp.exp(log_weight), -1)
    index = jnp.argmax(total > uniform * total[..., -1:], -1, keepdims=True)
    return [jnp.take_along_axis(a, index, -1) for a in values]


def _starts(terms: Terms, mean: Components, count: int) -> Components:
    """Of many means, those where the density is above that at both neighbours; then the highest."""
    mean = largest(mean, mean.shape[-1])[0]
    height = jax.nn.logsumexp(terms(mean)[0], -1)
    padded = jnp.pad(height, [(0, 0)] * (height.ndim - 1) + [(1, 1)], "edge")
    is_summit = height >= jnp.maximum(padded[..., :-2], padded[..., 2:])
    return jnp.take_along_axis(mean, largest(height + 1e3 * is_summit, count)[1], -1)


def peaks(
    terms: Terms,
    mean: Components,
    scale: Components,
    legal: Callable[[Array], Array],
    count: int,
    gap: Callable[[Array], Array] = jnp.abs,
) -> Options:
    """The highest local maxima and their log-densities. Repeats score -inf.

    By mean shift from the means. Each component is a scale mixture of Gaussians, so every step
    climbs.
    ``legal`` brings a point back to the axis, and ``gap`` is the length of a difference.
    """
    components = min(mean.shape[-1], max(2 * count, _STARTS))
    scale = scale[..., None, :]
    if components < mean.shape[-1]:
        mean = _starts(terms, legal(mean), components)

    def climb(_: int, x: Components) -> Components:
        term, log_pull, way = terms(x)
        pull = jax.nn.softmax(term + log_pull - 2 * jnp.log(scale))
        return legal(x + jnp.sum(pull * way, -1))

    x = lax.fori_loop(0, 30, climb, legal(mean))
    term = terms(x)[0]
    score, order = largest(jax.nn.logsumexp(term, -1), components)
    width = jnp.sum(jax.nn.softmax(term) * scale, -1)
    x, width = (jnp.take_along_axis(a, order, -1) for a in (x, width))
    near = gap(x[..., None] - x[..., None, :]) < width[..., None, :]
    repeat = jnp.any(near & jnp.tri(components, k=-1, dtype=bool), -1)
    score, order = largest(jnp.where(repeat, -jnp.inf, score), min(count, components))
    return jnp.take_along_axis(x, order, -1), score
