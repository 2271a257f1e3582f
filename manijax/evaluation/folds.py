"""Group k-fold and grouped hold-out: rows that depend on each other are held out together.

A group is a recording, a video, a subject, or a block of consecutive rows. Groups take any labels.
"""

import heapq
import math

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from manijax._core.arrays import at_least

Labels = Shaped[np.ndarray, " n"]


def _numbered(labels: Labels) -> Int[np.ndarray, " n"]:
    """From 0, in the labels' sorted order."""
    return np.unique(labels, return_inverse=True)[1]


def consecutive_blocks(places: Labels, count: int) -> Int[np.ndarray, " n"]:
    """Cut rows into ``count`` blocks of neighbours, by their times or other ``places``."""
    at_least(1, count=count)
    ranks = _numbered(places)
    return ranks * count // (ranks.max() + 1)


def group_k_fold(
    groups: Labels,
    count: int = 5,
    *,
    weights: Float[np.ndarray, " n"] | None = None,
    rng: np.random.Generator | None = None,
) -> Int[np.ndarray, " n"]:
    """Each row's fold, from 0. Whole groups go into at most ``count`` folds of about one weight.

    With ``rng``, the groups are shuffled. Without, those with neighbouring labels stay together.
    """
    at_least(2, count=count)
    groups = _numbered(groups)
    sizes = np.bincount(groups, weights)
    folds = _in_order(sizes, count) if rng is None else _shuffled(sizes, count, rng)
    return _numbered(folds)[groups]


def _in_order(sizes: Float[np.ndarray, " groups"], count: int) -> Int[np.ndarray, " groups"]:
    middles = (np.cumsum(sizes) - sizes / 2) / (sizes.sum() or 1)
    if len(sizes) <= count:
        return _numbered(middles)
    return np.minimum(middles * count, count - 1).astype(int)


def _shuffled(
    sizes: Float[np.ndarray, " groups"], count: int, rng: np.random.Generator
) -> Int[np.ndarray, " groups"]:
    """The largest group first, each into the lightest fold."""
    order = rng.permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    folds = np.zeros(len(sizes), int)
    totals = [(0.0, fold) for fold in range(count)]
    for group, size in zip(order.tolist(), sizes[order].tolist()):
        total, fold = totals[0]
        folds[group] = fold
        heapq.heapreplace(totals, (total + size, fold))
    return folds


def group_hold_out(
    groups: Labels,
    share: float,
    rng: np.random.Generator,
    *,
    strata: Labels | None = None,
    most: float = math.inf,
) -> Bool[np.ndarray, " n"]:
    """Which rows to hold out: random whole groups, until each stratum has ``share`` of its rows.

    A stratum needs no more than ``most`` rows, and never loses over half. So it gets none if its
    groups are too large, which the caller should check.
    """
    groups = _numbered(groups)
    strata = np.zeros_like(groups) if strata is None else _numbered(strata)
    totals = np.bincount(strata)
    counts = np.zeros((groups.max() + 1, len(totals)), int)
    np.add.at(counts, (groups, strata), 1)
    wanted = np.minimum(share * totals, most)
    chosen = np.zeros(len(counts), bool)
    taken = np.zeros_like(totals)
    for group in rng.permutation(len(counts)):
        if (taken >= wanted).all():
            break
        helps = counts[group, taken < wanted].any()
        if helps and (2 * (taken + counts[group]) <= totals).all():
            chosen[group] = True
            taken += counts[group]
    return chosen[groups]
