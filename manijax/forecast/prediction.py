"""Forecasts of a trajectory, in the world frame."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float

from manijax._core.arrays import at_least
from manijax._core.errors import DataError
from manijax.data.trajectory import MAX_POSES, Trajectory, rigid
from manijax.data.windows import SLACK, Motion, Rows, Window
from manijax.forecast.adaptation import factors_along
from manijax.forecast.arrays import angle_deg
from manijax.forecast.model import (
    Forecaster,
    at_each,
    checked,
    lacking,
    motion_of,
    serving,
    span,
    stated,
    steps_ahead,
)
from manijax.forecast.predictor import Predictor
from manijax.forecast.recordings import duration, log, stretches_of, usable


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
        unfamiliar: whether each pose was forecast from motion unlike the training data's, or
            from poses that are too sparse, follow a dropout, or lack their positions.
    """

    radius_deg: Float[np.ndarray, " n"] | None = None
    samples: Float[np.ndarray, "samples n 3 3"] | None = None
    radius_m: Float[np.ndarray, " n"] | None = field(default=None, kw_only=True)
    covariance: Float[np.ndarray, "n 6 6"] | None = field(default=None, kw_only=True)
    paths: Float[np.ndarray, "samples n 4 4"] | None = field(default=None, kw_only=True)
    unfamiliar: Bool[np.ndarray, " n"] | None = field(default=None, kw_only=True)


def _last_stretch(model: Forecaster, trajectory: Trajectory) -> Trajectory:
    last = stretches_of(trajectory, model.gap, model.signals)[-1]
    if duration(last) < span(model) * (1 - SLACK):
        where = "it has" if len(last) == len(trajectory) else "the stretch after its last gap has"
        cause = f"the history needs {span(model):g} s, and {where} {duration(last):.4g} s"
        raise DataError(trajectory.name, f"too short: {cause}")
    return last


def warn_of_fallbacks(model: Forecaster, motion: Motion, rows: Rows, name: str) -> None:
    fallen = rows[serving(model, motion, rows) > 0]
    unheard = np.count_nonzero(~motion.has_signals(fallen, span(model)))
    causes = {
        "lack a signal": unheard,
        "have sparser poses than the training files": len(fallen) - unheard,
    }
    for cause, count in causes.items():
        if count:
            text = "%s: %d of %d window(s) %s, so a simpler method forecasts from them"
            log.warning(text, name, count, len(rows), cause)


def warn_if_unfamiliar(unfamiliar: Bool[np.ndarray, " windows"], name: str) -> None:
    if unfamiliar.mean() > 0.05:
        text = "%s: %d of %d window(s) are unlike the training data, so their errors may be larger"
        log.warning(f"{text} than stated", name, unfamiliar.sum(), len(unfamiliar))


def forecast(
    model: Forecaster,
    trajectory: Trajectory,
    *,
    rolling: bool = False,
    radius: bool = False,
    samples: int = 0,
    seed: int = 0,
    ahead: float | None = None,
    adapt: bool = False,
) -> Forecast:
    """The poses of one horizon past the trajectory's end.

    Args:
        rolling: give instead, for every moment with enough history, the pose predicted one horizon
            later, stamped with that later time. Moments are the poses nearest to the model's rate.
        radius: give the radii and the covariance too.
        samples: how many paths to draw.
        ahead: predict for this many seconds later alone, up to the horizon.
        adapt: widen or narrow each rolling forecast's uncertainty by the errors seen before it.
    """
    at_least(0, samples=samples, seed=seed)
    seconds = checked(model, ahead)
    if adapt and not rolling:
        raise ValueError("only a rolling forecast has past errors to adapt to")
    times = np.array([seconds]) if rolling or ahead is not None else steps_ahead(model)
    if rolling:
        (stretches,) = usable([trajectory], span(model), model.rate, model.gap, model.signals)
    else:
        stretches = [_last_stretch(model, trajectory)]
    motion = motion_of(model, stretches, from_end=not rolling)
    rows = motion.moments(span(model), 0, model.rate) if rolling else motion.last[-1:]
    if not len(rows):
        raise DataError(trajectory.name, f"too short: the history needs over {span(model):g} s")
    if samples * len(rows) * len(times) > MAX_POSES:
        count = len(rows) * len(times)
        raise ValueError(f"{samples:,} samples of {count:,} poses exceed {MAX_POSES:,}")
    warn_of_fallbacks(model, motion, rows, trajectory.name)
    factors = factors_along(model, motion, rows, seconds) if adapt else np.ones((len(rows), 4))

    def answer(predictor: Predictor, window: Window, places: np.ndarray) -> dict[str, Any]:
        seen = jax.device_get(predictor.outlook(window, times, radius=radius, once=not rolling))
        seen = seen.widened(factors[places])
        seen = stated(model, seen) if radius else seen
        found = {"pose": seen.pose, "unfamiliar": seen.unfamiliar}
        if radius:
            found |= {"reach": seen.reach, "covariance": seen.covariance}
        if samples:
            found["paths"] = predictor.paths(window, times, seen, (seed, int(places[0])), samples)
        return found

    found = at_each(model, motion, rows, answer)
    if model.whole_pose:
        found["unfamiliar"] = found["unfamiliar"] | lacking(model, motion, rows)
    warn_if_unfamiliar(found["unfamiliar"], trajectory.name)
    now, more = rigid(motion.rotations[rows], motion.totals[rows, :3])[:, None], {}
    if radius:
        more["radius_deg"] = angle_deg(found["reach"][..., 1].ravel())
    if samples:
        paths = (now[:, None] @ found["paths"]).reshape(-1, samples, 4, 4).swapaxes(0, 1)
        more["samples"] = paths[..., :3, :3]
    if model.whole_pose:
        more["unfamiliar"] = np.repeat(found["unfamiliar"], len(times))
        if radius:
            more["radius_m"] = found["reach"][..., 0].ravel()
            more["covariance"] = found["covariance"].reshape(-1, 6, 6)
        if samples:
            more["paths"] = paths
    stamps, poses = motion.stamps[rows, None] + times, now @ found["pose"]
    return Forecast(stamps.ravel(), poses.reshape(-1, 4, 4), trajectory.name, **more)
