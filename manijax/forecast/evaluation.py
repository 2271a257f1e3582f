"""The model's errors beside those of three simple methods."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from rich.console import Group
from rich.table import Table

from manijax._core.arrays import norm
from manijax._core.errors import DataError
from manijax._core.progress import doing
from manijax.data.trajectory import Trajectory
from manijax.data.windows import SLACK, Motion, Moves, Rows, Window
from manijax.density.summaries import coverage
from manijax.forecast.adaptation import factors_along
from manijax.forecast.arrays import CHUNK, evenly, lengths, root_mean_square
from manijax.forecast.comparison import spaced_out, table
from manijax.forecast.model import (
    Forecaster,
    at_each,
    checked,
    lacking,
    motion_of,
    span,
    steps_ahead,
)
from manijax.forecast.prediction import warn_if_unfamiliar, warn_of_fallbacks
from manijax.forecast.predictor import Poses, Predictor, Scores, poses_of
from manijax.forecast.recordings import Trajectories, file_of, listed, usable
from manijax.geometry import SE3, so3

_METHODS = ("model", "persistence", "constant_velocity", "linear")
# Uncertainty is measured on at most this many windows, evenly spread.
_JUDGED = 16_384
_LISTED = 8
_COLUMNS = {
    "windows": ("windows", "{:,.0f}"),
    "rotation_deg": ("error", "{:.3g}°"),
    "coverage_90": ("90% holds", "{:.1%}"),
    "position_coverage_90": ("position's", "{:.1%}"),
}
_LIKELIHOOD = {"log_likelihood": ("log-likelihood", "{:.2f}")}
_UNFAMILIAR = {"unfamiliar": ("unfamiliar", "{:.0%}")}
Rowed = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Evaluation:
    """Mean errors over all windows, by method, at each of the times ``seconds`` ahead.

    Positions are in the files' unit, taken to be metres. ``violation`` is the worst of any pose
    that the method predicted.

    ``uncertainty`` is at the last of those times, by method. Of the rotation, it has the mean
    ``log_likelihood``, in nats with SO(3) of volume π², and how often the truth is in the 90%
    region, ``coverage_90``, and within the 90% radius, ``radius_coverage_90``. Names that start
    with ``position_`` or ``pose_`` are of those. ``calibration`` has the model's coverage for other
    stated masses.

    ``by_file`` and ``by_speed`` have the model's figures for each file, and for the slowest, the
    middle and the fastest third of the windows, by how fast they turn.
    """

    seconds: Float[np.ndarray, " horizon"]
    rotation_deg: dict[str, Float[np.ndarray, " horizon"]]
    position_m: dict[str, Float[np.ndarray, " horizon"]]
    violation: dict[str, float]
    windows: int
    uncertainty: Rowed
    calibration: dict[float, float]
    by_file: Rowed = field(default_factory=dict)
    by_speed: Rowed = field(default_factory=dict)

    def metrics(self) -> dict[str, float]:
        """A flat map: ``model/rotation_deg`` at the full horizon, ``...@0.5s`` at each step."""
        flat: dict[str, float] = {"data/windows": self.windows}
        for method, violation in self.violation.items():
            flat[f"{method}/violation"] = violation
            for name in ("rotation_deg", "position_m"):
                curve = getattr(self, name)[method].tolist()
                flat[f"{method}/{name}"] = curve[-1]
                flat |= {f"{method}/{name}@{t:g}s": v for t, v in zip(self.seconds, curve)}
        for kind, rows in (
            ("", self.uncertainty),
            ("file:", self.by_file),
            ("speed:", self.by_speed),
        ):
            flat |= {f"{kind}{k}/{name}": v for k, row in rows.items() for name, v in row.items()}
        return flat

    def __rich__(self) -> Group:
        title = f"The rotation {self.seconds[-1]:.3g} s ahead (nats, with SO(3) of volume π²)"
        methods = table(spaced_out(self.uncertainty), _COLUMNS | _LIKELIHOOD, title)
        files, title = self.by_file, "The model, by file and by speed"
        if len(files) > _LISTED:
            worst = sorted(files, key=lambda name: files[name]["coverage_90"])[:_LISTED]
            files = {name: files[name] for name in worst}
            title = f"The model, on the {_LISTED} least covered files and by speed"
        groups = table(files | self.by_speed, _COLUMNS | _UNFAMILIAR, title)
        return Group(self._errors(), "", methods, "", groups)

    def _errors(self) -> Table:
        errors = Table(
            title=f"Mean rotation and position error over {self.windows:,} windows",
            caption=f"Worst constraint violation of the model: {self.violation['model']:.1e}",
            box=None,
        )
        for heading in ("ahead", *self.violation):
            errors.add_column(heading.replace("_", " "), justify="right")
        every, moves = -(-len(self.seconds) // 10), self.position_m["persistence"].any()
        degrees = 2 + int(self.rotation_deg["model"][-1] < 0.5)
        metres = 3 + int(self.position_m["model"][-1] < 0.02)
        for k in range((len(self.seconds) - 1) % every, len(self.seconds), every):
            cells = (
                f"{self.rotation_deg[m][k]:.{degrees}f}°"
                + f" {self.position_m[m][k]:.{metres}f} m" * bool(moves)
                for m in self.violation
            )
            errors.add_row(f"{self.seconds[k]:.3g} s", *cells)
        return errors


@jax.jit
def _errors(predicted: Mapping[str, Poses], true: Moves) -> Float[Array, "windows methods times 3"]:
    """In metres and in degrees, and the violation."""
    poses, truth = jnp.stack([predicted[m] for m in _METHODS], 1), poses_of(true)[:, None]
    angle = jnp.degrees(so3.distance(poses[..., :3, :3], truth[..., :3, :3]))
    return jnp.stack([norm((poses - truth)[..., :3, 3]), angle, SE3().violation(poses)], -1)


def _all_errors(
    model: Forecaster, motion: Motion, rows: Rows, seconds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean of `_errors` and their most; and the model's last rotation error in each window."""
    totals, worst, last = [], [], []

    def score(at: Rows, predictor: Predictor, window: Window, places: np.ndarray) -> Array:
        return _errors(predictor.poses(window, seconds), motion.future(at[places], seconds))

    with doing("scoring") as stage:
        for start in range(0, len(rows), 16 * CHUNK):
            stage.update(f"{start:,} of {len(rows):,} windows")
            block = rows[start : start + 16 * CHUNK]
            errors = at_each(model, motion, block, functools.partial(score, block))
            totals.append(errors.sum(0, float))
            worst.append(errors.max(0))
            last.append(errors[:, 0, -1, 1].copy())
    return np.sum(totals, 0) / len(rows), np.max(worst, 0), np.concatenate(last)


