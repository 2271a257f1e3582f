"""Fitting an adaptive kernel estimate: each row's kernels have bandwidths to suit its crowding."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import ArrayLike, Float

from manijax.density.estimators import scales
from manijax.density.estimators.bandwidths import MOST_CLASSES, BandwidthGrid
from manijax.density.estimators.kernels import ConditionalKernels
from manijax.density.estimators.resampling import effective_counts, thinned
from manijax.density.estimators.sample import EVIDENCE, Sample, Scores, fitting_rng
from manijax.density.estimators.splitting import split_points
from manijax.density.simple.kernel import KernelEstimate

# The kernels that are kept, copies under a symmetry aside. They bound the cost of scoring a row.
_KERNELS = 2**16
_ROWS_IN_CLASS = 300
_SPARE_ROWS = 2
# The search for the metric tries so many, each on so many pairs of rows.
_TRIALS = 60
_TRIAL_PAIRS = 4e6


class _Metric(NamedTuple):
    """What makes two rows near: each block's unit, and each covariate's sharpness."""

    units: Float[np.ndarray, " blocks"]
    sharpness: Float[np.ndarray, " columns"]


def _steps(blocks: int, columns: int) -> Iterator[Float[np.ndarray, " blocks+columns"]]:
    """Changes to the logarithms of a metric."""
    axes = np.eye(blocks + columns)
    directions = [axes[blocks:].sum(0)] if columns > 1 else []
    directions += list(axes[blocks:])
    # The grid of bandwidths finds the common scale, so of one or two units the last need not move.
    directions += list(axes[: blocks if blocks > 2 else blocks - 1])
    for size in (1.0, 0.5):
        for direction in directions:
            yield size * direction
            yield -size * direction


def _best_metric(sample: Sample, copies: np.ndarray, rng: np.random.Generator) -> _Metric:
    """By a search along one axis at a time."""
    spreads = np.array(list(map(scales.spread, scales.blocks_of(sample.space, sample.points))))
    count = max(int(_TRIAL_PAIRS / np.prod(copies.shape[:2])), 200)
    queries, weights = thinned(sample.weights * (sample.folds >= 0), count, rng)
    counts = effective_counts(weights)

    def metric(logs: ArrayLike) -> _Metric:
        units, sharpness = np.split(np.asarray(logs), [len(spreads)])
        return _Metric(spreads * np.exp(units), 4 * np.exp(2 * sharpness))

    @functools.cache
    def score(logs: tuple[float, ...]) -> float:
        units, sharpness = metric(np.array(logs))
        held = BandwidthGrid(sample, copies, units).likelihoods(queries, sharpness, 1)
        return float(counts @ held.scores(held.likeliest_shares(counts)))

    best = np.zeros(len(spreads) + len(sample.covariates.sizes))
    for step in _steps(len(spreads), len(sample.covariates.sizes)):
        while score.cache_info().misses < _TRIALS:
            if not score(tuple(best + step)) > score(tuple(best)) + EVIDENCE:
                break
            best = best + step
    return metric(best)


def fit_kernels(sample: Sample, rng: np.random.Generator) -> tuple[ConditionalKernels, Scores]:
    """The estimate before its symmetry, and the score of each held-out row under that."""
    copies = sample.symmetry.copies(sample.points)
    units, sharpness = _best_metric(sample, copies, rng)
    grid = BandwidthGrid(sample, copies, units)
    held = sample.held
    classes = min(held.counts.sum() / _ROWS_IN_CLASS, MOST_CLASSES) / (grid.kinds.max() + 1)
    cuts = max(int(np.sqrt(classes)), 1)
    found = grid.likelihoods(np.flatnonzero(sample.folds >= 0), sharpness, cuts)
    # Where rows have twins a fresh one may too, though by chance no held-out row had.
    spare = min(grid.twins, _SPARE_ROWS)
    scores = held.cross_fitted(lambda counts: found.scores(found.smoothest_shares(counts, spare)))

    rows = np.flatnonzero(sample.is_trained_on)
    shares = found.smoothest_shares(held.counts, spare)[:, grid.classes(rows, cuts)]
    weights = np.where(shares > 1e-7, shares, 0) * sample.weights[rows]
    # Bandwidths of little weight still need enough kernels to cover the data.
    claims = weights / np.sqrt(weights.sum(1, keepdims=True) + 1e-30)
    most = _KERNELS // int(np.sqrt(len(copies)))
    kept, weights = thinned(weights.ravel(), most, rng, claims.ravel())
    bandwidth_index, places = np.divmod(kept, len(rows))
    estimate = ConditionalKernels(
        points=sample.points[rows[places]].astype(np.float32),
        values=sample.values[rows[places]].astype(np.float32),
        weights=(weights / weights.sum()).astype(np.float32),
        bandwidth_index=bandwidth_index.astype(np.int32),
        bandwidths=grid.bandwidths,
        sharpness=sharpness.astype(np.float32),
        covariates=sample.covariates,
        manifold=sample.space,
    )
    return jax.device_put(estimate), scores


def adaptive_kernels(
    points: ArrayLike,
    manifold: Any,
    *,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    seed: int = 0,
) -> KernelEstimate:
    """A kernel estimate that is sharp where the points crowd, and broad where they are few.

    Each point has kernels of 16 bandwidths, in the shares that suit five held-out folds. The result
    holds up to 24,000 of the points.

    Args:
        weights: how much each point counts.
        groups: a label for each point. A group is held out whole, as in ``tables.fit``.
    """
    rng = fitting_rng(seed)
    sample = split_points(points, manifold, weights, groups, seed)
    estimate, _ = fit_kernels(sample.core(rng), rng)
    return estimate()
