"""What people ask of a distribution. Each answer is estimated from ``count`` samples.

Results have the distribution's batch axes. Volumes are out of π² on SO(3), 4π on S², and 2π for an
angle. A product's is that of its factors multiplied, with lengths in their own unit.

A region reaches no further than its samples, so it holds ``count / (count + 1)`` at most, whatever
``mass`` is: for more than 0.999, raise ``count``.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from manijax._core.arrays import at_least, expect
from manijax._core.sharding import largest
from manijax.density.base import Density, as_points, gather
from manijax.density.peaks import uphill
from manijax.geometry import SO3, HasCoordinates, coordinates_of
from manijax.geometry.protocols import Points, Scalars
from manijax.geometry.symmetry import Symmetry, act

_STATED = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_by_count = functools.partial(jax.jit, static_argnames="count")


def _draw(distribution: Density, key: PRNGKeyArray, count: int) -> tuple[Points, Scalars]:
    at_least(1, count=count)
    x = distribution.sample(key, (count,))
    return x, distribution.log_prob(x)


def _quantile(values: Float[Array, "count *batch"], share: ArrayLike) -> Scalars:
    # A new draw falls below the k-th of n with chance k / (n + 1), so no count biases a coverage.
    n = len(values)
    result = jnp.quantile(values, jnp.clip((share * (n + 1) - 1) / max(n - 1, 1), 0, 1), 0)
    return jnp.where((share < 0) | (share > 1), jnp.nan, result)  # type: ignore[operator]


class Region(NamedTuple):
    """The points whose ``log_prob`` is ``level`` or more."""

    level: Scalars
    volume: Scalars


@functools.partial(jax.jit, static_argnames=("count", "log"))
def highest_density_region(
    distribution: Density,
    key: PRNGKeyArray,
    mass: float = 0.9,
    count: int = 1024,
    *,
    log: bool = False,
) -> Region:
    """The smallest region that holds ``mass``, a share from 0 to 1. It may be in several pieces.

    With ``log``, its ``volume`` is the logarithm: in many dimensions, float32 cannot hold another.
    """
    _, score = _draw(distribution, key, count)
    level = _quantile(score, 1 - mass)
    log_volume = jax.nn.logsumexp(jnp.where(score < level, -jnp.inf, -score), 0) - np.log(count)
    return Region(level, (log_volume if log else jnp.exp(log_volume)) + 0 * level)


@_by_count
def credible_radius_deg(
    distribution: Density,
    key: PRNGKeyArray,
    mass: float = 0.9,
    centre: Points | None = None,
    count: int = 1024,
    symmetries: Symmetry | Float[Array, "k 3 3"] | None = None,
) -> Scalars:
    """The angle around ``centre`` that holds ``mass``. The centre is the mode by default.

    On SE(3) it is the rotation's. For several angles, it is the root of the sum of their squares.
    With a body's ``symmetries``, it is the angle to the nearest copy of the centre.
    """
    space = distribution.manifold
    if isinstance(space, HasCoordinates) and all(coordinates_of(space).lengths):
        raise ValueError(f"{space} has no angles: ask for its credible_radius")
    return jnp.degrees(_radius(distribution, key, mass, centre, count, False, symmetries))


@_by_count
def credible_radius(
    distribution: Density,
    key: PRNGKeyArray,
    mass: float = 0.9,
    centre: Points | None = None,
    count: int = 1024,
) -> Scalars:
    """`credible_radius_deg` in the set's own distance; but where it has lengths, in those alone.

    So on SE(3) it is the position's, in the position's unit.
    """
    space = distribution.manifold
    lengths = isinstance(space, HasCoordinates) and any(coordinates_of(space).lengths)
    return _radius(distribution, key, mass, centre, count, lengths)


def _radius(
    distribution: Density,
    key: PRNGKeyArray,
    mass: float,
    centre: Points | None,
    count: int,
    lengths: bool,
    symmetries: Symmetry | Float[Array, "k 3 3"] | None = None,
) -> Scalars:
    at_least(1, count=count)
    space = distribution.manifold
    x = distribution.sample(key, (count,))
    centre = distribution.mode() if centre is None else as_points(space, centre, "centre")

    def distance(centre: Points) -> Scalars:
        if not isinstance(space, HasCoordinates):
            return space.distance(x, centre)
        return jnp.sqrt(coordinates_of(space).squares(x, centre)[..., int(lengths)])

    if symmetries is None:
        return _quantile(distance(centre), mass)
    symmetry = Symmetry.of(symmetries)
    if space == SO3():
        return _quantile(symmetry.distance(centre, x), mass)
    each = lax.map(lambda s: distance(act(space, centre, s)), symmetry.rotations())
    return _quantile(each.min(0), mass)


class Modes(NamedTuple):
    """Heaviest first, on a first axis. Past the last mode, the weights are 0."""

    points: Points
    weights: Float[Array, "k *batch"]


@functools.partial(jax.jit, static_argnames=("k", "count"))
def modes(distribution: Density, key: PRNGKeyArray, k: int = 8, count: int = 1024) -> Modes:
    """Up to ``k`` distinct peaks, each at its best sample, with the share of the mass around it.

    Each sample joins the nearest higher one, unless the density between them dips to less than a
    twentieth of its own. No bandwidth is needed, so sharp and broad peaks are found alike.
    """
    at_least(1, k=k)
    at_least(k, count=count)
    batch = distribution.batch_shape
    x, score, parent, lowest = uphill(distribution, *_draw(distribution, key, count))
    index = jnp.arange(count).reshape(count, *[1] * len(batch))
    root = jnp.where(lowest < score - 3, index, parent)
    for _ in range(count.bit_length()):
        root = jnp.take_along_axis(root, root, 0)
    tally = jax.vmap(lambda r: jnp.bincount(r, length=count), 1)(root.reshape(count, -1))
    tally, chosen = (a.T.reshape(k, *batch) for a in largest(tally, k))
    return Modes(gather(x, chosen), tally / count + 0 * score[0])


@_by_count
def credibility(
    distribution: Density, key: PRNGKeyArray, true: Points, count: int = 255
) -> Scalars:
    """The mass of the smallest highest-density region that holds ``true``.

    It is uniform on [0, 1] if the points come from the distribution, whatever the count.
    """
    key, tie_key = jax.random.split(key)
    at_least(1, count=count)
    samples = distribution.sample(key, (count,))
    batch = distribution.batch_shape
    expect(distribution.manifold.shape, true=true)
    true = jnp.broadcast_to(true, jnp.broadcast_shapes(true.shape, samples.shape[1:]))
    extra = true.shape[: true.ndim + 1 - samples.ndim]
    # One call, so that the network is compiled once.
    both = distribution.log_prob(jnp.concatenate([samples, true.reshape(-1, *samples.shape[1:])]))
    own = both[count:].reshape((*extra, *batch))
    score = both[:count].reshape(count, *[1] * len(extra), *batch)
    ties = (1 + (score == own).sum(0)) * jax.random.uniform(tie_key, own.shape)
    return jnp.where(jnp.isnan(own), jnp.nan, ((score > own).sum(0) + ties) / (count + 1))


def coverage(needed: ArrayLike, stated: tuple[float, ...] = _STATED) -> dict[float, float]:
    """`calibration`, from the points' `credibility`."""
    return {mass: float(np.mean(np.asarray(needed) <= mass)) for mass in stated}


def calibration(
    distribution: Density,
    key: PRNGKeyArray,
    true: Points,
    stated: tuple[float, ...] = _STATED,
    count: int = 255,
) -> dict[float, float]:
    """For each stated mass, the share of ``true`` points in the highest-density region of it."""
    return coverage(credibility(distribution, key, true, count), stated)
