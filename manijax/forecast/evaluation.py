"""The model's errors beside those of three simple methods."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from rich.console import Group
from rich.table import Column, Table

from manijax.data import Trajectory
from manijax.data.trajectory import relative
from manijax.data.windows import window_starts
from manijax.density.summaries import coverage, credibility
from manijax.forecast import linear, student
from manijax.forecast.model import Forecaster
from manijax.forecast.prediction import predict, resampled
from manijax.forecast.twists import Twists, errors, follow, in_chunks, step_twists, take
from manijax.geometry import SE3, so3

_METHODS = ("model", "persistence", "constant_velocity", "linear")
# Coverage takes samples, so it is measured on at most this many windows, evenly spread.
_COVERED = 8192


@dataclass(frozen=True)
class Evaluation:
    """Mean errors over all windows, by method, at each of the times ``seconds`` ahead.

    Positions are in the files' unit, taken to be metres. ``violation`` is the worst of any pose
    that the method predicted.

    ``uncertainty`` is of the rotation at the full horizon, for the model and for the linear model
    with a Student-t: the mean ``log_likelihood``, in nats with SO(3) of volume π², and how often
    the smallest 90% region holds the truth, ``coverage_90``. ``calibration`` has the model's
    coverage for other stated masses.
    """

    seconds: Float[np.ndarray, " horizon"]
    rotation_deg: dict[str, Float[np.ndarray, " horizon"]]
    position_m: dict[str, Float[np.ndarray, " horizon"]]
    violation: dict[str, float]
    windows: int
    uncertainty: dict[str, dict[str, float]]
    calibration: dict[float, float]

    def metrics(self) -> dict[str, float]:
        """A flat map: ``model/rotation_deg`` at the full horizon, ``...@0.5s`` at each step."""
        flat: dict[str, float] = {"data/windows": self.windows}
        for method, violation in self.violation.items():
            flat[f"{method}/violation"] = violation
            for name in ("rotation_deg", "position_m"):
                curve = getattr(self, name)[method].tolist()
                flat[f"{method}/{name}"] = curve[-1]
                flat |= {f"{method}/{name}@{t:g}s": v for t, v in zip(self.seconds, curve)}
        for method, row in self.uncertainty.items():
            flat |= {f"{method}/{name}": value for name, value in row.items()}
        return flat

    def __rich__(self) -> Group:
        table = Table(
            "",
            *(Column(name, justify="right") for name in ("log-likelihood", "90% region holds")),
            title=f"The rotation {self.seconds[-1]:.3g} s ahead",
            caption="In nats, with SO(3) of volume π²",
            box=None,
        )
        for name, row in zip(("model", "linear + Student-t"), self.uncertainty.values()):
            table.add_row(name, f"{row['log_likelihood']:.2f}", f"{row['coverage_90']:.1%}")
        return Group(self._errors(), "", table)

    def _errors(self) -> Table:
        table = Table(
            title=f"Mean rotation and position error over {self.windows:,} windows",
            caption=f"Worst constraint violation of the model: {self.violation['model']:.1e}",
            box=None,
        )
        for heading in ("ahead", *self.violation):
            table.add_column(heading.replace("_", " "), justify="right")
        every = -(-len(self.seconds) // 10)
        for k in range((len(self.seconds) - 1) % every, len(self.seconds), every):
            cells = (
                f"{self.rotation_deg[m][k]:.2f}° {self.position_m[m][k]:.3f} m"
                for m in self.violation
            )
            table.add_row(f"{self.seconds[k]:.3g} s", *cells)
        return table


def _uncertainty(
    model: Forecaster, past: Twists, truth: Float[np.ndarray, "windows 3 3"], covered: bool
) -> np.ndarray:
    """For each window, the model's and then the baseline's log-likelihood; or their coverage."""
    distribution = model.distribution(past, predict(model, past), -1)
    simple = np.asarray(follow(linear.predict(np.asarray(model.baseline), past)))[:, -1, :3, :3]
    error = np.asarray(so3.log(simple.mT @ truth))
    likelihood, inside = student.score(np.asarray(model.baseline_spread), past, error)
    if covered:
        return np.c_[credibility(distribution, jax.random.key(0), truth, 99), inside]
    return np.c_[distribution.log_prob(truth), likelihood]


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

    def windows(starts: Int[np.ndarray, " windows"]) -> tuple[Twists, np.ndarray]:
        now = starts[:, None] + model.history - 1
        truth = relative(poses[now], poses[now + 1 + np.arange(model.horizon)])
        return take(twists, starts, model.history - 1), truth.astype(np.float32)

    def judge(starts: Int[np.ndarray, " windows"], covered: bool = False) -> np.ndarray:
        past, truth = windows(starts)
        return _uncertainty(model, past, truth[:, -1, :3, :3], covered)

    def score(starts: Int[np.ndarray, " windows"]) -> Float[Array, "windows methods horizon 3"]:
        past, truth = windows(starts)
        steady = np.repeat(past[:, -1:], model.horizon, 1)
        simple = map(follow, (0 * steady, steady, linear.predict(baseline, past)))
        predicted = jnp.stack([predict(model, past), *simple], 1)
        violation = SE3().violation(predicted)[..., None]
        return jnp.concatenate([errors(predicted, truth[:, None]), violation], -1)

    starts = window_starts(stretches, length)
    scores, likelihoods = in_chunks(score, starts), in_chunks(judge, starts).mean(0).tolist()
    needed, inside = in_chunks(lambda s: judge(s, True), starts[:: -(-len(starts) // _COVERED)]).T
    calibration = coverage(needed)
    mean = scores.mean(0, dtype=float)
    return Evaluation(
        seconds=np.arange(1, model.horizon + 1) / model.rate,
        rotation_deg=dict(zip(_METHODS, np.degrees(mean[..., 1]))),
        position_m=dict(zip(_METHODS, mean[..., 0])),
        violation=dict(zip(_METHODS, scores[..., 2].max((0, 2)).tolist())),
        windows=len(scores),
        uncertainty={
            "model": {"log_likelihood": likelihoods[0], "coverage_90": calibration[0.9]},
            "linear": {"log_likelihood": likelihoods[1], "coverage_90": inside.mean().item()},
        },
        calibration=calibration,
    )
