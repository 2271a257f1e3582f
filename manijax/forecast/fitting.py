"""From trajectories to a trained forecaster. Every choice is made on validation data."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from manijax import train
from manijax._core.arrays import at_least
from manijax.data import Trajectory, resample
from manijax.data.trajectory import period
from manijax.data.windows import hold_out, window_starts
from manijax.forecast import linear, student, uncertainty
from manijax.forecast.model import Forecaster
from manijax.forecast.prediction import predict, usable
from manijax.forecast.selection import safest
from manijax.forecast.twists import (
    Twists,
    errors,
    follow,
    in_chunks,
    mirror,
    sizes,
    step_twists,
    take,
)
from manijax.geometry import so3

MAX_STEPS = 500
_SPEEDS = (1.0, 0.7, 0.85, 1.2, 1.4)
_PHASES = 3
# Windows are drawn at random once one set of them would hold more steps than this.
_STORED_STEPS = 600_000
_DAMPING = (0.0, 0.25, 0.5, 0.75, 1.0)

Pairs = tuple[Twists, Twists]


@dataclass(frozen=True)
class _Cutter:
    rate: float
    history: int
    horizon: int
    random: np.random.Generator

    def windows(self, stretches: Sequence[Trajectory], speed: float = 1.0) -> Pairs:
        """Past and future twists, played at ``speed``; at several phases of a faster file."""
        rate, length = self.rate / speed, self.history + self.horizon
        grids = []
        for stretch in stretches:
            spare = int(1 / (rate * period(stretch)) + 0.01) if len(stretch) > 1 else 1
            for skip in {k * spare // _PHASES for k in range(_PHASES)}:
                grids += resample(stretch[skip:], rate)
        starts = window_starts(grids, length)
        if len(starts) * length > _STORED_STEPS:
            starts = np.sort(self.random.choice(starts, _STORED_STEPS // length, replace=False))
        both = take(step_twists(grids), starts, length - 1)
        return both[:, : self.history - 1], both[:, self.history - 1 :]

    def copies(
        self, stretches: Sequence[Trajectory], axis: int
    ) -> tuple[Twists, Twists, np.ndarray]:
        """The windows at each speed, plain and mirrored, each with a code for which it is."""
        parts = []
        for speed in _SPEEDS:
            past, future = self.windows(stretches, speed)
            code = np.tile(np.array([3 * np.log(speed), 0], np.float32), (len(past), 1))
            mirrored = mirror(past, axis), mirror(future, axis), code + np.array([0, 1], np.float32)
            parts += [(past, future, code), mirrored]
        past, future, code = map(np.concatenate, zip(*parts))
        return past, future, code


def _count(name: str, seconds: float, rate: float, least: int) -> int:
    if not least - 0.5 < seconds * rate < MAX_STEPS + 0.5:
        raise ValueError(
            f"the {name} must span {least} to {MAX_STEPS} poses, "
            f"and {seconds:g} s at {rate:g} Hz spans {seconds * rate:g}"
        )
    return round(seconds * rate)


def _linear_maps(
    kept: Pairs, everything: Pairs, valid: Pairs, axis: int
) -> tuple[linear.Weights, linear.Weights, linear.Weights]:
    """The baseline; and the model's linear path, without and with the held-out windows."""
    scores = [linear.misses(linear.ridge(*kept, p), *valid).mean(0) for p in linear.PENALTIES]
    penalties = [linear.PENALTIES[k] for k in np.argmin(scores, 0)]

    def candidates(pairs: Pairs) -> list[linear.Weights]:
        past, future = (np.concatenate([twists, mirror(twists, axis)]) for twists in pairs)
        return [
            linear.join([solve(*data, penalty) for penalty in penalties])
            for solve in (linear.ridge, linear.robust_ridge)
            for data in (pairs, (past, future))
        ]

    first, last = candidates(kept), candidates(everything)
    misses = np.array([linear.misses(weights, *valid) for weights in first])
    chosen = [safest(misses[..., part], valid[0], part) for part in (0, 1)]
    return last[0], linear.join([first[k] for k in chosen]), linear.join([last[k] for k in chosen])


def _scales(path: linear.Weights, past: Twists, future: Twists) -> Float[np.ndarray, "3 2"]:
    parts = past, np.diff(past, axis=1), linear.predict(path, past) - future
    scales = np.array(
        [sizes(part).sum((0, 1), float) / max(part[..., 0].size, 1) for part in parts]
    )
    # The floors serve bodies that never turn, never move, or move exactly as predicted.
    return np.maximum(scales, np.maximum(1e-3 * scales[0], 1e-7))


def _damped(model: Forecaster, position: float, rotation: float) -> Forecaster:
    """A copy whose corrections to the linear path are scaled by these factors."""
    model = nnx.merge(*nnx.split(model), copy=True)
    factors = jnp.tile(jnp.repeat(jnp.array([position, rotation]), 3), model.steps_per_token)
    for param in (model.transformer.readouts[-1].kernel, model.transformer.readouts[-1].bias):
        assert param is not None
        param[...] = param[...] * factors.astype(param.dtype)
    return model