def _means(
    model: Forecaster, scores: Scores, chosen: np.ndarray | slice = slice(None)
) -> dict[str, float]:
    """A mass becomes a coverage."""
    return {
        name.replace("mass", "coverage_90"): float(
            np.mean(values[chosen] <= 0.9 if name.endswith("mass") else values[chosen], dtype=float)
        )
        for name, values in scores.items()
        if model.positions or not name.startswith(("position_", "pose_"))
    }


def _adapted(
    model: Forecaster, motion: Motion, rows: Rows, owners: np.ndarray, ahead: float
) -> dict[str, np.ndarray]:
    """Each method's factors, which start afresh with each trajectory."""
    own = np.split(rows, np.flatnonzero(np.diff(owners)) + 1)
    return {
        m: np.concatenate([factors_along(model, motion, r, ahead, m) for r in own])
        for m in _METHODS
    }


def _owners(recordings: Sequence[Sequence[Trajectory]], motion: Motion, rows: Rows) -> np.ndarray:
    """The recording that each row is in."""
    stretch = np.searchsorted(np.unique(motion.first), rows, "right") - 1
    return np.repeat(np.arange(len(recordings)), [len(r) for r in recordings])[stretch]


def evaluate(
    model: Forecaster,
    trajectories: Trajectories,
    *,
    ahead: float | None = None,
    adapt: bool = False,
) -> Evaluation:
    """Score every window of the trajectories. ``rich.print`` shows the result as a table.

    ``ahead`` stops short of the horizon. With ``adapt``, each method's uncertainty follows its own
    past errors within each trajectory, as in a rolling `forecast`.
    """
    trajectories, last, seconds = listed(trajectories), checked(model, ahead), steps_ahead(model)
    if not trajectories:
        raise ValueError("give one trajectory or more")
    # Tenths of a second are scored whatever rate the files led to, so that the keys stay the same.
    tenths = np.arange(1, int(last * model.row_rate) + 1) / model.row_rate
    seconds = np.sort(np.r_[seconds, tenths[~np.isclose(tenths[:, None], seconds).any(1)]])
    seconds = np.append(seconds[seconds < last * (1 - SLACK)], last)
    recordings = usable(trajectories, span(model) + last, model.rate, model.gap, model.signals)
    motion = motion_of(model, [stretch for recording in recordings for stretch in recording])
    rows, files = motion.moments(span(model), last, model.rate), [file_of(r[0]) for r in recordings]
    name = files[0] if len(set(files)) == 1 else f"{len(set(files))} files"
    if not len(rows):
        raise DataError(name, f"too short: over {span(model) + last:g} s without a gap are needed")
    warn_of_fallbacks(model, motion, rows, name)
    mean, worst, final = _all_errors(model, motion, rows, seconds)

    owners, some = _owners(recordings, motion, rows), evenly(np.arange(len(rows)), _JUDGED)
    factors = dict.fromkeys(_METHODS, np.ones((len(rows), 4)))
    if adapt:
        factors = _adapted(model, motion, rows, owners, last)

    def judge(
        predictor: Predictor, window: Window, places: np.ndarray
    ) -> tuple[dict[str, Scores], np.ndarray]:
        true = motion.future(rows[some[places]], seconds[-1:])
        own = {method: factor[some[places]] for method, factor in factors.items()}
        speed = lengths(root_mean_square(window.velocity))[:, 1]
        return predictor.judge(window, seconds[-1:], true, own), speed

    with doing("checking the uncertainty"):
        scores, speed = at_each(model, motion, rows[some], judge)
    own = scores["model"] | {"rotation_deg": final[some]}
    if "unfamiliar" in own:
        marked = own["unfamiliar"] | lacking(model, motion, rows[some])
        own["unfamiliar"] = scores["model"]["unfamiliar"] = marked
    for method in _METHODS[1:]:
        scores.get(method, {}).pop("unfamiliar", None)
    warn_if_unfamiliar(own.get("unfamiliar", np.zeros(1)), name)

    def groups(members: Mapping[str, np.ndarray]) -> Rowed:
        return {
            k: {"windows": len(m)} | _means(model, own, m) for k, m in members.items() if len(m)
        }

    in_file = np.array(files)[owners[some]]
    order = ("model", "linear", "constant_velocity", "persistence")
    return Evaluation(
        seconds=seconds,
        rotation_deg=dict(zip(_METHODS, mean[..., 1])),
        position_m=dict(zip(_METHODS, mean[..., 0])),
        violation=dict(zip(_METHODS, worst[..., 2].max(1).tolist())),
        windows=len(rows),
        uncertainty={m: _means(model, scores[m]) for m in order if m in scores},
        calibration=coverage(own["mass"]),
        by_file=groups({file: np.flatnonzero(in_file == file) for file in dict.fromkeys(files)}),
        by_speed=groups(dict(zip(("slow", "medium", "fast"), np.array_split(speed.argsort(), 3)))),
    )
