"""The kernel density estimate: a kernel on each known point."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from manijax._core.sharding import replicated, varying_as
from manijax.density.base import (
    Best,
    Rows,
    as_points,
    as_queries,
    choose,
    count_beams,
    gather,
    leading,
    log_mixture,
    log_weights,
    normalised,
    pick,
)
from manijax.density.batching import (
    Batch,
    Batched,
    batch_of,
    drawing,
    register,
    scoring,
    searching,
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
# Of mean shift.
_STARTS = 256
_STEPS = 40
_STEPS_WITH_RUNGS = 8


@register
@dataclass(frozen=True)
class KernelEstimate(Batched):
    """A kernel density estimate: the mean of one kernel around each of ``points``.

    The kernel is Gaussian on lengths. On a turn by θ it is ``exp((cos θ - 1) / bandwidth²)``: von
    Mises–Fisher on directions and angles, and matrix Fisher on rotations. Scoring takes time in
    proportion to the number of queries times that of points.

    Attributes:
        bandwidth: the kernels' deviation, in radians or in the lengths' unit. It broadcasts to
            (points, dimensions), so it may differ by point, as a column, or by dimension, as in
            `StudentT`. A rotation, a direction or a pose's position takes the mean of its own.
        weights: one for each point, on a last axis. Axes before it make a batch, as when each
            context weighs the points by their likeness to it.
        rungs: where many points share few bandwidths, the row of ``bandwidth`` for each point.
            Row 0 is for spikes on single points: a search for peaks passes over those, unless
            they hold a fifth of the weight.
    """

    points: Points
    bandwidth: Float[ArrayLike, "*#points #dim"]
    manifold: Any = field(metadata={"static": True})
    weights: Float[ArrayLike, "*batch points"] | None = None
    rungs: Int[ArrayLike, " points"] | None = None

    first_rank = 0

    @staticmethod
    @functools.partial(jax.jit, static_argnames="manifold")
    @replicated
    def fit(points: Points, manifold: Any, valid: Points | None = None) -> "KernelEstimate":
        """With the bandwidth under which ``valid`` is likeliest, or else each point given the rest.

        Exact repeats do not count, since they would shrink the bandwidth to nothing. Near ones do,
        so for the poses of a recording, pass those of another as ``valid``. For bandwidths that
        vary from place to place, see ``estimators.adaptive_kernels``.
        """
        x = as_sample(manifold, points)
        local = coordinates_of(manifold)
        unit = usual_offsets(local, x)
        factors = jnp.asarray(_FACTORS, x.dtype)
        queries = x if valid is None else as_sample(manifold, valid)

        def scores(query: Points) -> Float[Array, " factors"]:
            # What remains at an infinite width is a Jacobian, which no width scales.
            fixed = local.energy(x, query, jnp.inf * unit)
            energy = local.energy(x, query, unit) - fixed
            repeats = (energy <= 0) | (x == query).reshape(len(x), -1).all(1)
            energy = jnp.where(repeats, jnp.inf, energy)
            return lax.map(lambda factor: log_mixture(-energy / factor**2 - fixed, 1.0), factors)

        total = lax.map(scores, queries[:: len(queries) // 512 + 1]).mean(0)
        best = jnp.argmax(total + local.log_peak(factors[:, None] * unit))
        return KernelEstimate(x, factors[best] * unit, manifold)

    def rank(self) -> int:
        return len(leading(self.points, 1 + len(self.manifold.shape)))

    def own_batch(self, stack: int) -> Batch:
        return Batch((), ()) if self.weights is None else batch_of(self.weights, 1).cut(stack)

    def _parameters(self) -> tuple[Points, Float[Array, "#points dim"], Float[Array, "c points"]]:
        """The points, the rows of widths, and the weights for each place of the flat batch."""
        x = as_points(self.manifold, self.points, "points")
        dim = coordinates_of(self.manifold).dim
        width = jnp.atleast_2d(jnp.asarray(self.bandwidth, x.dtype))
        weights = jnp.asarray(jnp.ones(len(x)) if self.weights is None else self.weights, x.dtype)
        if x.ndim != 1 + len(self.manifold.shape) or weights.shape[-1:] != x.shape[:1]:
            raise ValueError(f"give points on one axis, and a weight for each, got {x.shape}")
        rows = len(self._spread(width))
        if width.ndim > 2 or rows not in (1, len(x)) or width.shape[1] not in (1, dim):
            raise ValueError(f"bandwidth must broadcast to {(len(x), dim)}, got {width.shape}")
        width = jnp.broadcast_to(jnp.where(width > 0, width, jnp.nan), (len(width), dim))
        return x, width, normalised(weights.reshape(-1, len(x)))

    def _spread(self, rows: Array) -> Array:
        """From the rows of ``bandwidth`` to the points."""
        return rows if self.rungs is None else rows.at[jnp.asarray(self.rungs)].get(mode="fill")

    def _terms(self, heights: Float[Array, "c points"], x: Points) -> Float[Array, "c q points"]:
        """Each kernel's log-density, down from its height, at queries of shape (c, q, *point)."""
        known, width, _ = self._parameters()
        energy = coordinates_of(self.manifold).energy(known, x[:, :, None], self._spread(width))
        return heights[:, None] - energy

    def _heights(self) -> Float[Array, "c points"]:
        _, width, weights = self._parameters()
        return log_weights(weights) + self._spread(coordinates_of(self.manifold).log_peak(width))

    @scoring
    def log_prob(self, x: Points) -> Scalars:
        rows, restore = query_rows(self, as_queries(self.manifold, x))
        _, width, weights = self._parameters()
        peaks = self._spread(coordinates_of(self.manifold).log_peak(width))[None]

        def score(x: Points) -> Scalars:
            return log_mixture(self._terms(peaks, x), weights[:, None])

        return restore(by_chunks(score, rows, _PAIRS // weights.shape[1]))

    @drawing
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Points:
        known, width, weights = self._parameters()
        local = coordinates_of(self.manifold)
        choice_key, key = jax.random.split(key)
        chosen = choose(choice_key, weights, shape)
        widths = jnp.broadcast_to(self._spread(width), (len(known), local.dim))[chosen]
        widths = jnp.where(jnp.isnan(weights).any(-1, keepdims=True), jnp.nan, widths)
        drawn = local.shift(known[chosen], local.draw(key, widths))
        return drawn.reshape(*shape, *self.batch_shape, *self.manifold.shape)

    def _without_spikes(self) -> Self:
        weights = self._parameters()[2].reshape(*self.batch_shape, leading(self.points)[0])
        is_spike = jnp.asarray(self.rungs) == 0
        are_rare = jnp.sum(weights * is_spike, -1, keepdims=True) < 0.2
        return replace(self, weights=jnp.where(is_spike & are_rare, 0, weights))

    def _starts(self, count: int) -> Points:
        """Known points at even steps of their weight, in a fixed random order."""
        known, _, weights = self._parameters()
        order = np.random.default_rng(0).permutation(len(known))
        total = jnp.cumsum(weights[:, order], -1)
        shares = (jnp.arange(count) + 0.5) / count * total[:, -1:]
        chosen = jnp.asarray(order)[jax.vmap(jnp.searchsorted, out_axes=1)(total, shares)]
        return known[chosen].reshape(count, *self.batch_shape, *self.manifold.shape)

    def _climbed(self, starts: Points, steps: int) -> Points:
        """Where ``steps`` of mean shift take points of shape (count, *batch, *point)."""
        known, width, _ = self._parameters()
        local = coordinates_of(self.manifold)
        heights = self._heights()
        firmness = -2 * self._spread(jnp.log(width).mean(-1))

        def step(x: Points) -> Points:
            pull = jax.nn.softmax(self._terms(heights, x) + firmness)
            way = local.difference(x[:, :, None], known)
            pull = pull[(..., *[None] * len(local.shape))]
            return self.manifold.project(x + jnp.sum(pull * way, 2))

        def climb(x: Points) -> Points:
            return lax.fori_loop(0, steps, lambda _, x: step(x), varying_as(x, self))

        rows = starts.reshape(len(starts), heights.shape[0], *local.shape)
        return by_chunks(climb, rows, _PAIRS // len(known)).reshape(starts.shape)

    def _candidates(self, count: int) -> tuple[Self, Points]:
        """With rungs: this density without its spikes, and points to score. A batch gets fewer."""
        smooth = self._without_spikes()
        return smooth, smooth._starts(count if self.batch_shape else 8 * count)

    @searching("k", "beams")
    def top_k(self, k: int, beams: int | None = None) -> Best:
        """The peaks that mean shift reaches from 256 of the points, or ``beams`` if more.

        With ``rungs``, narrow kernels put the peaks near the points, so only the best ones climb.
        """
        beams = count_beams(k, beams)
        everywhere = jnp.ones((), bool)
        if self.rungs is None:
            starts = self._starts(min(max(beams, _STARTS), 4 * leading(self.points)[0]))
            return best_peaks(self, self._climbed(starts, _STEPS), everywhere, k)
        smooth, starts = self._candidates(4 * beams)
        peaks, scores = best_peaks(smooth, starts, everywhere, k)
        return best_peaks(smooth, smooth._climbed(peaks, _STEPS_WITH_RUNGS), scores != -jnp.inf, k)

    @searching()
    def mode(self) -> Points:
        """The highest peak of a search as in `top_k`."""
        if self.rungs is None:
            return self.top_k(1)[0][0]
        smooth, starts = self._candidates(16)
        best = gather(starts, smooth.log_prob(starts).argmax(0)[None])
        return smooth._climbed(best, _STEPS_WITH_RUNGS)[0]

    def pick(self, rows: Rows) -> Self:
        weights = jnp.ones(leading(self.points)[0]) if self.weights is None else self.weights
        return replace(self, weights=pick(weights, 1, self.batch_shape, rows))
