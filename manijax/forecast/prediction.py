"""Forecasts in the world frame."""

import itertools
import logging
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from manijax._core.arrays import at_least
from manijax.data import DataError, Trajectory, resample
from manijax.data.trajectory import MAX_POSES, count_ticks, interpolate, period, unbroken
from manijax.data.windows import long_enough, window_starts
from manijax.density import credible_radius_deg
from manijax.forecast.model import Forecaster
from manijax.forecast.twists import Twists, in_chunks, step_twists, take
from manijax.geometry import se3

log = logging.getLogger("manijax")


@jax.jit
def _poses(model: Forecaster, past: Float[Array, "batch steps 6"]) -> Float[Array, "batch n 4 4"]:
    # Rounding grows along a long chain of steps, and the projection removes it.
    return se3.project(model(past))


def predict(model: Forecaster, past: Twists) -> Float[Array, "batch n 4 4"]:
    # One compilation then serves before and after the density is learned.
    bare = jax.tree.map(lambda leaf: leaf, model)
    bare.density = bare.widening = bare.baseline_spread = None
    return _poses(bare, past)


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


@dataclass(frozen=True)
class _Origins:
    """The windows that forecasts start from, and which of their steps are wanted."""

    twists: np.ndarray
    starts: Int[np.ndarray, " windows"]
    poses: Float[np.ndarray, "windows 4 4"]
    steps: slice
    times: Float[np.ndarray, " windows*steps"]

    def map(self, model: Forecaster, function: Callable[[Twists, Array], Array]) -> np.ndarray:
        """``function(past, predicted)`` for each window. One window is not padded to a chunk."""

        def run(starts: np.ndarray) -> Array:
            past = take(self.twists, starts, model.history - 1)
            return function(past, predict(model, past))

        return (
            np.asarray(run(self.starts)) if len(self.starts) == 1 else in_chunks(run, self.starts)
        )


def _last(model: Forecaster, trajectory: Trajectory) -> _Origins:
    last = unbroken(trajectory, model.rate)[-1]
    if (count := count_ticks(last, model.rate)) < model.history:
        where = (
            "it gives" if len(last) == len(trajectory) else "the stretch after its last gap gives"
        )
        cause = f"the history needs {model.history} poses at {model.rate:g} Hz, and {where} {count}"
        raise DataError(trajectory.name, f"too short: {cause}")
    times = last.times[-1] + np.arange(1 - model.history, model.horizon + 1) / model.rate
    twists = step_twists([Trajectory(t := times[: model.history], interpolate(last, t))])
    return _Origins(twists, np.zeros(1, int), last.poses[-1:], slice(None), times[model.history :])


def _every(model: Forecaster, trajectory: Trajectory) -> _Origins:
    stretches = resampled(trajectory, model.rate, model.history)
    starts = window_starts(stretches, model.history)
    now = starts + model.history - 1
    times = np.concatenate([stretch.times for stretch in stretches])[now]
    poses = np.concatenate([stretch.poses for stretch in stretches])[now]
    later = times + model.horizon / model.rate
    return _Origins(step_twists(stretches), starts, poses, slice(-1, None), later)


@dataclass(frozen=True, eq=False)
class Forecast(Trajectory):
    """Predicted poses, with what was asked for of their rotations' uncertainty.

    Attributes:
        radius_deg: the angle around each predicted rotation that holds 90% of its density.
        samples: world-frame rotations, drawn for each time on its own. They are not paths.
    """

    radius_deg: Float[np.ndarray, " n"] | None = None
    samples: Float[np.ndarray, "samples n 3 3"] | None = None


def forecast(
    model: Forecaster,
    trajectory: Trajectory,
    *,
    rolling: bool = False,
    radius: bool = False,
    samples: int = 0,
    seed: int = 0,
) -> Forecast:
    """The poses of one horizon past the trajectory's end.

    With ``rolling``: for every moment with enough history, the pose predicted one horizon later,
    stamped with that later time. ``radius`` and ``samples`` ask for the uncertainty too.
    """
    at_least(0, samples=samples, seed=seed)
    at = (_every if rolling else _last)(model, trajectory)
    if samples * len(at.times) > MAX_POSES:
        raise ValueError(f"{samples:,} samples of {len(at.times):,} poses exceed {MAX_POSES:,}")
    keys = (jax.random.fold_in(jax.random.key(seed), k) for k in itertools.count())

    def draw(past: Twists, predicted: Array) -> Float[Array, "windows steps samples 3 3"]:
        drawn = model.distribution(past, predicted, at.steps).sample(next(keys), (samples,))
        return jnp.moveaxis(drawn, 0, 2)

    def reach(past: Twists, predicted: Array) -> Float[Array, "windows steps"]:
        around, count = model.distribution(past, predicted, at.steps), 255 if rolling else 2047
        return credible_radius_deg(around, jax.random.key(0), 0.9, around.frame, count)

    poses = at.poses[:, None] @ at.map(model, lambda _, predicted: predicted[:, at.steps])
    drawn = None
    if samples:
        drawn = at.poses[:, None, None, :3, :3] @ at.map(model, draw)
        drawn = drawn.reshape(-1, samples, 3, 3).swapaxes(0, 1)
    radii = at.map(model, reach).ravel() if radius else None
    return Forecast(at.times, poses.reshape(-1, 4, 4), trajectory.name, radii, drawn)