def _damp(model: Forecaster, past: Twists, future: Twists) -> Forecaster:
    """Keep the share of the transformer's correction that validates: rotation, then position."""

    def miss(candidate: Forecaster) -> Float[np.ndarray, "windows 2"]:
        return in_chunks(lambda p, f: errors(predict(candidate, p), follow(f))[:, -1], past, future)

    turns = np.array([miss(_damped(model, 0.0, share))[:, 1] for share in _DAMPING])
    rotation = _DAMPING[safest(turns, past, 1)]
    moves = np.array([miss(_damped(model, share, rotation))[:, 0] for share in _DAMPING])
    return _damped(model, _DAMPING[safest(moves, past, 0)], rotation)


def fit(
    trajectories: Trajectory | Sequence[Trajectory],
    valid: Trajectory | Sequence[Trajectory] = (),
    *,
    rate: float = 10.0,
    history: float = 2.0,
    horizon: float = 1.0,
    steps: int | None = None,
    seed: int = 0,
    checkpoint: str | PathLike[str] | None = None,
) -> tuple[Forecaster, train.History]:
    """Learn to forecast ``horizon`` seconds from ``history`` seconds, at ``rate`` Hz.

    Without ``valid``, a piece of each trajectory's time is held out. ``steps`` is the number of
    training steps, which by default grows with the data, up to 8,000. With a ``checkpoint``
    folder, the same call resumes where it stopped. The history is the point forecast's.
    """
    if not 0 < rate < np.inf:
        raise ValueError(f"rate must be positive, got {rate}")
    at_least(0, seed=seed)
    at_least(1, steps=1 if steps is None else steps)
    counts = _count("history", history, rate, 2), _count("horizon", horizon, rate, 1)
    cutter = _Cutter(rate, *counts, np.random.default_rng(seed))

    def stretches(given: Trajectory | Sequence[Trajectory]) -> list[Trajectory]:
        given = [given] if isinstance(given, Trajectory) else given
        return [stretch for one in given for stretch in usable(one, rate, sum(counts))]

    everything, held = stretches(trajectories), stretches(valid)
    if not everything:
        raise ValueError("give one trajectory or more")
    kept, held = (everything, held) if held else hold_out(everything, rate, sum(counts))
    plain, checks = cutter.windows(kept), cutter.windows(held)
    axis = linear.mirror_axis(linear.ridge(*plain, 1e-4), *plain)
    copies = cutter.copies(kept, axis)
    baseline, path, final_path = _linear_maps(plain, cutter.windows(everything), checks, axis)
    model = Forecaster(rate, baseline, path, _scales(path, *plain), rngs=nnx.Rngs(seed))
    # Errors count against the linear path's, floored so that the first steps do not rule.
    usual = in_chunks(lambda p, f: errors(follow(linear.predict(path, p)), follow(f)), *plain).mean(
        0
    )
    usual = np.maximum(usual, 0.25 * np.maximum(usual[-1], model.scales[2]))

    def loss(model: Forecaster, batch: tuple[Array, ...], key: PRNGKeyArray | None) -> Array:
        past, future, *code = batch
        return jnp.mean(errors(model(past, *code, key=key), follow(future)) / usual)

    if steps is None:
        poses = sum(stretch.times[-1] - stretch.times[0] for stretch in kept) * rate
        steps = int(np.clip(poses / 2, 300, 8000))
    epochs = min(steps, 20)
    config = train.Config(
        epochs=epochs, steps_per_epoch=steps // epochs, weight_decay=0.1, seed=seed
    )
    model, record = train.fit(model, loss, copies, checks, config, checkpoint=checkpoint)
    model = _damp(model, *checks)

    def outcomes(past: Twists, future: Twists) -> uncertainty.Outcomes:
        poses = in_chunks(lambda p: predict(model, p), past), in_chunks(follow, future)
        return past, poses[0][..., :3, :3], poses[1][..., :3, :3]

    # After Ctrl-C the model still needs a density, but the user is waiting.
    steps = min(steps, 100 if record.ended == "interrupted" else 1000)
    known, held_out = outcomes(*plain), outcomes(*checks)
    model.density, model.widening, last = uncertainty.learn(
        known, held_out, model.scales, steps, seed
    )
    record.ended = last.ended if last.ended == "interrupted" else record.ended
    simple = in_chunks(follow, linear.predict(baseline, plain[0]))[:, -1, :3, :3]
    error = in_chunks(so3.log, simple.mT @ known[2][:, -1])
    model.baseline_spread = jnp.asarray(student.fit(plain[0], error))
    model.path = jnp.asarray(final_path)
    return model, record
