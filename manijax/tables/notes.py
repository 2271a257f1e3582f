"""What a reader of a table's held-out scores should be told."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool
from scipy.spatial import KDTree

from manijax._core.errors import option
from manijax.density.estimators import scales
from manijax.density.estimators.bandwidths import many_repeats
from manijax.density.estimators.sample import Sample, Scores
from manijax.geometry.coordinates.protocol import CoordinateBlock
from manijax.tables.held_out import row_keys
from manijax.tables.stacking import MIXTURE, Comparison

Flags = Bool[np.ndarray, " n"]


def _near_copies(held: Sample, blocks: Sequence[CoordinateBlock]) -> Flags:
    """Rows whose nearest in another fold is far nearer than the tenth. By chance, 1% are."""
    spreads = np.array(list(map(scales.spread, blocks)))
    vectors = scales.embedded(blocks, spreads)
    # Rows that are equal only by rounding are parted again.
    noise = np.repeat(held.floors / spreads, [block.vectors.shape[1] for block in blocks])
    vectors += noise / 3 * np.random.default_rng(0).standard_normal(vectors.shape)
    # Data may fill fewer dimensions than its space has.
    dim = min(sum(block.dim for block in blocks), 3)
    found = np.zeros(len(held), bool)
    for fold in range(held.fold_count):
        own = held.folds == fold
        if (~own).sum() >= 10:
            distances, _ = KDTree(vectors[~own]).query(vectors[own], [1, 10], eps=0.5)
            found[own] = distances[:, 0] < distances[:, 1] * 1e-3 ** (1 / dim)
    return found


def _exact_copies(sample: Sample, held: Sample) -> Flags:
    folds = pd.Series(sample.folds).groupby(row_keys(sample.points)).nunique()
    return folds[row_keys(held.points)].to_numpy() > 1


def _on_repeats(repeats: Flags, are_exact: bool, held: Sample, scores: Scores) -> str:
    verb = "repeat" if are_exact else "repeat, or nearly repeat,"
    note = f"{repeats.mean():.1%} of held-out rows {verb} a training row, which flatters the scores"
    # Where most rows are near copies, the others are too.
    if not repeats.all() and (are_exact or repeats.mean() < 0.5):
        others = np.average(scores[~repeats], weights=held.weights[~repeats])
        note += f": on the others the mixture has {others:.3f}"
    return f"{note}. If they are records of one thing, give {option('groups')}."


def notes_on(sample: Sample, comparison: Comparison) -> list[str]:
    held = comparison.held
    blocks = scales.blocks_of(sample.space, held.points)
    steps = [scales.rounding(block) for block in blocks if block.is_round]
    notes = []
    if any(steps):
        notes.append(
            f"Angles look rounded, to steps of up to {np.degrees(max(steps)):.3g}°, so no peak is "
            "made narrower than half a step."
        )
    if np.bincount(held.folds, held.weights).max() > 0.6 * held.weights.sum():
        notes.append("One group is most of the table, so the scores and credibility are rough.")

    exact = _exact_copies(sample, held)
    near = _near_copies(held, blocks)
    all_rounded = bool(steps) and all(steps)
    has_exact = many_repeats(exact.sum(), len(held)) and not all_rounded
    has_near = near.sum() > 0.1 * len(held) + 2
    scores = comparison.scores[MIXTURE]
    if has_near and (not has_exact or (near & ~exact).mean() > 0.1):
        notes.append(_on_repeats(exact | near, False, held, scores))
    elif has_exact:
        notes.append(_on_repeats(exact, True, held, scores))
    return notes
