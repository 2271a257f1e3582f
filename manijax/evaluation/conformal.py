"""Conformal calibration: regions that hold what they state, by the errors on held-out rows.

A score says how badly a row was predicted, such as its error over the model's scale. If a new row
is exchangeable with n held-out ones, its score is below the k-th smallest of theirs with chance
k / (n + 1). Split conformal calibration reads that rule both ways, and interpolates.
"""

import numpy as np
from jaxtyping import ArrayLike, Float

Weights = Float[np.ndarray, " n"]
# The log of a usual error over its 90% region, if that is calibrated.
_USUAL = -0.8
# Errors of exactly 0 would narrow a region without end.
_NARROWEST = 0.05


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


class AdaptiveConformal:
    """Factors on the sizes of 90% regions, which follow the errors as they come to be known.

    A factor's log has two terms. The level is the running mean of the errors' logs, which soon
    finds their size. The offset rises nine times as much after a miss as it falls after a hit, so
    one in ten misses whether or not the rows are exchangeable (Gibbs and Candès 2021). The steps
    of both shrink as errors are counted, and grow again after a wide miss.

    Args:
        shape: that of the regions, each of which adapts on its own.
        groups: how many kinds of row have a level of their own. They share the offset.
        step: the offset's first step. A larger one holds 90% sooner, with less steady regions.
        overlap: how many errors in a row are so alike that they count as one.
    """

    def __init__(
        self, shape: tuple[int, ...] = (), *, groups: int = 1, step: float = 0.6, overlap: float = 1
    ) -> None:
        self._step = step
        self._overlap = overlap
        self._levels = np.zeros((groups, *shape))
        self._counts = np.zeros((groups, *shape))
        self._offset = np.zeros(shape)

    @property
    def factors(self) -> Float[np.ndarray, "groups *shape"]:
        """For the next row of each group."""
        return np.exp(self._levels + self._offset)

    def update(
        self, ratios: Float[ArrayLike, "*shape"], stated: Float[ArrayLike, "*shape"], group: int = 0
    ) -> None:
        """Learn from errors of ``ratios`` times the regions before any factor. NaN is passed over.

        ``stated`` are the factors that the row was given, which later errors may have changed.
        """
        ratios = np.asarray(ratios, float)
        is_miss = ratios > stated
        is_counted = np.isfinite(ratios) & (is_miss | np.greater(stated, _NARROWEST))
        weight = is_counted / self._overlap
        ratios = np.where(is_counted, ratios + 1e-30, 1)

        # The calibration counts as 5 errors for the level, and as 30 for the offset.
        surprise = np.clip(np.log(ratios) - _USUAL - self._levels[group], -2, 4)
        rise = weight * surprise / (self._counts[group] + 5)
        self._levels[group] += rise
        self._offset += weight * (is_miss - 0.1) * self._step / (1 + self._counts.sum(0) / 30)
        # Both terms answer a gross change. A large offset gives way as the level catches up.
        excess = self._offset - self._offset.clip(-1.2, 1.2)
        self._offset -= np.clip(rise, np.minimum(excess, 0), np.maximum(excess, 0))
        # A miss by eight times its region halves the trust in all earlier errors.
        trust = np.maximum(ratios / stated, 1) ** (-weight / 3)
        self._counts[group] = trust * (self._counts[group] + weight)
