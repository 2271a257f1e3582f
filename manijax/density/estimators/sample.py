"""The rows that a density is fitted to, and the folds that check it."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Bool, Float, Int

from manijax._core.arrays import at_least
from manijax.density.estimators import checks, scales
from manijax.density.estimators.covariates import Covariates
from manijax.density.estimators.resampling import Rows, Weights, effective_counts, thinned
from manijax.density.estimators.symmetry import FactorSymmetry
from manijax.evaluation import group_k_fold
from manijax.geometry.coordinates.protocol import HostPoints

# The nats, over all held-out rows, that a sharper fit must gain. Less is taken for chance.
EVIDENCE = 2.0
# A part of a mixture with a smaller share is not worth its time.
LEAST_SHARE = 0.02
# The rows that kernels stand on and that check the fits. Time grows with their square.
_CORE_ROWS = 24_000
Scores = Float[np.ndarray, " n"]


def deal_folds(groups: np.ndarray, seed: int) -> Int[np.ndarray, " n"]:
    at_least(0, seed=seed)
    at_least(5, rows=len(groups))
    if (groups == groups[0]).all():
        raise ValueError(
            "all rows are in one group, so none can be held out: give 2 groups or more"
        )
    return group_k_fold(groups, rng=np.random.default_rng(seed))


def fitting_rng(seed: int) -> np.random.Generator:
    """Not the stream that dealt the folds, whose order a thinning would fall in step with."""
    return np.random.default_rng([seed, 1])


@dataclass(frozen=True)
class Sample:
    """Rows in folds. A fit is made without each fold in turn, and is then scored on it.

    Attributes:
        floors: for each block of the space's coordinates, the least bandwidth or scale.
        values: of the covariates.
        folds: from 0; or -1 for a row that is never held out.
    """

    symmetry: FactorSymmetry
    covariates: Covariates
    floors: Float[np.ndarray, " blocks"]
    points: HostPoints
    values: Float[np.ndarray, "n columns"]
    weights: Weights
    folds: Int[np.ndarray, " n"]

    @staticmethod
    def of(
        symmetry: FactorSymmetry,
        covariates: Covariates,
        points: HostPoints,
        values: Float[np.ndarray, "n columns"],
        weights: Weights,
        folds: Int[np.ndarray, " n"],
    ) -> "Sample":
        """With the floors that the points call for."""
        floors = np.array(list(map(scales.floor, scales.blocks_of(symmetry.space, points))))
        return Sample(symmetry, covariates, floors, points, values, weights, folds)

    @staticmethod
    def of_points(
        points: ArrayLike,
        space: Any,
        weights: ArrayLike | None,
        groups: ArrayLike | None,
        seed: int,
    ) -> "Sample":
        """Checked and dealt into folds, with no covariates and no symmetry."""
        x = checks.finite_points_on(space, points)
        counts = checks.row_weights(weights, len(x))
        used = counts > 0
        folds = deal_folds(checks.row_groups(groups, len(x))[used], seed)
        values = np.zeros((len(folds), 0), np.float32)
        return Sample.of(FactorSymmetry(space), Covariates(), x[used], values, counts[used], folds)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Any) -> "Sample":
        names = "points", "values", "weights", "folds"
        return dataclasses.replace(self, **{name: getattr(self, name)[rows] for name in names})

    @property
    def space(self) -> Any:
        return self.symmetry.space

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    @property
    def held(self) -> "Sample":
        """The rows that some fit is scored on."""
        return self[self.folds >= 0]

    @property
    def is_trained_on(self) -> Bool[np.ndarray, " n"]:
        """Whether some fit sees each row. A lone fold is a validation set, which none does."""
        return (self.folds < 0) | (self.fold_count > 1)

    @property
    def counts(self) -> Weights:
        return effective_counts(self.weights)

    def contexts(self, rows: Rows) -> Float[np.ndarray, "m columns"] | None:
        """What a conditional density is called with, for these rows."""
        return self.values[rows] if self.covariates.sizes else None

    def cross_fitted(self, scores: Callable[[Weights], Scores]) -> Scores:
        """Each row's score under mixing weights that were fitted to the other folds' counts."""
        parts = self.folds if self.fold_count > 1 else np.arange(len(self)) % 2
        found = np.zeros(len(self))
        for part in np.unique(parts):
            found[parts == part] = scores(self.counts * (parts != part))[parts == part]
        return found

    def at_most(self, count: int, rng: np.random.Generator) -> "Sample":
        """Thinned to so many rows. A validation set keeps a quarter of them, if it has as many."""
        trained = self.is_trained_on
        favour = max(trained.sum() / (3 * max((~trained).sum(), 1)), 1)
        claims = self.weights * np.where(trained, 1, favour)
        rows, weights = thinned(self.weights, count, rng, claims)
        return dataclasses.replace(self[rows], weights=weights)

    def core(self, rng: np.random.Generator) -> "Sample":
        """As many rows as kernels can stand on, with some of each fold."""
        core = self.at_most(int(_CORE_ROWS / np.sqrt(self.symmetry.order)), rng)
        if len(np.unique(core.held.folds)) < self.fold_count or len(np.unique(core.folds)) < 2:
            raise ValueError("nearly all the rows, or all the weight, are in one group: split it")
        return core
