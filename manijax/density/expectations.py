"""Means under a density, with unbiased gradients in all that they depend on."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters.partial_eval import dce_jaxpr
from jax.scipy.special import digamma
from jaxtyping import Array, PRNGKeyArray

from manijax._core.arrays import at_least, matmul
from manijax._core.sharding import with_auto_axes
from manijax.density.autoregressive import Distribution
from manijax.density.base import Density, spread_over
from manijax.density.batching import batch_of, common
from manijax.density.derivatives import increment
from manijax.density.simple.bingham import Quadratic
from manijax.density.simple.student import StudentT
from manijax.density.simple.uniform import Uniform
from manijax.density.simple.von_mises_fisher import VonMisesFisher
from manijax.geometry import Euclidean
from manijax.geometry.protocols import Points, Scalars

Statistic = Callable[[Points], Array]


def _has_slope(f: Statistic, x: Any) -> bool:
    """Whether a derivative can reach f's result. None reaches one that only compares or rounds."""
    try:
        traced = jax.make_jaxpr(lambda x, dx: jax.jvp(f, (x,), (dx,))[1])(x, x)
    except (TypeError, ValueError, NotImplementedError):
        return False
    return dce_jaxpr(traced.jaxpr, True)[1][1]


def _estimate(
    p: Density,
    f: Statistic,
    key: PRNGKeyArray,
    count: int,
    pathwise: bool,
    batch: tuple[int, ...],
) -> Array:
    """``f`` takes all the samples at once, of which each place of ``batch`` has its own."""
    at_least(1, count=count)
    p, shape = spread_over(batch, p, (count,))
    x, score = p.scored_sample(key, shape) if pathwise else p.held_sample(key, shape)
    values = jnp.asarray(f(x))
    if values.shape[: score.ndim] != score.shape:
        raise ValueError(f"f's result must start with the batch {batch}, got {values.shape[1:]}")
    values = values.astype(jnp.result_type(values, score))
    known = jax.lax.stop_gradient(jnp.where(jnp.isfinite(values), values, 0))
    # The other samples' mean is a baseline that leaves the gradient unbiased.
    baseline = (known.sum(0) - known) / max(count - 1, 1)
    ratio = jnp.expm1(increment(score))[(..., *[None] * (values.ndim - score.ndim))]
    return jnp.mean(values + ratio * (known + increment(values) - baseline), 0)


def expectation(
    p: Density, f: Statistic, key: PRNGKeyArray, count: int = 1024, *, pathwise: bool = True
) -> Array:
    """The mean of ``f`` over ``count`` samples, with an unbiased gradient for any density.

    ``f`` takes one sample, of shape ``(*batch_shape, *point)``. It gives an array that starts with
    the batch axes. The gradient goes through the samples where they are reparameterised. Elsewhere
    it is by the score function, as it is for an ``f`` with no slope at all, such as an indicator.

    Args:
        pathwise: pass False if ``f`` has both slopes and jumps, since a gradient through the
            samples does not see a jump.
    """
    each = jax.vmap(f)
    pathwise = pathwise and _has_slope(each, jax.eval_shape(lambda: p.sample(key, (count,))))
    return _estimate(p, each, key, count, pathwise, p.batch_shape)


def _between_directions(p: Density, q: VonMisesFisher) -> Scalars:
    mean, concentration, _, log_peak = q.statistics()
    drop: Any = 1
    if isinstance(p, VonMisesFisher):
        own, _, drop, _ = p.statistics()
        drop += (1 - drop) * jnp.sum(jnp.square(own - mean), -1) / 2
    return concentration * drop - log_peak


def _between_rotations(p: Density, q: Quadratic) -> Scalars:
    axes, form, _, log_peak = q.statistics()
    moments = jnp.eye(4, dtype=form.dtype) / 4
    if isinstance(p, Quadratic):
        own, _, moments, _ = p.statistics()
        turn = matmul(axes.mT, own)
        moments = matmul(matmul(turn, moments), turn.mT)
    return jnp.sum(form * moments, (-2, -1)) - log_peak


def _cross_entropy(p: Density, q: Density) -> Scalars | None:
    """The mean of ``-log q`` under p, where it has a closed form. Its batch may be smaller."""
    if isinstance(q, Uniform):
        return jnp.asarray(q.manifold.log_volume)
    if isinstance(q, VonMisesFisher) and isinstance(p, VonMisesFisher | Uniform):
        return _between_directions(p, q)
    if isinstance(q, Quadratic) and isinstance(p, Quadratic | Uniform):
        return _between_rotations(p, q)
    return None


def _student_entropy(p: StudentT) -> Scalars:
    freedom, log_peak = p.statistics()
    a = freedom / 2
    step = p.manifold.d / 2
    # For large a the two digammas would cancel, so their series serves.
    small = jnp.where(a < 20, a, 20)
    large = jnp.where(a < 20, 20, a)
    both = 1 / large + 1 / (large + step)
    far = jnp.log1p(step / large) + step / large / (large + step) * (1 / 2 + both / 12)
    return (a + step) * jnp.where(a < 20, digamma(small + step) - digamma(small), far) - log_peak


def _entropy(p: Density) -> Scalars | None:
    if isinstance(p, StudentT) and isinstance(p.manifold, Euclidean):
        return _student_entropy(p)
    return _cross_entropy(p, p)


def _over_batch(function: Callable[..., Scalars], key: PRNGKeyArray, *densities: Density) -> Array:
    """``function(batch, key, *densities)``, with the batch of all the densities."""
    batch = common(*map(batch_of, densities))

    def call(*given: Any) -> Scalars:
        return jnp.broadcast_to(function(batch.shape, *given), batch.shape)

    return with_auto_axes(call, key, *densities, spec=batch.spec)


@functools.partial(jax.jit, static_argnames="count")
def entropy(distribution: Density, key: PRNGKeyArray, count: int = 1024) -> Scalars:
    """The differential entropy, in nats: in closed form, or as an `expectation`.

    `Uniform`, `VonMisesFisher`, `Bingham` and a `StudentT` on ``Euclidean`` have closed forms.
    """

    def find(batch: tuple[int, ...], key: PRNGKeyArray, p: Density) -> Scalars:
        exact = _entropy(p)
        return -_estimate(p, p.log_prob, key, count, True, batch) if exact is None else exact

    return _over_batch(find, key, distribution)


def _has_jumps(density: Density) -> bool:
    """A model's density may step between bins, and between a chart's sheets."""
    parts = jax.tree.leaves(density, lambda part: isinstance(part, Distribution))
    return any(isinstance(part, Distribution) for part in parts)


@functools.partial(jax.jit, static_argnames="count")
def kl_divergence(p: Density, q: Density, key: PRNGKeyArray, count: int = 1024) -> Scalars:
    """The mean of ``log p - log q`` under p, in nats: in closed form, or as an `expectation`.

    Two `VonMisesFisher` or two `Bingham` have a closed form, and so has either with a `Uniform`.
    An estimate may be a little below 0. The batches broadcast.
    """
    if p.manifold != q.manifold:
        raise ValueError(f"p and q must be on one set, got {p.manifold!r} and {q.manifold!r}")

    def find(batch: tuple[int, ...], key: PRNGKeyArray, p: Density, q: Density) -> Scalars:
        cross = _cross_entropy(p, q)
        if cross is not None:
            return cross - entropy(p, key, count)

        def log_ratio(x: Points) -> Scalars:
            return p.log_prob(x) - q.log_prob(x)

        return _estimate(p, log_ratio, key, count, not _has_jumps(q), batch)

    return _over_batch(find, key, p, q)
