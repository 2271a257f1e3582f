"""Regions that follow a forecaster's own errors along a recording, as they come to be known."""

from collections import deque

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from manijax._core.batches import in_batches
from manijax.forecast import serving
from manijax.forecast.compiled import BATCH
from manijax.forecast.model import Forecaster
from manijax.forecast.prediction import Factors
from manijax.forecast.predictor import METHODS, Ahead, Predictor
from manijax.forecast.relative_poses import RelativePoses, to_matrices
from manijax.forecast.windows import SLACK, Motion, Rows, Window

# For each of `METHODS`, the `Factors` at each moment.
AllFactors = Float[np.ndarray, "windows methods 4"]


def no_factors(windows: int) -> AllFactors:
    return np.ones((windows, len(METHODS), 4), np.float32)


def error_ratios(
    predictor: Predictor, window: Window, ahead: Ahead, true: RelativePoses, factors: Factors
) -> Factors:
    return predictor.predict(window, ahead, factors).error_ratios(to_matrices(true[:, -1]))


def _ratios_by_method(
    predictor: Predictor, window: Window, ahead: Ahead, true: RelativePoses
) -> AllFactors:
    ratios = predictor.each_method(
        lambda method, factors: error_ratios(method, window, ahead, true, factors),
        no_factors(len(true)),
    )
    return jnp.stack([ratios[method] for method in METHODS], 1)  # type: ignore[return-value]


def factors_along(model: Forecaster, motion: Motion, rows: Rows, ahead: float) -> AllFactors:
    """At each moment, from the errors that are known by then. Each recording starts afresh."""
    adaptive = model.adaptation(ahead)
    times = np.array([ahead])

    def measure(batch: Rows) -> AllFactors:
        true = motion.future(batch, times)
        return serving.run(model, _ratios_by_method, motion, batch, np.float32(times), true)

    ratios = in_batches(measure, rows, size=BATCH)
    known = motion.shifted(rows, ahead)
    # The truth of a forecast that ends in a gap is never seen.
    arrives = motion.times[known] - motion.times[rows] >= ahead * (1 - SLACK)
    factors = np.ones(ratios.shape)
    starts = np.flatnonzero(np.diff(motion.recording[rows])) + 1
    for moments in np.split(np.arange(len(rows)), starts):
        due = deque(moments[arrives[moments]])
        current = np.ones(ratios.shape[1:])
        for moment in moments:
            while due and known[due[0]] <= rows[moment]:
                earlier = due.popleft()
                current = adaptive.updated(current, ratios[earlier] / factors[earlier])
            factors[moment] = current
    return factors.astype(np.float32)
