"""A fitted forecaster: its predictors, and which of them serves a moment."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray
from rich.console import RenderableType

from manijax._core.arrays import expect, matmul
from manijax.data.trajectory import Trajectory
from manijax.data.windows import SLACK, Motion, Rows, Window
from manijax.density import Placed, StudentT
from manijax.forecast.arrays import Tree, in_chunks, joined, take
from manijax.forecast.comparison import comparison
from manijax.forecast.predictor import Outlook, Predictor
from manijax.geometry import SO3, se3, so3

# Poses may be this many times farther apart than a predictor has seen.
_SPARSER = 1.75
# A single step this many times as long is a dropout.
_DROPOUT = 2.5


class _About(dict):
    """Hashable, so that a model can be an argument of a jitted function."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(json.dumps(self, sort_keys=True))


def window_of(
    times: Float[Array, " n"],
    poses: Float[Array, "n 4 4"],
    signals: Float[Array, "n signals"],
    lags: Sequence[float],
) -> Window:
    """`Motion.past` at the last pose, in JAX, and without the axis of windows."""
    rotations, ago = poses[:, :3, :3], np.array(lags, np.float32)
    areas = signals[1:] * jnp.diff(times)[:, None]
    shifts = matmul(jnp.diff(poses[:, :3, 3], axis=0), rotations[-1])
    steps = jnp.concatenate([shifts, so3.log(matmul(rotations[:-1].mT, rotations[1:])), areas], -1)
    # Each interval's share of each step. Running sums would lose too much in float32.
    ages = times[-1] - times
    overlap = jnp.minimum(ago[1:, None], ages[:-1]) - jnp.maximum(ago[:-1, None], ages[1:])
    shares = jnp.where(overlap > 0, overlap / jnp.diff(times), 0)
    means = matmul(shares, steps) / np.diff(ago)[:, None]
    return Window(means[:, :6], means[:, 6:], rotations[-1])


def chain(steps: Float[Array, "batch steps 4 4"]) -> Float[Array, "batch steps 4 4"]:
    """The pose after each step, relative to the pose before the first."""

    def advance(pose: Array, step: Array) -> tuple[Array, Array]:
        return (se3.compose(pose, step),) * 2

    start = jnp.broadcast_to(jnp.eye(4, dtype=steps.dtype), steps[:, 0].shape)
    return jax.lax.scan(advance, start, steps.swapaxes(0, 1))[1].swapaxes(0, 1)


@jax.tree_util.register_dataclass
@dataclass(eq=False, repr=False)
class Forecaster:
    """Future poses from past motion. Build one with `fit`.

    ``rich.print`` shows how it compared with the simple methods on validation data.

    Attributes:
        rate: the steps a second that it reports in.
        history, horizon: how many poses at that rate it looks back over, and forecasts.
        row_rate: the rate that the commands give to files with no time stamps.
        gap: the longest step between poses that it bridges, in seconds.
        signals: the names of those that it reads.
        positions: false if it learned from orientations alone.
        about: what it reads, what it learned from, and how it validated.
        predictors: the best first, then fallbacks that read less. The last needs poses at ``rate``
            and nothing else.
    """

    predictors: tuple[Predictor, ...]
    rate: float = field(metadata={"static": True})
    history: int = field(metadata={"static": True})
    horizon: int = field(metadata={"static": True})
    row_rate: float = field(metadata={"static": True})
    gap: float = field(metadata={"static": True})
    signals: tuple[str, ...] = field(metadata={"static": True})
    positions: bool = field(metadata={"static": True})
    about: Mapping[str, Any] = field(metadata={"static": True})
    # Whether its uncertainty is of the whole pose, and not of the rotation alone.
    whole_pose: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self.about = _About(self.about)

    def __call__(
        self,
        past: Float[Array, "batch history-1 6"],
        copy: Float[Array, "batch 2"] | None = None,
        *,
        key: PRNGKeyArray | None = None,
    ) -> Float[Array, "batch horizon 4 4"]:
        """Poses relative to the last one, from the body-frame twists of the past steps.

        Twists hold no signals, orientation or finer detail. A model that reads those answers here
        with its last fallback, and `forecast` or a `Stream` does better. ``copy`` and ``key`` have
        no effect.
        """
        return self._from_twists(past).pose

    def distribution(
        self,
        past: Float[ArrayLike, "batch history-1 6"],
        predicted: Float[Array, "batch horizon 4 4"],
        step: int | slice = slice(None),
    ) -> Placed:
        """The rotations' densities around this model's ``predicted``, at each step or at one."""
        scale = self._from_twists(past).scale[:, step, 3:, 3:]
        freedom = self.predictors[-1].blends["model"].spread.freedom  # type: ignore[attr-defined]
        around = StudentT(jnp.eye(3, dtype=scale.dtype), scale, freedom, SO3())
        return Placed(around, predicted[:, step, :3, :3], jnp.ones_like(scale[..., 0]))

    def eval(self, **attributes: Any) -> None:
        """No effect: it has one mode. With `train`, this serves code written for Flax modules."""

    train = eval

    def _from_twists(self, past: Any) -> Outlook:
        expect((self.history - 1, 6), past=past)
        return _from_twists(self, jnp.asarray(past, jnp.float32))

    def __repr__(self) -> str:
        return f"Forecaster(rate={self.rate:g}, history={self.history}, horizon={self.horizon})"

    def __rich__(self) -> RenderableType:
        return comparison(self.about) if "validation" in self.about else repr(self)


