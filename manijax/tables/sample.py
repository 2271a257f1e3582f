"""The rows that a density is fitted to, and the folds that check it."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from manijax.tables.columns import Columns
from manijax.tables.factors import factors
from manijax.tables.symmetries import Symmetry

FOLDS = 5
# The nats, over all held-out rows, that a sharper fit must gain. Less is taken for chance.
EVIDENCE = 2.0
Weights = Float[np.ndarray, " n"]
Scores = Float[np.ndarray, " n"]
Rows = Int[np.ndarray, " m"]


@dataclass(frozen=True)
class Sample:
    """Each method is fitted once for each fold, without its rows, and is then scored on them.

    Attributes:
        values: what is given, as `Columns.values` leaves it.
        folds: from 0; or -1 for a row that is never held out.
        kept: whether the final density may be built from the row.
        floors: for each factor of the space, the least width of a peak.
        coarse: whether programs are sized by the `rounded` count of rows, so that tables of other
            lengths share them. Checkpoints of `learn_density` rest on the exact count.
    """

    symmetry: Symmetry
    columns: Columns
    floors: Float[np.ndarray, " factors"]
    points: Float[np.ndarray, "n *point"]
    values: Float[np.ndarray, "n columns"]
    weights: Weights
    folds: Int[np.ndarray, " n"]
    kept: Bool[np.ndarray, " n"]
    coarse: bool = False

    @staticmethod
    def of(
        symmetry: Symmetry,
        columns: Columns,
        points: Float[np.ndarray, "n *point"],
        values: Float[np.ndarray, "n columns"],
        weights: Weights,
        folds: Int[np.ndarray, " n"],
    ) -> "Sample":
        """With every row kept, and the floors that the points call for."""
        floors = np.array([factor.floor for factor in factors(symmetry.space, points)])
        kept = np.ones(len(points), bool)
        return Sample(symmetry, columns, floors, points, values, weights, folds, kept)

    def contexts(self, rows: Rows) -> np.ndarray | None:
        """What a model is called with, for these rows."""
        return self.columns.context(self.values[rows])

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Any) -> "Sample":
        names = "points", "values", "weights", "folds", "kept"
        return dataclasses.replace(self, **{name: getattr(self, name)[rows] for name in names})

    @property
    def space(self) -> Any:
        return self.symmetry.space

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    @property
    def held(self) -> "Sample":
        return self[self.folds >= 0]

    @property
    def counts(self) -> Weights:
        """The weights, scaled to add up to the number of equal rows that they are worth."""
        return self.weights * (self.weights.sum() / np.square(self.weights).sum())

    def crossed(self, scores: Callable[[Weights], Scores]) -> Scores:
        """Each row's score under mixing weights that were fitted to the other folds' counts."""
        parts = self.folds if self.fold_count > 1 else np.arange(len(self)) % 2
        found = np.zeros(len(self))
        for part in np.unique(parts):
            found[parts == part] = scores(self.counts * (parts != part))[parts == part]
        return found

    def at_most(self, count: int, rng: np.random.Generator) -> "Sample":
        # Rows that are there only to check keep a quarter of the places, if they can fill them.
        favour = max(self.kept.sum() / (3 * max((~self.kept).sum(), 1)), 1)
        claims = self.weights * np.where(self.kept, 1, favour)
        rows, weights = thinned(self.weights, count, rng, claims)
        return dataclasses.replace(self[rows], weights=weights)


def rounded(rows: float) -> int:
    """The nearest power of 2, by ratio."""
    return 2 ** round(np.log2(rows))


def thinned(
    weights: Weights, count: int, rng: np.random.Generator, claims: Weights | None = None
) -> tuple[Rows, Float[np.ndarray, " m"]]:
    """``count`` rows at most, with weights that keep every sum's expectation.

    A row's chance follows its claim, by default its weight, and the largest are certain
    (Fearnhead and Clifford 2003).
    """
    claims = weights if claims is None else claims
    if len(rows := np.flatnonzero(claims > 0)) <= count:
        return rows, weights[rows]
    rising = np.sort(claims[rows])
    # If the k largest are certain, the rest share what is left.
    factor = np.max((count - np.arange(count)) / np.cumsum(rising)[::-1][:count])
    chances = np.minimum(factor * claims, 1)
    # In a table's own order, even steps could fall in step with a period of its rows.
    order = rng.permutation(len(chances))
    ends = np.floor(np.cumsum(chances[order]) + rng.random())
    rows = np.sort(order[np.diff(ends, prepend=0) > 0])[:count]
    return rows, weights[rows] / chances[rows]


def by_weight(weights: Weights, count: int, rng: np.random.Generator) -> Rows:
    """``count`` rows in a random order, each as often as its weight says, to the nearest one."""
    order = rng.permutation(len(weights))
    ends = np.cumsum(weights[order], dtype=float)
    return order[np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count)]


def assign_folds(groups: Int[np.ndarray, " n"], rng: np.random.Generator) -> Int[np.ndarray, " n"]:
    """Whole groups, numbered from 0, into folds of about one size."""
    sizes = np.bincount(groups)
    order = rng.permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    folds, totals = np.zeros(len(sizes), int), np.zeros(FOLDS)
    for group in order[:1000]:
        folds[group] = totals.argmin()
        totals[folds[group]] += sizes[group]
    folds[order[1000:]] = np.arange(len(order[1000:])) % FOLDS
    return folds[groups]
