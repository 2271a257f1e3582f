"""The forecaster of manijax 0.1: a linear path that a transformer corrects, on twists at one rate.

It stands behind today's interface. Its uncertainty is of the rotation alone.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from flax import nnx
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from manijax._core.arrays import expect, matmul, norm
from manijax.data.trajectory import Trajectory, count_ticks, interpolate, rigid
from manijax.data.windows import Moves, Window
from manijax.density import Placed, credible_radius_deg
from manijax.density.summaries import credibility
from manijax.forecast.model import Forecaster, chain
from manijax.forecast.predictor import Ahead, Outlook, Poses, Scores, poses_of
from manijax.geometry import SE3, Power, se3, so3
from manijax.nn import Exponential, LocalDensity, Transformer

Twists = Float[Any, "windows steps 6"]
_TOKENS = 3


class TwistForecaster(nnx.Module, Forecaster):
    """Attributes:
    baseline, path: linear maps from past twists to future ones: `evaluate`'s, and the model's.
    scales: the usual size of a step, of its change, and of the linear path's error.
    widening: a factor on the density's size at each step.
    baseline_spread: the baseline's Student-t: nine weights, then the log of its freedom.
    """

    signals, positions, whole_pose = (), True, False

    def __init__(
        self,
        rate: float,
        baseline: Float[ArrayLike, "history-1 6 horizon 6"],
        path: Float[ArrayLike, "history-1 6 horizon 6"],
        scales: Float[ArrayLike, "3 2"],
        *,
        density: LocalDensity,
        widening: Float[ArrayLike, " horizon"],
        baseline_spread: Float[ArrayLike, " 10"],
        width: int,
        depth: int,
        dropout: float,
        rngs: nnx.Rngs,
    ) -> None:
        self.rate, self.width, self.depth, self.dropout = rate, width, depth, dropout
        self.baseline, self.path, self.scales = map(jnp.asarray, (baseline, path, scales))
        self.widening, self.baseline_spread = map(jnp.asarray, (widening, baseline_spread))
        self.density, self.row_rate, self.gap = density, rate, 2.5 / rate
        self.history, self.horizon = self.path.shape[0] + 1, self.path.shape[2]
        self.steps_per_token = -(-self.horizon // _TOKENS)
        self.transformer = Transformer(
            Exponential(Power(SE3(), self.steps_per_token), dt=float(self.scales[2, 1])),
            width=width,
            depth=depth,
            dropout=dropout,
            features=6 * (2 * self.history - 3) + 2,
            every_block=False,
            rngs=rngs,
        )

    @property
    def about(self) -> Mapping[str, Any]:  # type: ignore[override]
        inputs = [f"{self.history} poses at {self.rate:g} Hz"]
        return {"horizon_s": self.horizon / self.rate, "inputs": inputs}

    @property
    def predictors(self) -> tuple["_Predictor"]:  # type: ignore[override]
        return (_Predictor(self, tuple(np.arange(self.history) / self.rate), 1 / self.rate),)

    def resampled(self, stretch: Trajectory, from_end: bool) -> Trajectory:
        """It reads a grid at its rate, and not the poses themselves."""
        if from_end:
            times = stretch.times[-1] + np.arange(1 - self.history, 1) / self.rate
        else:
            times = stretch.times[0] + np.arange(count_ticks(stretch, self.rate)) / self.rate
        return Trajectory(times, interpolate(stretch, times), stretch.name)

    def __call__(
        self, past: Twists, copy: Array | None = None, *, key: PRNGKeyArray | None = None
    ) -> Float[Array, "batch horizon 4 4"]:
        expect((self.history - 1, 6), past=past)
        batch, tokens = past.shape[0], -(-self.horizon // self.steps_per_token)
        step, change, _ = jnp.repeat(self.scales, 3, -1)
        parts = [
            jnp.arcsinh(p).reshape(batch, -1)
            for p in (past / step, jnp.diff(past, axis=1) / change)
        ]
        inputs = jnp.concatenate(
            [*parts, jnp.zeros((batch, 2), past.dtype) if copy is None else copy], -1
        )
        inputs = jnp.broadcast_to(inputs[:, None], (batch, tokens, inputs.shape[-1]))

        unit = self.scales[2, 0] / self.scales[2, 1]
        twists = jnp.tensordot(past, self.path, 2, precision="highest").at[..., :3].divide(unit)
        twists = jnp.pad(twists, ((0, 0), (0, -self.horizon % self.steps_per_token), (0, 0)))
        steps = se3.exp(twists.reshape(batch, tokens, self.steps_per_token, 6))
        steps = self.transformer(steps, inputs, key=key).reshape(batch, -1, 4, 4)
        return chain(steps[:, : self.horizon]).at[..., :3, 3].multiply(unit)

    def distribution(self, past: Twists, predicted: Array, step: Any = slice(None)) -> Placed:
        rotations = predicted[..., :3, :3]
        around = self.density(_features(past, rotations, self.scales)[:, step], rotations[:, step])
        return replace(around, scale=around.scale * self.widening[step, None])


@jax.jit
def _features(past: Twists, predicted: Array, scales: Array) -> Float[Array, "windows horizon n"]:
    step, change = past / jnp.repeat(scales[0], 3), jnp.diff(past, axis=1, prepend=past[:, :1])
    change /= jnp.repeat(scales[1], 3)
    parts = []
    for motion in (step, change, jnp.diff(change, axis=1, prepend=change[:, :1])):
        sizes = jnp.concatenate([jnp.abs(motion[..., 3:]), norm(motion[..., :3])[..., None]], -1)
        parts += [sizes.mean(1), sizes[:, -3:].mean(1)]
    window = jnp.log(jnp.concatenate(parts, -1) + 0.05)[:, None]
    count = jnp.arange(1, predicted.shape[1] + 1, dtype=past.dtype)[:, None]
    turn = jnp.log(jnp.abs(so3.log(predicted)) / (count * scales[0, 1]) + 0.05)
    columns = window, turn, jnp.log(count), jnp.square(jnp.log(count))
    return jnp.concatenate(
        [jnp.broadcast_to(c, (*turn.shape[:2], c.shape[-1])) for c in columns], -1
    )


def _twists(window: Window, rate: float) -> Twists:
    """Of the steps, oldest first."""
    shifts, turns = jnp.split(window.velocity / rate, 2, -1)
    back = chain(poses_of(jnp.concatenate([0 * turns, -turns], -1)))[..., :3, :3]
    steps = jnp.concatenate([matmul(back.mT, shifts[..., None])[..., 0], turns], -1)
    return se3.log(poses_of(steps))[:, ::-1]


def _at(poses: Poses, steps: Ahead) -> Poses:
    """Between whole steps, along the screw from one to the next."""
    poses = jnp.concatenate([jnp.broadcast_to(jnp.eye(4), poses[:, :1].shape), poses], 1)
    whole = jnp.floor(steps + 1e-3).astype(int)
    before, after = poses[:, whole], poses[:, jnp.minimum(whole + 1, poses.shape[1] - 1)]
    twist = se3.log(se3.compose(se3.inverse(before), after))
    return se3.compose(before, se3.exp((steps - whole)[:, None] * twist))


@jax.jit
def _poses(model: TwistForecaster, window: Window, ahead: Ahead) -> dict[str, Poses]:
    past = _twists(window, model.rate)
    steady = jnp.repeat(past[:, -1:], model.horizon, 1)
    linear = jnp.tensordot(past, model.baseline, 2, precision="highest")
    twists = {"persistence": 0 * steady, "constant_velocity": steady, "linear": linear}
    poses = {name: chain(se3.exp(v)) for name, v in twists.items()}
    poses["model"] = se3.project(model(past))
    return {name: _at(p, ahead * model.rate) for name, p in poses.items()}


@jax.jit
def _rotations(model: TwistForecaster, window: Window, ahead: Ahead) -> Placed:
    """Between whole steps, the later one's spread."""
    past = _twists(window, model.rate)
    step = jnp.maximum(jnp.ceil(ahead * model.rate - 1e-3).astype(int) - 1, 0)
    predicted = se3.project(model(past))
    frame = _at(predicted, ahead * model.rate)[..., :3, :3]
    return replace(model.distribution(past, predicted, step), frame=frame)


