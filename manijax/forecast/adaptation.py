"""Regions that follow a forecaster's own past errors.

After Gibbs and Candès (2021): a miss widens the region nine times as much as a hit narrows it,
so that in the long run one forecast in ten misses, whatever the data.
"""

import math
from collections import deque

import jax
import numpy as np
from jaxtyping import Float

from manijax.data.windows import SLACK, Motion, Moves, Rows, Window
from manijax.forecast.arrays import lengths, offsets
from manijax.forecast.model import Forecaster, at_each
from manijax.forecast.predictor import Outlook, Predictor
from manijax.forecast.spread import MASS

_NARROWEST, _WIDEST = 0.2, 1000.0


class Widening:
    """The four factors of `Outlook.widened`.

    If the errors change shape, a ball and an ellipsoid need different factors to hold 90%.
    """

    def __init__(self, model: Forecaster, ahead: float) -> None:
        if not model.whole_pose:
            raise ValueError("a model from manijax 0.1 cannot adapt: fit it again")
        if not ahead > 0:
            raise ValueError("to adapt, the time ahead must be positive")
        # Forecasts that overlap in time miss together, so they share one step.
        self._step = 0.3 / max(ahead * model.rate, 5)
        self.factors = [1.0] * 4

    def _next(self, factor: float, ratio: float) -> float:
        # A gross miss counts for more, so that a region a hundred times too small recovers soon.
        change = MASS * max(math.log(ratio), 1) if ratio > 1 else MASS - 1
        return min(max(factor * math.exp(self._step * change), _NARROWEST), _WIDEST)

    def see(self, ratios: list[float]) -> None:
        """Learn from an error, given in units of each region that was stated."""
        self.factors = list(map(self._next, self.factors, ratios))


def factors_along(
    model: Forecaster, motion: Motion, rows: Rows, ahead: float, method: str = "model"
) -> Float[np.ndarray, "windows 4"]:
    """The factors at each moment of one trajectory, from the errors that are known by then."""
    widening, times = Widening(model, ahead), np.array([ahead])

    def measure(predictor: Predictor, window: Window, places: np.ndarray) -> np.ndarray:
        seen = jax.device_get(predictor.outlook(window, times, method))
        return missed_by(seen, motion.future(rows[places], times))

    ratios, known = at_each(model, motion, rows, measure).tolist(), motion.later(rows, ahead)
    # The truth of a forecast that ends in a gap is never seen.
    arrives = motion.times[known] - motion.times[rows] >= ahead * (1 - SLACK)
    due = deque(np.flatnonzero(arrives))
    factors: list[list[float]] = []
    for row in rows:
        while due and known[due[0]] <= row:
            k = due.popleft()
            widening.see([ratio / factor for ratio, factor in zip(ratios[k], factors[k])])
        factors.append(widening.factors)
    return np.array(factors)


def missed_by(outlook: Outlook, true: Moves) -> Float[np.ndarray, "windows 4"]:
    """The error at the first time, in units of each block's radius, then of its ellipsoid."""
    errors, scale = offsets(outlook.move, true)[:, 0], outlook.scale[:, 0].astype(float)
    parts, rows = errors.reshape(-1, 2, 3), scale.reshape(-1, 2, 3, 6)
    squares = np.vecdot(parts, np.linalg.solve(rows @ rows.mT, parts[..., None])[..., 0])
    return np.c_[lengths(errors) / outlook.reach[:, 0], np.sqrt(squares) / outlook.edge[:, None]]