@jax.jit
def _from_twists(model: Forecaster, past: Float[Array, "batch history-1 6"]) -> Outlook:
    poses = chain(se3.exp(jnp.pad(past, ((0, 0), (1, 0), (0, 0)))))
    times = jnp.arange(1 - model.history, 1, dtype=past.dtype) / model.rate
    signals, plain = (
        jnp.zeros((model.history, len(model.signals)), past.dtype),
        model.predictors[-1],
    )
    window = jax.vmap(lambda poses: window_of(times, poses, signals, plain.lags))(poses)
    return plain.outlook(window, steps_ahead(model))


def span(model: Forecaster) -> float:
    """The seconds of history that a forecast needs."""
    return (model.history - 1) / model.rate


def checked(model: Forecaster, ahead: float | None) -> float:
    """``ahead``, or by default the horizon."""
    most = model.horizon / model.rate
    if ahead is not None and not 0 <= ahead <= most * (1 + SLACK):
        raise ValueError(f"the time ahead must be from 0 to the horizon, {most:g} s, got {ahead:g}")
    return most if ahead is None else float(ahead)


def steps_ahead(model: Forecaster) -> Float[np.ndarray, " horizon"]:
    return np.arange(1, model.horizon + 1) / model.rate


def motion_of(model: Forecaster, stretches: Sequence[Trajectory], from_end: bool = False) -> Motion:
    if resample := getattr(model, "resampled", None):
        stretches = [resample(stretch, from_end) for stretch in stretches]
    return Motion.of(stretches, model.signals, model.gap)


def serving(model: Forecaster, motion: Motion, rows: Rows) -> Int[np.ndarray, " windows"]:
    """For each moment, the first predictor that has what it needs."""
    chosen = np.full(len(rows), len(model.predictors) - 1)
    start = motion.earlier(rows, span(model))
    spacing, known = span(model) / (rows - start), motion.unknown[rows] == motion.unknown[start]
    for k, predictor in reversed([*enumerate(model.predictors[:-1])]):
        chosen[
            (spacing <= _SPARSER * predictor.slowest) & (known | ~np.bool_(predictor.needs_signals))
        ] = k
    return chosen


def lacking(model: Forecaster, motion: Motion, rows: Rows) -> Bool[np.ndarray, " windows"]:
    """Moments without what their calibration assumed: dense poses, or positions.

    What is bridged or absent looks perfectly smooth, so its regions would be too small. A dropout
    counts for as long again as it lasted.
    """
    periods = np.array([predictor.slowest for predictor in model.predictors])
    periods[-1] = max(periods[-1], 1 / model.rate)
    chosen, start = serving(model, motion, rows), motion.earlier(rows, span(model))
    found = span(model) / (rows - start) > _SPARSER * periods[chosen]
    steps = np.minimum(np.diff(motion.times, prepend=0), motion.times - motion.times[motion.first])
    for k in np.unique(chosen):
        felt = np.where(steps > _DROPOUT * periods[k], motion.times + steps, -np.inf)
        found |= (chosen == k) & (motion.times[rows] <= np.maximum.accumulate(felt)[rows])
    placed = motion.totals[rows, :3].any(-1) | motion.totals[start, :3].any(-1)
    return found | (~placed & model.positions)


def stated(model: Forecaster, outlook: Outlook) -> Outlook:
    """With NaN for the position's uncertainty, if the model has never seen a position."""
    if model.positions:
        return outlook
    known = np.repeat(np.array([np.nan, 1], np.float32), 3)
    covariance = outlook.covariance * known * known[:, None]
    return outlook._replace(reach=outlook.reach * known[::3], covariance=covariance)


def at_each(
    model: Forecaster,
    motion: Motion,
    rows: Rows,
    function: Callable[[Predictor, Window, Int[np.ndarray, " chunk"]], Tree],
) -> Tree:
    """``function(predictor, windows, their places in rows)``, with a result for each row."""
    chosen, results = serving(model, motion, rows), []
    for k in np.unique(chosen):

        def run(places: np.ndarray, predictor: Predictor = model.predictors[k]) -> Tree:
            return function(predictor, motion.past(rows[places], np.array(predictor.lags)), places)

        places = np.flatnonzero(chosen == k)
        results.append(jax.device_get(run(places)) if len(rows) == 1 else in_chunks(run, places))
    return take(joined(results), np.argsort(np.argsort(chosen, stable=True)))
