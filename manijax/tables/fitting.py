"""From a table's rows to its model: check, split, fit every method, mix, and explain."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxtyping import ArrayLike

from manijax._core.progress import reporting
from manijax.density.estimators import checks
from manijax.density.estimators.splitting import split
from manijax.tables.encoding import CovariateEncoder, Named, as_column
from manijax.tables.held_out import HeldOut
from manijax.tables.model import TableModel
from manijax.tables.networks import default_config
from manijax.tables.stacking import MIXTURE, fit_stack
from manijax.tables.symmetries import resolve_symmetry

# With fewer rows a network adds nothing, and compiling it is most of the wait.
_ROWS_FOR_NETWORKS = 2000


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

    A rounded value stands for its interval. Copies of a row are held out together, and rows that
    follow each other in blocks. The model's ``notes`` say what was found.

    Args:
        points: one for each row, on ``space``: ``Sphere(d)``, ``SO3()``, ``Torus(n)``,
            ``Euclidean(d)``, ``SE3()``, or a ``Product`` or ``Power`` of these.
        given: the covariates: for each name, a number or a category for each row. Text is a
            category.
        weights: how much each row counts. Only their ratios matter.
        groups: a label for each row. A group is held out whole, so the density is for new
            groups: subjects, structures, grains or recordings.
        symmetry: a name that ``geometry.symmetry.group`` takes; or "axis", for directions without
            sign; or for a product, one of these or None for each factor.
        layout: from ``data.read_points``, to read other files the same way.
        progress: say on standard error which method is being fitted.
    """
    x = checks.finite_points_on(space, points)
    counts = checks.row_weights(weights, len(x))
    # Rows without weight bring no categories, and set no scale.
    used = counts > 0
    columns = {name: as_column(name, value, len(x))[used] for name, value in (given or {}).items()}
    encoder = CovariateEncoder.of(columns)
    sample, notes = split(
        resolve_symmetry(space, symmetry, layout),
        encoder.covariates,
        x[used],
        encoder.values(columns, used.sum()),
        counts[used],
        None if groups is None else checks.row_groups(groups, len(x))[used],
        seed,
    )

    networks = sample.fold_count if len(sample) >= _ROWS_FOR_NETWORKS else 0
    with reporting(progress):
        stack, comparison = fit_stack(sample, networks, default_config(len(sample), seed))
    if any(history.ended == "interrupted" for history in comparison.histories):
        raise KeyboardInterrupt
    if not networks:
        notes.append(f"No network is tried on fewer than {_ROWS_FOR_NETWORKS:,} rows.")
    held_out = HeldOut.of(comparison.held, comparison.scores[MIXTURE], stack.kernels)
    summary = comparison.summary()
    return TableModel(stack, encoder, held_out, int(used.sum()), summary, tuple(notes), layout)
