"""What a reader of a table's held-out scores should be told."""

import numpy as np
import pandas as pd
from jaxtyping import Bool
from scipy.spatial import KDTree

from manijax.tables.factors import Factor, embedded, factors
from manijax.tables.kernels import many_repeats
from manijax.tables.methods import MIXTURE, Trial
from manijax.tables.model import row_keys
from manijax.tables.sample import Sample


def _twins(checks: Sample, found: list[Factor]) -> Bool[np.ndarray, " n"]:
    """Rows whose nearest in another fold is far nearer than the tenth. By chance, 1% are."""
    rng, twins = np.random.default_rng(0), np.zeros(len(checks), bool)
    spreads = np.array([factor.spread for factor in found])
    vectors = embedded(found, spreads)
    # Rows that are equal only by rounding are parted again.
    noise = np.repeat(checks.floors / spreads, [factor.vectors.shape[1] for factor in found])
    vectors += noise / 3 * rng.standard_normal(vectors.shape)
    dim = sum(factor.dim for factor in found)
    for fold in range(checks.fold_count):
        if (own := checks.folds == fold).sum() <= len(checks) - 10:
            first, tenth = KDTree(vectors[~own]).query(vectors[own], [1, 10], eps=0.5)[0].T
            # Data may fill fewer dimensions than its space has.
            twins[own] = first < tenth * 1e-3 ** (1 / min(dim, 3))
    return twins


def notes(sample: Sample, trial: Trial) -> list[str]:
    said, checks = [], trial.checks
    found = factors(sample.space, checks.points)
    if any(steps := [factor.rounding for factor in found if factor.is_round]):
        said.append(
            f"Angles look rounded, to steps of up to {np.degrees(max(steps)):.3g}°, so no peak is "
            "made narrower than half a step."
        )
    if np.bincount(checks.folds, checks.weights).max() > 0.6 * checks.weights.sum():
        said.append("One group is most of the table, so the scores and credibility are rough.")
    folds = pd.Series(sample.folds).groupby(row_keys(sample.points)).nunique()
    repeated = folds[row_keys(checks.points)].to_numpy() > 1
    twins, how = _twins(checks, found), "repeat"
    is_exact = many_repeats(repeated.sum(), len(checks)) and not all(steps or [0])
    if twins.sum() > 0.1 * len(checks) + 2 and (not is_exact or (twins & ~repeated).mean() > 0.1):
        repeated, how = repeated | twins, "repeat, or nearly repeat,"
    elif not is_exact:
        return said
    note = f"{repeated.mean():.1%} of held-out rows {how} a training row"
    note += ", which flatters the scores"
    # Where most rows are near copies, the others are too.
    if not repeated.all() and (how == "repeat" or repeated.mean() < 0.5):
        others = np.average(trial.scores[MIXTURE][~repeated], weights=checks.weights[~repeated])
        note += f": on the others the mixture has {others:.3f}"
    return [*said, f"{note}. If they are records of one thing, give groups."]
