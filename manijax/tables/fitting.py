"""From a table's rows to its model: check, split, fit every method, mix, and explain."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import ArrayLike

from manijax._core.arrays import at_least
from manijax.tables.factors import checked
from manijax.tables.given import Given, Named
from manijax.tables.methods import MIXTURE, try_methods
from manijax.tables.model import TableModel
from manijax.tables.networks import default_config
from manijax.tables.notes import notes
from manijax.tables.sample import Sample, Weights, assign_folds, rounded
from manijax.tables.symmetries import Symmetry

# With fewer rows a network adds nothing, and compiling it is most of the wait.
_ROWS_FOR_NETWORKS = 2000
_NO_NETWORK = f"No network is tried on fewer than {_ROWS_FOR_NETWORKS:,} rows."


def _weights(weights: ArrayLike | None, count: int) -> Weights:
    found = np.ones(count) if weights is None else np.asarray(weights, float)
    if found.shape != (count,):
        raise ValueError(f"give a weight for each of {count} rows, got shape {found.shape}")
    if (bad := ~(np.isfinite(found) & (found >= 0))).any():
        row = bad.argmax()
        raise ValueError(f"a weight must be finite and not negative, got {found[row]} in row {row}")
    return found / (found.max(initial=0) or 1)


def _groups(groups: ArrayLike | None, count: int) -> np.ndarray:
    if groups is None:
        return np.arange(count)
    if np.shape(groups) != (count,):
        raise ValueError(f"give a group for each of {count} rows, got shape {np.shape(groups)}")
    if (bad := (codes := pd.factorize(np.asarray(groups))[0]) < 0).any():
        raise ValueError(f"row {bad.argmax()} has no group")
    return codes


def fit(
    points: ArrayLike,
    space: Any,
    *,
    given: Named | None = None,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    symmetry: str | Sequence[str | None] | None = None,
    layout: Mapping[str, Any] | None = None,
    seed: int = 0,
    progress: bool = False,
) -> TableModel:
    """Fit a kernel estimate, Student-t mixtures and networks, and mix them on held-out rows.

    Args:
        points: one for each row, on ``space``: ``Sphere(d)``, ``SO3()``, ``Torus(n)``,
            ``Euclidean(d)``, ``SE3()``, or a ``Product`` or ``Power`` of these.
        given: for each name, a number or a category for each row. Text is a category.
        weights: how much each row counts. Only their ratios matter.
        groups: a label for each row. A group is held out whole, so give one where rows are not
            independent: a subject, a structure, a grain, a recording.
        symmetry: a name that ``geometry.symmetry.group`` takes; or "axis", for directions without
            sign; or for a product, one of these or None for each factor.
        layout: from ``data.read_points``, to read other files the same way.
        progress: say on standard error which method is being fitted.
    """
    x = checked(space, points)
    if (bad := ~np.isfinite(x.reshape(len(x), np.prod(space.shape))).all(1)).any():
        raise ValueError(f"point {bad.argmax()} is not finite")
    at_least(0, seed=seed)
    counts, codes = _weights(weights, len(x)), _groups(groups, len(x))
    inputs = Given.of(given or {}, len(x))
    if not (used := counts > 1e-12).all():
        x, counts, codes = x[used], counts[used], pd.factorize(codes[used])[0]
        given = {name: np.asarray(column)[used] for name, column in (given or {}).items()}
    at_least(5, rows=len(x))
    if not codes.any():
        raise ValueError(
            "all rows are in one group, so none can be held out: give 2 groups or more"
        )
    # Rows without weight bring no categories, and set no scale.
    inputs = inputs if used.all() else Given.of(given or {}, len(x))
    symmetries = Symmetry.named(space, symmetry, layout)
    folds = assign_folds(codes, np.random.default_rng(seed))
    sample = Sample.of(symmetries, inputs.columns, x, inputs.values(given, len(x)), counts, folds)
    sample = dataclasses.replace(sample, coarse=True)

    members = sample.fold_count if len(x) >= _ROWS_FOR_NETWORKS else 0
    trial = try_methods(sample, members, default_config(rounded(len(x)), seed, progress))
    if any(history.ended == "interrupted" for history in trial.histories):
        raise KeyboardInterrupt
    checks = trial.checks
    comparison = {
        name: {
            "log_prob": float(np.average(scores, weights=checks.weights)),
            "weight": trial.shares.get(name, 1.0),
        }
        for name, scores in trial.scores.items()
    }
    kept = checks.points, checks.values, checks.weights, trial.scores[MIXTURE]
    return TableModel(
        trial.mixed(),
        inputs,
        symmetries,
        jax.device_put(tuple(map(np.float32, kept))),
        len(x),
        comparison,
        (*notes(sample, trial), *([] if members else [_NO_NETWORK])),
        layout,
    )
