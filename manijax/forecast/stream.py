"""Forecasts from poses that arrive one at a time."""

import math
import warnings
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from manijax._core.arrays import at_least, matmul
from manijax.data.trajectory import rigid
from manijax.data.windows import SLACK, Motion, Window, steps_between, tick_of
from manijax.density import Density
from manijax.forecast.adaptation import Widening, missed_by
from manijax.forecast.arrays import angle_deg
from manijax.forecast.model import Forecaster, checked, lacking, serving, span, stated, window_of
from manijax.forecast.predictor import Outlook, Predictor
from manijax.forecast.recordings import log


class Estimate(NamedTuple):
    """One predicted pose with its uncertainty, whose fields mean what a `Forecast`'s do.

    ``fallback`` is true if a simpler method gave it, for want of signals or of dense poses.
    """

    pose: Float[np.ndarray, "4 4"]
    radius_deg: float
    radius_m: float
    covariance: Float[np.ndarray, "6 6"]
    unfamiliar: bool
    fallback: bool


class _Recent:
    """The last ``seconds`` of one stretch, as the arrays of a `Motion`."""

    def __init__(self, seconds: float, signals: int) -> None:
        self.seconds, self.count = seconds, 0
        shapes = (), (3, 3), (6 + signals,), ()
        self._arrays = [np.zeros((64, *shape)) for shape in shapes]

    def append(self, time: float, pose: np.ndarray, signals: np.ndarray) -> None:
        if self.count == len(self._arrays[0]):
            # The arrays stay twice as long as what is kept, so each pose is moved once or so.
            start = max(
                int(self._arrays[0].searchsorted(self._arrays[0][-1] - self.seconds)) - 1, 0
            )
            self._arrays = [np.concatenate([a[start:], a[start:]]) for a in self._arrays]
            self.count -= start
        (times, rotations, totals, unknown), n = self._arrays, self.count
        times[n], rotations[n], totals[n, :3] = time, pose[:3, :3], pose[:3, 3]
        if n:
            known = np.isfinite(signals).all()
            totals[n, 3:6] = totals[n - 1, 3:6] + steps_between(rotations[n - 1 : n + 1])[0]
            totals[n, 6:] = totals[n - 1, 6:] + (signals * (time - times[n - 1]) if known else 0)
            unknown[n] = unknown[n - 1] + (not known)
        self.count += 1

    def motion(self) -> Motion:
        times, rotations, totals, unknown = (a[: self.count] for a in self._arrays)
        ends = np.zeros(self.count, int), np.full(self.count, self.count - 1)
        return Motion(times, times, rotations, totals, unknown, *ends)


