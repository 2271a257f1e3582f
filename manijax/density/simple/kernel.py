"""A bell on each known point."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from manijax.density.base import (
    Best,
    Density,
    Rows,
    as_points,
    as_queries,
    count_beams,
    leading,
    log_weights,
    pick,
)
from manijax.density.chunks import by_chunks, query_rows
from manijax.density.peaks import best_peaks
from manijax.density.simple.spread import as_sample, usual_offsets
from manijax.geometry import coordinates_of
from manijax.geometry.protocols import Points, Scalars

# Pairs of a query and a known point, in one chunk.
_PAIRS = 2**19
# The bandwidths that `fit` tries, in usual distances between points.
_FACTORS = np.geomspace(1e-4, 4, 49)
_STARTS = 256


def _log_sum(terms: Float[Array, "*batch n"]) -> Scalars:
    """``logsumexp``. XLA may round a term anew after finding the largest, and far from a narrow
    bell that error alone would overflow."""
    top = lax.stop_gradient(terms.max(-1))
    gaps = terms - jnp.where(jnp.isfinite(top), top, 0)[..., None]
    gaps -= lax.stop_gradient(jnp.maximum(gaps, 0))
    total = jnp.exp(gaps).sum(-1)
    # XLA's `maximum` may drop a NaN.
    return top + jnp.log(jnp.where(total < 0.5, 0.5, total))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class KernelEstimate(Density):
    """A kernel density estimate: the mean of one bell around each of ``points``.

    The bell is Gaussian on lengths. On a turn by θ it is ``exp((cos θ - 1) / bandwidth²)``: von
    Mises–Fisher on directions and angles, and matrix Fisher on rotations. Scoring takes time in
    proportion to the number of queries times that of points.

    Attributes:
        bandwidth: the bells' deviation, in radians or in the lengths' unit. It broadcasts to
            (points, dimensions), so it may differ by point, as a column, or by dimension, as in
            `StudentT`. A rotation, a direction or a pose's position takes the mean of its own.
        weights: one for each point, on a last axis. Axes before it make a batch, as when each
            context weighs the points by their likeness to it.
        rungs: where many points share few bandwidths, the row of ``bandwidth`` for each point.
    """

    points: Points
    bandwidth: Float[ArrayLike, "*#points #dim"]
    manifold: Any = field(metadata={"static": True})
    weights: Float[ArrayLike, "*batch points"] | None = None
    rungs: Int[ArrayLike, " points"] | None = None

    @staticmethod
    @functools.partial(jax.jit, static_argnames="manifold")
    def fit(points: Points, manifold: Any, valid: Points | None = None) -> "KernelEstimate":
        """With the bandwidth under which ``valid`` is likeliest, or else each point given the rest.

        Exact repeats do not count, since they would shrink the bandwidth to nothing. Near ones do,
        so for the poses of a recording, pass those of another as ``valid``.
        """
        x, local = as_sample(manifold, points), coordinates_of(manifold)
        unit, factors = usual_offsets(local, x), jnp.asarray(_FACTORS, x.dtype)
        queries = x if valid is None else as_sample(manifold, valid)

        def scores(query: Points) -> Float[Array, " factors"]:
            # What remains at an infinite width is a Jacobian, which no width scales.
            fixed = local.energy(x, query, jnp.inf * unit)
            energy = local.energy(x, query, unit) - fixed
            energy = jnp.where(energy == 0, jnp.inf, energy)
            return lax.map(lambda factor: _log_sum(-energy / factor**2 - fixed), factors)

        total = lax.map(scores, queries[:: len(queries) // 512 + 1]).mean(0)
        best = jnp.argmax(total + local.log_peak(factors[:, None] * unit))
        return KernelEstimate(x, factors[best] * unit, manifold)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return () if self.weights is None else leading(self.weights, 1)

    def _parameters(self) -> tuple[Points, Float[Array, "#points dim"], Float[Array, "c points"]]:
        """The points, the rows of widths, and the weights for each place of the flat batch."""
        x, dim = as_points(self.manifold, self.points, "points"), coordinates_of(self.manifold).dim
        width = jnp.atleast_2d(jnp.asarray(self.bandwidth, x.dtype))
        weights = jnp.asarray(jnp.ones(len(x)) if self.weights is None else self.weights, x.dtype)
        if x.ndim != 1 + len(self.manifold.shape) or weights.shape[-1:] != x.shape[:1]:
            raise ValueError(f"give points on one axis, and a weight for each, got {x.shape}")
        rows = len(self._spread(width))
        if width.ndim > 2 or rows not in (1, len(x)) or width.shape[1] not in (1, dim):
            raise ValueError(f"bandwidth must broadcast to {(len(x), dim)}, got {width.shape}")
        width = jnp.broadcast_to(jnp.where(width > 0, width, jnp.nan), (len(width), dim))
        weights = jnp.where(weights < 0, jnp.nan, weights).reshape(-1, len(x))
        return x, width, weights / weights.sum(-1, keepdims=True)

    def _spread(self, rows: Array) -> Array:
        """From the rows of ``bandwidth`` to the points."""
        return rows if self.rungs is None else rows.at[jnp.asarray(self.rungs)].get(mode="fill")

    def _terms(self, heights: Float[Array, "c points"], x: Points) -> Float[Array, "c q points"]:
        """Each bell's log-density, with its weight, at queries of shape (c, q, *point)."""
        known, width, _ = self._parameters()
        energy = coordinates_of(self.manifold).energy(known, x[:, :, None], self._spread(width))
        return heights[:, None] - energy

    def _heights(self) -> Float[Array, "c points"]:
        _, width, weights = self._parameters()
        return log_weights(weights) + self._spread(coordinates_of(self.manifold).log_peak(width))

    @jax.jit
    def log_prob(self, x: Points) -> Scalars:
        (rows, restore), heights = query_rows(self, as_queries(self.manifold, x)), self._heights()

        def score(x: Points) -> Scalars:
            return _log_sum(self._terms(heights, x))

        return restore(by_chunks(score, rows, _PAIRS // heights.shape[1]))

    @functools.partial(jax.jit, static_argnames="shape")
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Points:
        (known, width, weights), local = self._parameters(), coordinates_of(self.manifold)
        choice_key, key = jax.random.split(key)
        total = jnp.cumsum(weights, -1)
        share = total[:, -1] * (
            1 - jax.random.uniform(choice_key, (*shape, total.shape[0]), total.dtype)
        )
        chosen = jax.vmap(jnp.searchsorted, (0, -1), -1)(total, share)
        widths = jnp.broadcast_to(self._spread(width), (len(known), local.dim))[chosen]
        drawn = local.shift(known[chosen], local.draw(key, widths + 0 * share[..., None]))
        return drawn.reshape(*shape, *self.batch_shape, *self.manifold.shape)

    @functools.partial(jax.jit, static_argnames=("k", "beams"))
    def top_k(self, k: int, beams: int | None = None) -> Best:
        """The peaks that mean shift reaches from 256 of the points, or ``beams`` if more."""
        known, _, weights = self._parameters()
        count = min(max(count_beams(k, beams), _STARTS), len(known))
        # By weight, and in a fixed random order among equals.
        order = np.random.default_rng(0).permutation(len(known))
        starts = known[jnp.asarray(order)[lax.top_k(weights[:, order], count)[1]]]
        starts = starts.swapaxes(0, 1).reshape(count, *self.batch_shape, *known.shape[1:])
        return best_peaks(self, self._climbed(starts, 40), jnp.ones((), bool), k)

    def _climbed(self, starts: Points, steps: int) -> Points:
        """Where ``steps`` of mean shift take points of shape (count, *batch, *point)."""
        (known, width, _), local = self._parameters(), coordinates_of(self.manifold)
        heights, firmness = self._heights(), -2 * self._spread(jnp.log(width).mean(-1))

        def step(x: Points) -> Points:
            pull = jax.nn.softmax(self._terms(heights, x) + firmness)
            way = local.difference(x[:, :, None], known)
            pull = pull[(..., *[None] * len(local.shape))]
            return self.manifold.project(x + jnp.sum(pull * way, 2))

        def climb(x: Points) -> Points:
            return lax.fori_loop(0, steps, lambda _, x: step(x), x)

        rows = starts.reshape(len(starts), heights.shape[0], *local.shape)
        return by_chunks(climb, rows, _PAIRS // len(known)).reshape(starts.shape)

    def mode(self) -> Points:
        """The first of `top_k`."""
        return self.top_k(1)[0][0]

    def take(self, rows: Rows) -> Self:
        weights = jnp.ones(leading(self.points)[0]) if self.weights is None else self.weights
        return replace(self, weights=pick(weights, 1, self.batch_shape, rows))