def _baseline_scores(model: TwistForecaster, window: Window, error: np.ndarray) -> Scores:
    turns = window.velocity[..., 3:].astype(float) / model.rate
    sizes = [np.linalg.norm(a, axis=-1) for a in (turns, np.diff(turns, axis=1))]
    means = np.array([size.sum(1) / max(size.shape[1], 1) for size in sizes]).T
    weights = np.asarray(model.baseline_spread, float)
    log_scale = np.log(means + 1e-6) @ weights[:6].reshape(2, 3) + weights[6:9]
    log_scale, freedom = np.clip(log_scale, -16, 16), np.exp(weights[9])
    z = error * np.exp(-log_scale)
    log_volume = 2 * np.log(np.sinc(np.linalg.norm(error, axis=-1) / (2 * np.pi))) - np.log(8)
    log_density = scipy.stats.multivariate_t(np.zeros(3), df=freedom).logpdf(z) - log_scale.sum(-1)
    mass = scipy.stats.f.cdf(np.sum(z * z, -1) / 3, 3, freedom)
    return {"log_likelihood": log_density - log_volume, "mass": mass}


@dataclass(frozen=True)
class _Predictor:
    model: TwistForecaster
    lags: tuple[float, ...]
    slowest: float
    needs_signals: bool = False

    def poses(self, window: Window, ahead: Ahead) -> Mapping[str, Poses]:
        return _poses(self.model, window, ahead)

    def pose(self, window: Window, ahead: Ahead) -> Poses:
        return self.poses(window, ahead)["model"]

    def outlook(
        self,
        window: Window,
        ahead: Ahead,
        method: str = "model",
        radius: bool = True,
        once: bool = False,
    ) -> Outlook:
        pose = self.poses(window, ahead)[method]
        unknown = functools.partial(np.full, fill_value=np.nan, dtype=np.float32)
        batch = pose.shape[:2]
        reach: Any = unknown((*batch, 2))
        if radius:
            around, count = _rotations(self.model, window, ahead), 2047 if len(pose) == 1 else 255
            angle = credible_radius_deg(around, jax.random.key(0), 0.9, around.frame, count)
            turn = 2 * jnp.abs(jnp.tan(jnp.radians(angle) / 2))
            reach = jnp.stack([reach[..., 0], turn], -1)
        scale = unknown((*batch, 6, 6))
        move, edge, unfamiliar = unknown((*batch, 6)), unknown(len(pose)), np.zeros(len(pose), bool)
        return Outlook(move, pose, scale, reach, edge, scale, unfamiliar)

    def judge(
        self, window: Window, ahead: Ahead, true: Moves, factors: Mapping[str, np.ndarray]
    ) -> dict[str, Scores]:
        truth, around = so3.exp(true[..., 3:]), _rotations(self.model, window, ahead)
        mass = credibility(around, jax.random.key(0), truth, 99)
        scores: dict[str, Any] = {
            "model": {"log_likelihood": around.log_prob(truth)[:, 0], "mass": mass[:, 0]}
        }
        # The baseline has a spread at the horizon alone.
        if np.isclose(ahead[0] * self.model.rate, self.model.horizon):
            error = so3.log(matmul(self.poses(window, ahead)["linear"][..., :3, :3].mT, truth))
            scores["linear"] = _baseline_scores(self.model, window, np.asarray(error)[:, 0])
        return scores

    def paths(
        self, window: Window, ahead: Ahead, outlook: Outlook, seed: tuple[int, int], count: int
    ) -> Float[Any, "windows times count 4 4"]:
        """Rotations that are drawn for each time on its own."""
        key = jax.random.fold_in(jax.random.key(seed[0]), seed[1] // len(outlook.pose))
        drawn = np.moveaxis(_rotations(self.model, window, ahead).sample(key, (count,)), 0, 2)
        return rigid(drawn, np.zeros(drawn.shape[:-1]))

    def belief(self, window: Window, ahead: Ahead, outlook: Outlook, now: np.ndarray) -> Placed:
        """On SO(3)."""
        around = _rotations(self.model, window, ahead)[0, 0]
        return replace(around, frame=(now @ outlook.pose)[0, 0, :3, :3].astype(np.float32))
