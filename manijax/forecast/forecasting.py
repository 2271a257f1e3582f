"""Forecasts of a trajectory, in the world frame."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool, Float

from manijax._core.arrays import at_least
from manijax._core.batches import in_batches
from manijax._core.errors import DataError
from manijax._core.progress import doing, reporting
from manijax.data.trajectory import MAX_POSES, Trajectory
from manijax.forecast import serving
from manijax.forecast.adaptation import factors_along
from manijax.forecast.compiled import BATCH
from manijax.forecast.model import Forecaster
from manijax.forecast.prediction import NO_FACTORS, Factors
from manijax.forecast.predictor import Ahead, Predictor
from manijax.forecast.recordings import duration, stretches_of, usable
from manijax.forecast.windows import SLACK, Motion, Rows, Window


@dataclass(frozen=True, eq=False)
class Forecast(Trajectory):
    """Predicted poses, with what was asked for of their uncertainty.

    Attributes:
        radius_deg: the angle around each predicted rotation that holds 90% of its density.
        samples: the rotations of ``paths``.
        radius_m: the distance around each predicted position that holds 90%.
        covariance: of the truth around each pose, in that pose's body frame: x, y, z, then the
            rotation about them in radians.
        paths: world-frame poses. Each sample is one whole path; if rolling, each time's own.
        unfamiliar: whether each pose was forecast from motion unlike the training data's (out of
            distribution), or from poses that are too sparse, follow a dropout, or lack positions.
    """

    radius_deg: Float[np.ndarray, " n"] | None = None
    samples: Float[np.ndarray, "samples n 3 3"] | None = None
    radius_m: Float[np.ndarray, " n"] | None = field(default=None, kw_only=True)
    covariance: Float[np.ndarray, "n 6 6"] | None = field(default=None, kw_only=True)
    paths: Float[np.ndarray, "samples n 4 4"] | None = field(default=None, kw_only=True)
    unfamiliar: Bool[np.ndarray, " n"] | None = field(default=None, kw_only=True)


def answers(
    predictor: Predictor,
    window: Window,
    ahead: Ahead,
    factors: Factors,
    seed: tuple[int, int] = (0, 0),
    *,
    radius: bool = True,
    samples: int = 0,
) -> dict[str, Array]:
    """Fields of a `Forecast` by window and time, with poses relative to the present one."""
    prediction = predictor.predict(window, ahead, factors)
    found = {"poses": prediction.poses}
    found["unfamiliar"] = prediction.unfamiliar[:, None].repeat(len(ahead), 1)
    if radius:
        found |= prediction.uncertainty()
    if samples:
        key = jax.random.fold_in(jax.random.key(seed[0]), seed[1])
        found["paths"] = prediction.paths(key, samples)
    return found


def _moments(model: Forecaster, trajectory: Trajectory, rolling: bool) -> tuple[Motion, Rows]:
    if not rolling:
        motion = model.motion([[model.last_stretch(trajectory)]])
        return motion, motion.last[-1:]
    motion = model.motion(usable([trajectory], model.span, model.rate, model.gap, model.signals))
    rows = motion.moments(model.span, 0, model.rate)
    if not len(rows):
        raise DataError(trajectory.name, f"too short: the history needs over {model.span:g} s")
    return motion, rows


def _final_factors(model: Forecaster, trajectory: Trajectory, times: Ahead) -> Factors:
    """From the errors along the whole trajectory."""
    stretches = stretches_of(trajectory, model.gap, model.signals)
    motion = model.motion([[s for s in stretches if duration(s) >= model.span * (1 - SLACK)]])
    return factors_along(model, motion, motion.last[-1:], times)


def forecast(
    model: Forecaster,
    trajectory: Trajectory,
    *,
    rolling: bool = False,
    radius: bool = False,
    samples: int = 0,
    seed: int = 0,
    ahead: float | None = None,
    adapt: bool = True,
    progress: bool = False,
) -> Forecast:
    """The poses of one horizon past the trajectory's end.

    Args:
        rolling: give instead, for every moment with enough history, the pose predicted one horizon
            later, stamped with that later time. Moments are the poses nearest to the model's rate.
        radius: give the radii and the covariance too.
        samples: how many paths to draw.
        ahead: predict for this many seconds later alone, up to the horizon.
        adapt: widen or narrow each forecast's uncertainty by the errors known at its time.
        progress: say on standard error how far it has come.
    """
    at_least(0, samples=samples, seed=seed)
    times = np.array([model.seconds_ahead(ahead)])
    if ahead is None and not rolling:
        times = np.arange(1, model.horizon + 1) / model.rate
    motion, rows = _moments(model, trajectory, rolling)
    count = len(rows) * len(times)
    if samples * count > MAX_POSES:
        raise ValueError(f"{samples:,} samples of {count:,} poses exceed {MAX_POSES:,}")
    serving.warn_of_fallbacks(model, motion, rows, trajectory.name)
    size = min(BATCH, MAX_POSES // max(samples, 1)) if rolling else 1

    with reporting(progress), doing("forecasting") as stage:
        if not (adapt and (radius or samples)):
            factors = np.broadcast_to(NO_FACTORS, (len(rows), 2, len(times), 4))
        elif rolling:
            factors = factors_along(model, motion, rows, times)
        else:
            factors = _final_factors(model, trajectory, times)

        def answer(places: Rows) -> dict[str, Any]:
            stage.update(f"{places[0]:,} of {len(rows):,} windows")
            batch_seed = np.array([seed % 2**32, places[0] // size], np.uint32)
            arguments = np.float32(times), factors[places], batch_seed
            return serving.run(
                model, answers, motion, rows[places], *arguments, radius=radius, samples=samples
            )

        found = in_batches(answer, np.arange(len(rows)), size=size)

    found["unfamiliar"] |= serving.uncalibrated(model, motion, rows)[:, None]
    serving.warn_if_unfamiliar(found["unfamiliar"][:, 0], trajectory.name)
    fields = {name: array.reshape(count, *array.shape[2:]) for name, array in found.items()}
    present = motion.poses(rows).repeat(len(times), 0)
    fields["poses"] = present @ fields["poses"]
    if samples:
        fields["paths"] = present @ fields["paths"].swapaxes(0, 1)
        fields["samples"] = fields["paths"][..., :3, :3]
    return Forecast((motion.stamps[rows, None] + times).ravel(), name=trajectory.name, **fields)