class Stream:
    """A forecaster running live. Making one compiles all that it will run.

    Args:
        adapt: widen or narrow the uncertainty by the stream's own errors this many seconds ahead.
            ``True`` means at the horizon.
        gap: the longest step between poses to bridge, in seconds. By default the model's.

    Attributes:
        time: that of the last pose that was taken, or -inf.
    """

    def __init__(
        self, model: Forecaster, *, adapt: float = False, gap: float | None = None
    ) -> None:
        if not isinstance(model, Forecaster):
            raise TypeError(f"expected a model from `forecast.fit`, got {type(model).__name__}")
        if gap is not None and not gap > 0:
            raise ValueError(f"gap must be positive, got {gap}")
        self._model, self._gap = model, gap or model.gap
        self._adapt = checked(model, None if adapt is True else adapt)
        self._predictors, self._warned = model.predictors, False
        self.reset()
        for predictor in self._predictors:
            shapes = (len(predictor.lags) - 1, 6), (len(predictor.lags) - 1, len(model.signals))
            window = Window(*(np.zeros((1, *s), np.float32) for s in (*shapes, (3, 3))))
            predictor.pose(window, np.zeros(1))
            seen = jax.device_get(predictor.outlook(window, np.zeros(1)))
            predictor.belief(window, np.zeros(1), seen, np.eye(4))

    def reset(self) -> None:
        """Forget all, as after a jump of the clock or of the world's frame."""
        self.time = -math.inf
        self._widening = Widening(self._model, self._adapt) if self._adapt else None
        self._restart(self.time)

    def _restart(self, time: float) -> None:
        signals = len(self._model.signals)
        self._recent = _Recent(max(span(self._model), self._adapt), signals)
        self._start, self._tick = time, -1.0
        self._signals, self._heard = np.full(signals, np.nan), np.full(signals, time)
        self._pending: deque[tuple[float, Outlook]] = deque()
        self._cut: tuple[Predictor, Window, np.ndarray] | None = None

    @property
    def ready(self) -> bool:
        """Whether it has enough history, since its start or its last gap, to predict."""
        return self.time - self._start >= span(self._model) * (1 - SLACK)

    def update(
        self,
        time: float,
        pose: Float[ArrayLike, "4 4"],
        signals: Mapping[str, float] | Sequence[float] | None = None,
    ) -> bool:
        """Take the body-to-world pose at ``time``, in seconds, and say whether it was taken.

        One that is late, repeats a time or is not finite is ignored. After a gap, the history
        starts again. ``signals`` are by name, or in the order of ``model.signals``.
        """
        time, pose, values = float(time), np.asarray(pose, np.float64), self._ordered(signals)
        if pose.shape != (4, 4):
            raise ValueError(f"pose must have shape (4, 4), got {pose.shape}")
        if not (self.time < time < math.inf and np.isfinite(pose).all()):
            return False
        _check_rigid(pose)
        step = time - self.time
        if step > self._gap:
            self._restart(time)
        self.time, self._cut, known = time, None, np.isfinite(values)
        self._signals[known], self._heard[known] = values[known], time
        held = np.where(time - self._heard <= self._model.gap, self._signals, np.nan)
        self._recent.append(time - self._start, pose, held)
        if self._widening:
            self._learn(self._widening, min(step, time - self._start))
        return True

    def _ordered(self, signals: Any) -> np.ndarray:
        names = self._model.signals
        if signals is None:
            return np.full(len(names), np.nan)
        if hasattr(signals, "keys"):
            if absent := [name for name in names if name not in signals]:
                raise ValueError(
                    f"the signal(s) {', '.join(absent)} are missing; NaN means unknown"
                )
            signals = [signals[name] for name in names]
        if np.shape(signals) != (len(names),):
            raise ValueError(f"the model reads the signals {names}, got shape {np.shape(signals)}")
        return np.asarray(signals, np.float64)

    def _learn(self, widening: Widening, step: float) -> None:
        """Score the forecasts that have come due, and make one at each tick of the model's rate."""
        now, ahead = self.time - self._start, np.array([self._adapt])
        while self._pending and now - self._pending[0][0] >= self._adapt * (1 - SLACK):
            (then, outlook), motion = self._pending.popleft(), self._recent.motion()
            true = motion.future(motion.times.searchsorted([then]), ahead)
            widening.see(missed_by(outlook, true)[0].tolist())
        if (tick := tick_of(now, step, self._model.rate)) > self._tick:
            self._tick = tick
            if self.ready:
                self._pending.append((now, self._outlook(self._adapt)))

    def _window(self) -> tuple[Predictor, Window, np.ndarray]:
        if not self.ready:
            raise ValueError(
                f"too little history: {span(self._model):g} s of poses, at most {self._gap:g} s "
                "apart, are needed. Wait until `stream.ready`"
            )
        if self._cut is None:
            motion = self._recent.motion()
            row = motion.last[-1:]
            chosen = serving(self._model, motion, row)[0] if len(self._predictors) > 1 else 0
            if chosen and not self._warned:
                self._warned = True
                log.warning(
                    "a signal is missing or poses are sparse, so a simpler method forecasts"
                )
            predictor, now = (
                self._predictors[chosen],
                rigid(motion.rotations[-1], motion.totals[-1, :3]),
            )
            self._cut = predictor, motion.past(row, np.array(predictor.lags)), now
        return self._cut

    def _outlook(self, ahead: float) -> Outlook:
        predictor, window, _ = self._window()
        found = predictor.outlook(window, np.array([checked(self._model, ahead)]))
        seen = Outlook(*map(np.asarray, found))
        return seen.widened(np.array([self._widening.factors])) if self._widening else seen

    def predict(self, ahead: float) -> Float[np.ndarray, "4 4"]:
        """The pose ``ahead`` seconds after the last one taken, up to the horizon."""
        predictor, window, now = self._window()
        pose = predictor.pose(window, np.array([checked(self._model, ahead)]))
        return now @ np.asarray(pose)[0, 0]

    def estimate(self, ahead: float) -> Estimate:
        """That pose, with its 90% radii and its covariance."""
        (predictor, _, now), seen = self._window(), stated(self._model, self._outlook(ahead))
        motion = self._recent.motion()
        marked = seen.unfamiliar[0] or lacking(self._model, motion, motion.last[-1:])[0]
        radius_m, turn = seen.reach[0, 0]
        flags = bool(marked), predictor is not self._predictors[0]
        radii = float(angle_deg(turn)), float(radius_m)
        return Estimate(now @ seen.pose[0, 0], *radii, seen.covariance[0, 0], *flags)

    def belief(self, ahead: float) -> Density:
        """That pose's density on SE(3), in the world frame."""
        predictor, window, now = self._window()
        seen, rounding = self._outlook(ahead), np.spacing(np.abs(now[:3, 3]).max().astype("f"))
        if rounding > max(0.1 * seen.reach[0, 0, 0], 1e-4):
            text = "float32 is too coarse for a belief so far from the origin: subtract a near one"
            warnings.warn(text, stacklevel=2)
        return predictor.belief(window, np.array([ahead]), seen, now)

    def step(
        self,
        times: Float[Array, " n"],
        poses: Float[Array, "n 4 4"],
        signals: Float[Array, "n signals"],
        ahead: Float[Array, ""],
    ) -> dict[str, Array]:
        """`estimate` as a pure JAX function of recent poses, oldest first, with no fallback.

        Give times and positions relative to the newest, since float32 is coarse. The results are
        NaN if the poses span too little history or a gap, or ``ahead`` is past the horizon.
        """
        best, model = self._predictors[0], self._model
        window = jax.tree.map(lambda a: a[None], window_of(times, poses, signals, best.lags))
        seen = stated(model, best.outlook(window, jnp.reshape(ahead, 1)))
        found = {
            "pose": matmul(poses[-1], seen.pose[0, 0]),
            "radius_deg": angle_deg(seen.reach[0, 0, 1]),
            "radius_m": seen.reach[0, 0, 0],
            "covariance": seen.covariance[0, 0],
        }
        valid = times[-1] - times[0] >= span(model) * (1 - SLACK)
        valid &= ((jnp.diff(times) <= self._gap) | (times[-1] - times[1:] >= span(model))).all()
        valid &= (ahead >= 0) & (ahead <= checked(model, None) * (1 + SLACK))
        found = {name: jnp.where(valid, value, jnp.nan) for name, value in found.items()}
        return found | {"unfamiliar": seen.unfamiliar[0]}

    def export(self, count: int, platforms: Sequence[str] | None = None) -> jax.export.Exported:
        """`step` for the last ``count`` poses, by ``jax.export``, with the weights built in."""
        at_least(2, count=count)
        shapes = (count,), (count, 4, 4), (count, len(self._model.signals)), ()
        arguments = (jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes)
        return jax.export.export(jax.jit(self.step), platforms=platforms)(*arguments)


def _check_rigid(pose: Float[np.ndarray, "4 4"]) -> None:
    rotation = pose[:3, :3]
    off = np.abs(rotation.T @ rotation - np.eye(3)).max()
    if max(off, np.abs(pose[3] - (0, 0, 0, 1)).max()) > 1e-2 or np.linalg.det(rotation) < 0:
        raise ValueError("pose must hold a rotation, its position in the last column, and 0 0 0 1")
