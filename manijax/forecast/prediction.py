"""Forecasts in the world frame."""

import logging

import jax
import numpy as np
from jaxtyping import Array, Float

from manijax.data import DataError, Trajectory, resample
from manijax.data.trajectory import count_ticks, interpolate, period, unbroken
from manijax.data.windows import long_enough, window_starts
from manijax.forecast.model import Forecaster
from manijax.forecast.twists import in_chunks, step_twists, take
from manijax.geometry import se3

log = logging.getLogger("manijax")


@jax.jit
def predict(model: Forecaster, past: Float[Array, "batch steps 6"]) -> Float[Array, "batch n 4 4"]:
    # Rounding grows along a long chain of steps, and the projection removes it.
    return se3.project(model(past))


def usable(trajectory: Trajectory, rate: float, length: int) -> list[Trajectory]:
    """`long_enough`, saying what it leaves out and what it will have to make up."""
    stretches = long_enough(trajectory, rate, length)
    if gaps := len(unbroken(trajectory, rate)) - 1:
        unused = len(trajectory) - sum(map(len, stretches))
        text = "%s: split at %d gap(s), leaving %d pose(s) in stretches too short to use"
        log.warning(text, trajectory.name, gaps, unused)
    if period(trajectory) * rate > 1.5:
        text = "%s: has %.3g poses a second, so most poses at %g Hz are interpolated"
        log.warning(text, trajectory.name, 1 / period(trajectory), rate)
    return stretches


def resampled(trajectory: Trajectory, rate: float, length: int) -> list[Trajectory]:
    """The usable stretches, at ``rate``."""
    usable(trajectory, rate, length)
    return [stretch for stretch in resample(trajectory, rate) if len(stretch) >= length]


def forecast(model: Forecaster, trajectory: Trajectory, *, rolling: bool = False) -> Trajectory:
    """The poses of one horizon past the trajectory's end.

    With ``rolling``: for every moment with enough history, the pose predicted one horizon later,
    stamped with that later time.
    """
    return _rolling(model, trajectory) if rolling else _continuation(model, trajectory)


def _continuation(model: Forecaster, trajectory: Trajectory) -> Trajectory:
    last = unbroken(trajectory, model.rate)[-1]
    if (count := count_ticks(last, model.rate)) < model.history:
        where = (
            "it gives" if len(last) == len(trajectory) else "the stretch after its last gap gives"
        )
        cause = f"the history needs {model.history} poses at {model.rate:g} Hz, and {where} {count}"
        raise DataError(trajectory.name, f"too short: {cause}")
    times = last.times[-1] + np.arange(1 - model.history, model.horizon + 1) / model.rate
    history = Trajectory(times[: model.history], interpolate(last, times[: model.history]))
    ahead = np.asarray(predict(model, step_twists([history])[None]))[0]
    return Trajectory(times[model.history :], last.poses[-1] @ ahead, trajectory.name)


def _rolling(model: Forecaster, trajectory: Trajectory) -> Trajectory:
    stretches = resampled(trajectory, model.rate, model.history)
    twists, starts = step_twists(stretches), window_starts(stretches, model.history)
    ahead = in_chunks(lambda s: predict(model, take(twists, s, model.history - 1))[:, -1], starts)
    now = starts + model.history - 1
    times = np.concatenate([stretch.times for stretch in stretches])[now]
    poses = np.concatenate([stretch.poses for stretch in stretches])[now]
    return Trajectory(times + model.horizon / model.rate, poses @ ahead, trajectory.name)
