"""Conformal calibration: regions that hold what they state, by the errors on held-out rows.

A score says how badly a row was predicted, such as its error over the model's scale. If a new row
is exchangeable with n held-out ones, its score is below the k-th smallest of theirs with chance
k / (n + 1). Split conformal calibration reads that rule both ways, and interpolates.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import ArrayLike, Float

Weights = Float[np.ndarray, " n"]


def _levels(
    held: Float[np.ndarray, " n"], weights: Weights | None
) -> tuple[Float[np.ndarray, " n"], Float[np.ndarray, " n"]]:
    """The sorted scores, and the chance that a new row of mean weight is below each."""
    if not len(held):
        raise ValueError("calibration needs one held-out score or more")
    order = np.argsort(held)
    weights = np.ones(len(held)) if weights is None else np.asarray(weights, float)[order]
    return held[order], np.cumsum(weights) / (weights.sum() + weights.mean())


def conformal_quantile(
    scores: Float[ArrayLike, "n *batch"], mass: float = 0.9, *, weights: Weights | None = None
) -> Float[np.ndarray, "*batch"]:
    """What a new row's score stays below with chance ``mass``, from held-out rows' scores.

    With fewer than ``mass / (1 - mass)`` rows this is their largest, which holds less.
    """
    if not 0 < mass < 1:
        raise ValueError(f"mass must be between 0 and 1, got {mass}")

    def quantile(held: Float[np.ndarray, " n"]) -> float:
        ordered, levels = _levels(held, weights)
        return np.interp(mass, levels, ordered)

    return np.apply_along_axis(quantile, 0, np.asarray(scores, float))


def conformal_rank(
    held: Float[ArrayLike, " n"],
    scores: Float[ArrayLike, "*batch"],
    *,
    weights: Weights | None = None,
) -> Float[np.ndarray, "*batch"]:
    """For each of ``scores``, the chance that a new row's is lower: 1 minus its conformal p-value.

    Past the largest of the ``held`` scores it rises toward 1, so that outliers keep their order.
    """
    ordered, levels = _levels(np.asarray(held, float), weights)
    scores = np.asarray(scores, float)
    beyond = np.maximum(scores - ordered[-1], 0)
    return np.interp(scores, ordered, levels) + (1 - levels[-1]) * (1 - 1 / (1 + beyond))


@dataclass(frozen=True)
class AdaptiveConformal:
    """Factors on a region's size that follow its past errors, after Gibbs and Candès (2021).

    At a ``mass`` of 0.9, a miss widens the region nine times as much as a hit narrows it. So in
    the long run one in ten misses, whether or not the rows are exchangeable.

    Attributes:
        step: how far one error moves the log of a factor.
        least, most: the bounds of a factor.
    """

    step: float
    mass: float = 0.9
    least: float = 0.2
    most: float = 1000.0

    def updated(
        self, factors: Float[np.ndarray, "*batch"], ratios: Float[np.ndarray, "*batch"]
    ) -> Float[np.ndarray, "*batch"]:
        """After errors of ``ratios`` times the regions that were stated for them."""
        # A gross miss counts for more, so that a region a hundred times too small recovers soon.
        miss = self.mass * np.log(np.maximum(ratios, np.e))
        change = np.where(ratios > 1, miss, self.mass - 1)
        return np.clip(factors * np.exp(self.step * change), self.least, self.most)
