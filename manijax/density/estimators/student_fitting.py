"""Fitting Student-t mixtures of several sizes to each fold, and averaging them.

One mixture depends much on where its fit started, and their average does not.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int
from scipy.special import logsumexp

from manijax._core.batches import concatenate, in_batches
from manijax.density.estimators import scales
from manijax.density.estimators.resampling import Weights, nearest_power_of_2
from manijax.density.estimators.sample import EVIDENCE, LEAST_SHARE, Sample, Scores, fitting_rng
from manijax.density.estimators.splitting import split_points
from manijax.density.estimators.student_step import Chunks, Prior, improved
from manijax.density.estimators.students import ConditionalStudents
from manijax.density.estimators.symmetry import FactorSymmetry
from manijax.density.mixture import mixing_weights
from manijax.density.mixture_same_family import MixtureSameFamily
from manijax.density.simple.student_em import ScalePrior
from manijax.geometry import coordinates_of

_MOST_ROWS = 2**15
_CHUNK = 256
_STEPS = 30
_MOST_COMPONENTS = 256
# The relative width that the components of a tight mixture fall back on.
_TIGHT = 0.03
# A component's covariance is drawn toward its own diagonal, as if by this many rows.
_PRIOR_ROWS = 2.0
# A component that owns fewer rows is a copy of one, which the model should not hold.
_LEAST_ROWS = 1.5

Shares = Float[np.ndarray, " mixtures"]


class _Plan(NamedTuple):
    """For each mixture: its size, the relative scale that it falls back on, and its tails."""

    sizes: Int[np.ndarray, " mixtures"]
    widths: Float[np.ndarray, " mixtures"]
    freedoms: Float[np.ndarray, " mixtures"]


def _plan(sample: Sample) -> _Plan:
    dim = coordinates_of(sample.space).dim
    affordable = nearest_power_of_2(sample.counts.sum()) / (4 + 3 * dim)
    most = np.clip(affordable, 3, _MOST_COMPONENTS / np.sqrt(sample.symmetry.order))
    sizes = np.unique(np.geomspace(1, most, 7).round().astype(int))
    mixtures = [(size, size ** (-1 / dim), 4) for size in sizes]
    # Small mixtures cost little, so they are also tried for clusters that are tight and Gaussian.
    mixtures += [(size, _TIGHT, 40) for size in sizes[sizes <= 16]]
    return _Plan(*map(np.array, zip(*mixtures)))


def _in_float32(tree: Any) -> Any:
    def cast(leaf: Any) -> np.ndarray:
        leaf = np.asarray(leaf)
        return leaf.astype(np.int32 if leaf.dtype.kind == "i" else np.float32)

    return jax.device_put(jax.tree.map(cast, tree))


def _chunks(sample: Sample, points: np.ndarray) -> Chunks:
    places = np.arange(_MOST_ROWS).reshape(-1, _CHUNK)
    rows = places % len(sample)
    counts = np.where(places < len(sample), sample.counts[rows], 0)
    return _in_float32(Chunks(points[rows], sample.values[rows], counts))


def _fitted(sample: Sample, plan: _Plan, rng: np.random.Generator) -> ConditionalStudents:
    """The plan's mixtures, started at random rows. A component to leave out has no weight."""
    mixture = np.repeat(np.arange(len(plan.sizes)), plan.sizes)
    covariates = sample.covariates
    starts = rng.choice(len(sample), len(mixture), p=sample.counts / sample.counts.sum())
    # Each fold cuts the copies apart at another place, so no seam stays in the average.
    x = sample.symmetry.folded(sample.points, sample.points[starts[0]])
    blocks = scales.blocks_of(sample.space, x)
    spread = scales.by_coordinate(blocks, list(map(scales.spread, blocks)))
    # Only many components could follow the cells of rounded rows. One would just be too wide.
    finest = scales.by_coordinate(blocks, list(map(scales.floor, blocks)))
    floor = scales.by_coordinate(blocks, sample.floors) * (1 - 1 / plan.sizes[mixture, None])
    codes = covariates.one_hot(sample.values)
    mean = sample.counts @ codes / sample.counts.sum() + 1e-6
    dim = len(spread)
    widths = spread / 2 * plan.sizes[mixture, None] ** (-1 / dim)
    model = ConditionalStudents(
        centre=x[starts],
        scale=np.eye(dim) * widths[:, None],
        freedom=plan.freedoms[mixture].astype(float),
        slope=np.zeros((len(mixture), len(covariates.numbers), dim)),
        log_weight=np.zeros(len(mixture)),
        mean=0.9 * codes[starts] + 0.1 * mean,
        variance=np.ones((len(mixture), len(covariates.numbers))),
        mixture=mixture,
        shares=np.ones(len(plan.sizes)),
        covariates=covariates,
        manifold=sample.space,
    )
    scale = ScalePrior(np.maximum(floor, finest), plan.widths[mixture, None] * spread, _PRIOR_ROWS)
    prior = Prior(scale, mean)
    model, prior = _in_float32((model, prior))
    chunks = _chunks(sample, x)
    for _ in range(_STEPS):
        model, rows = improved(model, prior, chunks, -(-len(sample) // _CHUNK))
    model, rows = jax.device_get((model, rows))
    most_rows = np.maximum.reduceat(rows, np.cumsum(plan.sizes) - plan.sizes)
    too_few = rows < np.minimum(most_rows[mixture], _LEAST_ROWS)
    return replace(model, log_weight=np.where(too_few, -np.inf, model.log_weight))


@functools.partial(jax.jit, static_argnums=0)
def _mixture_scores(
    symmetry: FactorSymmetry, model: ConditionalStudents, x: Array, values: Array
) -> Float[Array, "n mixtures"]:
    logits, gaps = model.gates(values)
    each = symmetry.symmetrised(model.components(gaps)).log_prob(x[:, None])
    return model.softmax(each + logits)[1] - model.softmax(logits)[1]


def _shares(plan: _Plan, scores: Float[np.ndarray, "mixtures n"], counts: Weights) -> Shares:
    def mixed(used: np.ndarray) -> tuple[Shares, float]:
        shares = np.zeros(len(scores))
        shares[used] = mixing_weights(scores[used], counts)
        return shares, counts @ logsumexp(scores, 0, shares[:, None])

    shares, score = mixed(np.ones(len(scores), bool))
    # A tight mixture can put a spike on a few rows, so it must earn its place.
    for tight in np.flatnonzero(plan.widths == _TIGHT)[::-1]:
        fewer, fewer_score = mixed((shares > 0) & (np.arange(len(scores)) != tight))
        margin = EVIDENCE if plan.sizes[tight] > 1 else 0
        if fewer_score > score - margin:
            shares = fewer
            score = fewer_score
    shares = np.where(shares > LEAST_SHARE, shares, 0)
    return shares / shares.sum()


def _averaged(fits: Sequence[ConditionalStudents], shares: Shares) -> ConditionalStudents:
    """All the folds' mixtures as one model, less the mixtures and components of no weight."""
    joined = concatenate(fits)
    mixture = np.concatenate([fit.mixture + k * len(shares) for k, fit in enumerate(fits)])
    shares = np.tile(shares / len(fits), len(fits))
    kept = (shares[mixture] > 0) & (joined.log_weight > -np.inf)
    by_component = jax.tree.map(lambda a: a[kept], replace(joined, shares=None))
    used, mixture = np.unique(mixture[kept], return_inverse=True)
    return _in_float32(replace(by_component, mixture=mixture, shares=shares[used]))


def fit_students(
    sample: Sample, held: Sample, rng: np.random.Generator
) -> tuple[ConditionalStudents, Scores]:
    """The average over the folds before its symmetry, and the score of each ``held`` row."""
    plan = _plan(sample)
    fits = []
    scores = np.zeros((len(plan.sizes), len(held)))
    for fold in range(sample.fold_count):
        known = sample[sample.folds != fold].at_most(_MOST_ROWS, rng)
        fits.append(_fitted(known, plan, rng))
        score = functools.partial(_mixture_scores, sample.symmetry, jax.device_put(fits[-1]))
        own = held.folds == fold
        scores[:, own] = in_batches(score, held.points[own], held.values[own], size=128).T

    def mixed_scores(counts: Weights) -> Scores:
        return logsumexp(scores, 0, _shares(plan, scores, counts)[:, None])

    return _averaged(fits, _shares(plan, scores, held.counts)), held.cross_fitted(mixed_scores)


def student_mixture(
    points: ArrayLike,
    manifold: Any,
    *,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    seed: int = 0,
) -> MixtureSameFamily:
    """A mixture of `StudentT` components of any shapes, by expectation-maximisation.

    Mixtures of 1 to 256 components are averaged, in the shares that suit five held-out folds.

    Args:
        weights: how much each point counts.
        groups: a label for each point. A group is held out whole, as in ``tables.fit``.
    """
    rng = fitting_rng(seed)
    sample = split_points(points, manifold, weights, groups, seed)
    model, _ = fit_students(sample, sample.core(rng).held, rng)
    return model()
