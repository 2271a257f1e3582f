"""From a table's rows to a `Sample`, whose held-out rows are as new to a fit as fresh ones."""

from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float

from manijax._core.arrays import at_least
from manijax._core.errors import option
from manijax.density.estimators import checks, dependence, scales
from manijax.density.estimators.covariates import Covariates
from manijax.density.estimators.dependence import Labels, first_equal
from manijax.density.estimators.resampling import Weights
from manijax.density.estimators.rounding import Cells, Numbers, dequantised
from manijax.density.estimators.sample import Sample
from manijax.density.estimators.symmetry import FactorSymmetry
from manijax.evaluation import group_k_fold
from manijax.geometry.coordinates.protocol import HostPoints

_FOLDS = 5
# The most rows that a histogram is taken to have counted.
_COUNTED = 1000


def _blocks(kinds: Labels, rng: np.random.Generator) -> Labels:
    """Each kind of row is cut on its own, so that every fit sees every kind."""
    sizes = np.bincount(kinds)
    ranks = np.argsort(np.argsort(kinds, kind="stable")) - (np.cumsum(sizes) - sizes)[kinds]
    return (_FOLDS * (ranks + rng.random(len(kinds))) / sizes[kinds]).astype(int)


def _counted_rows(
    space: Any, x: HostPoints, kinds: Labels, weights: Weights, rng: np.random.Generator
) -> Labels:
    """The rows; or if they are a histogram's, with each cell once, the rows that it counted."""
    rows = np.arange(len(x))
    unit = max(weights.min(), weights.sum() / _COUNTED)
    counted = rng.permutation(np.repeat(rows, np.maximum(np.round(weights / unit), 1).astype(int)))
    if len(counted) < 2 * len(x) or (first_equal(x, kinds) != rows).any():
        return rows
    cells = dequantised(space, x[counted], rng)
    is_tied = dependence.tied_by_rounding(cells, first_equal(x[counted]))
    return counted if is_tied.mean() > 0.5 else rows


def _dependence(
    symmetry: FactorSymmetry,
    x: HostPoints,
    drawn: HostPoints,
    numbers: Numbers,
    kinds: Labels,
) -> tuple[Labels, bool]:
    """Of distinct rows: each one's first near copy, and whether they form tracks.

    ``numbers`` are what else the rows might be sorted by.
    """
    blocks = scales.blocks_of(symmetry.space, symmetry.folded(drawn, drawn[0]))
    vectors = scales.embedded(blocks, list(map(scales.spread, blocks)))
    written = [block.written for block in scales.blocks_of(symmetry.space, x)]
    are_tracks = dependence.follow_each_other(vectors, np.hstack([numbers, *written]), kinds)
    return dependence.first_near(vectors, kinds), are_tracks


def _notes(cells: Cells, repeats: int, are_tracks: bool, fold_weights: Weights) -> list[str]:
    notes = []
    if cells.steps.any():
        degrees = np.degrees(cells.largest_angle)
        steps = f", to steps of up to {degrees:.3g}°" if degrees else ""
        notes.append(f"Values look rounded{steps}, so each stands for its interval.")
    if repeats:
        notes.append(
            f"{repeats:,} row(s) repeat an earlier one, or nearly, and are held out with it: "
            "the scores are those of new rows."
        )
    if are_tracks:
        notes.append(
            "Rows follow each other, as a track's do, so they are held out in blocks. "
            f"If a column names the tracks, give it as {option('groups')}."
        )
    if fold_weights.max() > 0.6 * fold_weights.sum():
        notes.append("One group is most of the table, so the scores and credibility are rough.")
    return notes


def split(
    symmetry: FactorSymmetry,
    covariates: Covariates,
    x: HostPoints,
    values: Float[np.ndarray, "n columns"],
    weights: Weights,
    groups: Labels | None,
    seed: int,
) -> tuple[Sample, list[str]]:
    """The rows in folds, and notes on what was found in them."""
    at_least(0, seed=seed)
    at_least(1, rows=len(x))
    rng = np.random.default_rng([seed, 2])
    rows = _counted_rows(symmetry.space, x, covariates.kinds(values), weights, rng)
    at_least(5, rows=len(rows))
    x = x[rows]
    values = values[rows]
    weights = (weights / np.bincount(rows))[rows]
    kinds = covariates.kinds(values)

    cells = dequantised(symmetry.space, x, rng)
    firsts = dependence.first_copy(x, values, cells)
    labels = np.arange(len(x))
    are_tracks = False
    if groups is None:
        own, places = np.unique(firsts, return_inverse=True)
        numbers = np.c_[cells.numbers, values[:, covariates.numbers]][own]
        near, are_tracks = _dependence(symmetry, x[own], cells.points[own], numbers, kinds[own])
        firsts = own[near][places]
        if are_tracks:
            labels[own] = _blocks(kinds[own], rng)
    else:
        # Copies in several groups go with any one of those.
        order = rng.permutation(len(x))
        labels[firsts[order]] = groups[rows[order]]
    labels = labels[firsts]
    if not firsts.any():
        raise ValueError("all rows have the same point, which has no density")
    if (labels == labels[0]).all():
        raise ValueError(
            "all rows are in one group, so none can be held out: give 2 groups or more"
        )

    # Copies become one row, which counts for them all. But one record must not swamp the rest.
    kept, places, counts = np.unique(first_equal(firsts, values), False, True, True)
    most = np.sqrt(len(kept)) * np.median(counts) if groups is None else np.inf
    copies = np.minimum(counts, most)
    weights = np.bincount(places, weights) / counts * copies
    folds = group_k_fold(labels[kept], _FOLDS, rng=np.random.default_rng(seed))
    points = cells.points[firsts[kept]]
    sample = Sample(symmetry, covariates, points, x[kept], values[kept], weights, copies, folds)
    repeats = len(x) - len(np.unique(firsts))
    return sample, _notes(cells, repeats, are_tracks, np.bincount(folds, weights))


def split_points(
    points: ArrayLike, space: Any, weights: ArrayLike | None, groups: ArrayLike | None, seed: int
) -> Sample:
    """Checked and `split`, with no covariates and no symmetry."""
    x = checks.finite_points_on(space, points)
    counts = checks.row_weights(weights, len(x))
    used = counts > 0
    labels = None if groups is None else checks.row_groups(groups, len(x))[used]
    values = np.zeros((used.sum(), 0), np.float32)
    symmetry = FactorSymmetry(space)
    return split(symmetry, Covariates(), x[used], values, counts[used], labels, seed)[0]
