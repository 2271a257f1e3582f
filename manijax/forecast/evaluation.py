"""The model's errors beside those of three simple methods."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from rich.table import Table

from manijax.data import Trajectory
from manijax.data.trajectory import relative
from manijax.data.windows import window_starts
from manijax.forecast import linear
from manijax.forecast.model import Forecaster
from manijax.forecast.prediction import predict, resampled
from manijax.forecast.twists import errors, follow, in_chunks, step_twists, take
from manijax.geometry import SE3

_METHODS = ("model", "persistence", "constant_velocity", "linear")


@dataclass(frozen=True)
class Evaluation:
    """Mean errors over all windows, by method, at each of the times ``seconds`` ahead.

    Positions are in the files' unit, taken to be metres. ``violation`` is the worst of any pose
    that the method predicted.
    """

    seconds: Float[np.ndarray, " horizon"]
    rotation_deg: dict[str, Float[np.ndarray, " horizon"]]
    position_m: dict[str, Float[np.ndarray, " horizon"]]
    violation: dict[str, float]
    windows: int

    def metrics(self) -> dict[str, float]:
        """A flat map: ``model/rotation_deg`` at the full horizon, ``...@0.5s`` at each step."""
        flat: dict[str, float] = {"data/windows": self.windows}
        for method, violation in self.violation.items():
            flat[f"{method}/violation"] = violation
            for name in ("rotation_deg", "position_m"):
                curve = getattr(self, name)[method].tolist()
                flat[f"{method}/{name}"] = curve[-1]
                flat |= {f"{method}/{name}@{t:g}s": v for t, v in zip(self.seconds, curve)}
        return flat

    def __rich__(self) -> Table:
        table = Table(
            title=f"Mean rotation and position error over {self.windows:,} windows",
            caption=f"Worst constraint violation of the model: {self.violation['model']:.1e}",
            box=None,
        )
        for heading in ("ahead", *self.violation):
            table.add_column(heading.replace("_", " "), justify="right")
        for k in range(
            (len(self.seconds) - 1) % (every := -(-len(self.seconds) // 10)),
            len(self.seconds),
            every,
        ):
            cells = (
                f"{self.rotation_deg[m][k]:.2f}° {self.position_m[m][k]:.3f} m"
                for m in self.violation
            )
            table.add_row(f"{self.seconds[k]:.3g} s", *cells)
        return table


def evaluate(model: Forecaster, trajectories: Trajectory | Sequence[Trajectory]) -> Evaluation:
    """Score every window of the trajectories. ``rich.print`` shows the result as a table."""
    if isinstance(trajectories, Trajectory):
        trajectories = [trajectories]
    if not trajectories:
        raise ValueError("give one trajectory or more")
    length = model.history + model.horizon
    stretches = [s for t in trajectories for s in resampled(t, model.rate, length)]
    poses = np.concatenate([stretch.poses for stretch in stretches])
    twists, baseline = step_twists(stretches), np.asarray(model.baseline)

    def score(starts: Int[np.ndarray, " windows"]) -> Float[Array, "windows methods horizon 3"]:
        past = take(twists, starts, model.history - 1)
        now = starts[:, None] + model.history - 1
        truth = relative(poses[now], poses[now + 1 + np.arange(model.horizon)]).astype(np.float32)
        steady = np.repeat(past[:, -1:], model.horizon, 1)
        simple = map(follow, (0 * steady, steady, linear.predict(baseline, past)))
        predicted = jnp.stack([predict(model, past), *simple], 1)
        violation = SE3().violation(predicted)[..., None]
        return jnp.concatenate([errors(predicted, truth[:, None]), violation], -1)

    scores = in_chunks(score, window_starts(stretches, length))
    mean = scores.mean(0, dtype=float)
    return Evaluation(
        seconds=np.arange(1, model.horizon + 1) / model.rate,
        rotation_deg=dict(zip(_METHODS, np.degrees(mean[..., 1]))),
        position_m=dict(zip(_METHODS, mean[..., 0])),
        violation=dict(zip(_METHODS, scores[..., 2].max((0, 2)).tolist())),
        windows=len(scores),
    )
