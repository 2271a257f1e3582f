"""The model's errors beside those of three simple methods."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Array, Float
from rich.console import Group

from manijax._core.batches import concatenate, padded_rows, take
from manijax._core.errors import DataError
from manijax._core.progress import doing, reporting
from manijax.density.summaries import coverage
from manijax.evaluation import Column, ScoreTable, spaced
from manijax.forecast import serving
from manijax.forecast.adaptation import factors_along
from manijax.forecast.compiled import BATCH
from manijax.forecast.error_model import MASS
from manijax.forecast.model import Forecaster
from manijax.forecast.prediction import Factors
from manijax.forecast.predictor import METHODS, Ahead, Predictor
from manijax.forecast.recordings import Trajectories, as_list, duration, file_of, usable
from manijax.forecast.relative_poses import RelativePoses, pose_errors, to_matrices
from manijax.forecast.windows import SLACK, Motion, Rows, Window
from manijax.geometry import SE3

# The most files and times that are printed.
_FILES = 8
_TIMES = 5
# The seconds from which one recording's coverage is more than chance.
_LONG = 30
_COVERAGE = {
    "coverage_90": Column("90% holds", "{:.1%}"),
    "position_coverage_90": Column("position's", "{:.1%}"),
}
_METHOD_COLUMNS = _COVERAGE | {
    "log_likelihood": Column("log-likelihood", "{:.2f}"),
    "worst_coverage_90": Column("worst recording", "{:.1%}"),
}
_GROUP_COLUMNS = {
    "windows": Column("windows", "{:,.0f}"),
    "rotation_deg": Column("error", "{:.3g}°"),
    **_COVERAGE,
    "unfamiliar": Column("unfamiliar", "{:.0%}"),
}
Scores = dict[str, dict[str, float]]
AllFactors = Float[np.ndarray, "windows 2 methods 1 4"]
Curves = dict[str, Float[np.ndarray, " horizon"]]


@dataclass(frozen=True)
class Evaluation:
    """Mean errors over all windows, by method, at each of the times ``seconds`` ahead.

    Positions are in the files' unit, taken to be metres. ``violation`` is the worst of any pose
    that the method predicted.

    ``uncertainty`` is at the last of those times, by method. Of the rotation, it has the mean
    ``log_likelihood``, in nats with SO(3) of volume π², and how often the truth is in the 90%
    region, ``coverage_90``, and within the 90% radius, ``radius_coverage_90``. Names that start
    with ``position_`` or ``pose_`` are of those. With ``worst_`` before it, a coverage is that of
    the recording farthest from 90%, among those of 30 s or more. ``calibration`` has the model's
    coverage for other stated masses.

    ``by_file`` and ``by_speed`` have the model's figures for each file, and for the slowest, the
    middle and the fastest third of the windows, by how fast they turn.
    """

    seconds: Float[np.ndarray, " horizon"]
    rotation_deg: Curves
    position_m: Curves
    violation: dict[str, float]
    windows: int
    uncertainty: Scores
    calibration: dict[float, float]
    by_file: Scores = field(default_factory=dict)
    by_speed: Scores = field(default_factory=dict)

    def metrics(self) -> dict[str, float]:
        """A flat map: ``model/rotation_deg`` at the full horizon, ``...@0.5s`` at each step."""
        rows: Scores = {"data": {"windows": self.windows}}
        for method, violation in self.violation.items():
            rows[method] = {"violation": violation} | self.uncertainty[method]
            for name in ("rotation_deg", "position_m"):
                curve = getattr(self, name)[method].tolist()
                rows[method][name] = curve[-1]
                rows[method] |= {f"{name}@{t:g}s": error for t, error in zip(self.seconds, curve)}
        rows |= {f"file:{name}": row for name, row in self.by_file.items()}
        rows |= {f"speed:{name}": row for name, row in self.by_speed.items()}
        return ScoreTable(rows, {}).metrics()

    def _by_time(self, curves: Curves, unit: str, title: str) -> ScoreTable:
        every = -(-len(self.seconds) // _TIMES)
        times = [f"{seconds:.3g} s" for seconds in self.seconds]
        rows = {method: dict(zip(times, curve)) for method, curve in spaced(curves).items()}
        columns = {time: Column(time, "{:.3g}" + unit) for time in times[::-every][::-1]}
        return ScoreTable(rows, columns, title)

    def _by_group(self) -> ScoreTable:
        files = self.by_file
        title = "The model, by file and by speed"
        if len(files) > _FILES:
            worst = sorted(files, key=lambda name: files[name]["coverage_90"])[:_FILES]
            files = {name: files[name] for name in worst}
            title = f"The model, on the {_FILES} least covered files and by speed"
        note = f"Its worst constraint violation is {self.violation['model']:.1e}."
        return ScoreTable(files | self.by_speed, _GROUP_COLUMNS, title, note)

    def __rich__(self) -> Group:
        title = f"Mean rotation error by the time ahead, over {self.windows:,} windows"
        parts: list[Any] = [self._by_time(self.rotation_deg, "°", title), ""]
        if self.position_m["persistence"].any():
            parts += [self._by_time(self.position_m, " m", "Mean position error"), ""]
        title = f"The rotation {self.seconds[-1]:.3g} s ahead (nats, with SO(3) of volume π²)"
        parts += [ScoreTable(spaced(self.uncertainty), _METHOD_COLUMNS, title), ""]
        return Group(*parts, self._by_group())


def _measure(
    predictor: Predictor, window: Window, seconds: Ahead, true: RelativePoses, factors: AllFactors
) -> tuple[dict[str, Any], dict[str, Array]]:
    """Each method's errors at every time, and its scores at the last; and what each window is."""
    true_poses = to_matrices(true)

    def measure(method: Predictor, own_factors: Factors) -> dict[str, Any]:
        poses = method.poses(window, seconds)
        prediction = method.predict(window, seconds[-1:], own_factors)
        return {
            "errors": pose_errors(poses, true_poses),
            "violation": SE3().violation(poses).max(1),
            "scores": prediction.scores(true_poses[:, -1]),
            "unfamiliar": prediction.unfamiliar,
        }

    methods = predictor.each_method(measure, factors)
    windows = {
        "rotation_deg": methods["model"]["errors"][:, -1, 1],
        "unfamiliar": methods["model"]["unfamiliar"],
        "speed": window.speeds()[:, 1],
    }
    return methods, windows


def _measure_all(
    model: Forecaster, motion: Motion, rows: Rows, seconds: np.ndarray, factors: AllFactors
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """`_measure` of all moments. Errors are kept as each batch's sum, so memory stays small."""
    results = []
    with doing("scoring") as stage:
        for places, count in padded_rows(len(rows), BATCH):
            stage.update(f"{places[0]:,} of {len(rows):,} windows")
            arguments = np.float32(seconds), motion.future(rows[places], seconds), factors[places]
            found = serving.run(model, _measure, motion, rows[places], *arguments)
            methods, windows = take(found, slice(count))
            for method in methods.values():
                method["errors"] = method["errors"].sum(0, float, keepdims=True)
            results.append((methods, windows))
    return concatenate(results)


def _scored_times(model: Forecaster, last: float) -> Float[np.ndarray, " times"]:
    """The model's steps, and those of the rows' rate, so that metrics keep their keys."""
    steps = np.arange(1, model.horizon + 1) / model.rate
    tenths = np.arange(1, int(last * model.row_rate) + 1) / model.row_rate
    seconds = np.sort(np.r_[steps, tenths[~np.isclose(tenths[:, None], steps).any(1)]])
    return np.append(seconds[seconds < last * (1 - SLACK)], last)


def _means(scores: Mapping[str, np.ndarray]) -> dict[str, float]:
    return {name: float(np.mean(scores[name], dtype=float)) for name in scores if name != "mass"}


def _by_group(scores: Mapping[str, np.ndarray], groups: Mapping[str, Rows]) -> Scores:
    filled = {name: rows for name, rows in groups.items() if len(rows)}
    return {name: {"windows": len(r)} | _means(take(scores, r)) for name, r in filled.items()}


def _worst(scores: Mapping[str, np.ndarray], recordings: list[Rows]) -> dict[str, float]:
    """Each coverage on the recording where it is farthest from its stated mass."""
    worst = {}
    for name in scores:
        if "coverage" in name and recordings:
            held = np.array([scores[name][rows].mean(dtype=float) for rows in recordings])
            worst[f"worst_{name}"] = float(held[np.abs(held - MASS).argmax()])
    return worst


def evaluate(
    model: Forecaster,
    trajectories: Trajectories,
    *,
    ahead: float | None = None,
    adapt: bool = True,
    progress: bool = False,
) -> Evaluation:
    """Score every window of the trajectories. ``rich.print`` shows the result as tables.

    Args:
        ahead: stop this many seconds ahead, short of the horizon.
        adapt: let each method's uncertainty follow its own past errors within each trajectory, as
            in a rolling `forecast`.
        progress: say on standard error how far it has come.
    """
    last = model.seconds_ahead(ahead)
    needed = model.span + last
    recordings = usable(as_list(trajectories), needed, model.rate, model.gap, model.signals)
    motion = model.motion(recordings)
    rows = motion.moments(model.span, last, model.rate)
    files = [file_of(recording[0]) for recording in recordings]
    name = files[0] if len(set(files)) == 1 else f"{len(set(files))} files"
    if not len(rows):
        raise DataError(name, f"too short: over {needed:g} s without a gap are needed")
    serving.warn_of_fallbacks(model, motion, rows, name)

    seconds = _scored_times(model, last)
    with reporting(progress):
        if adapt:
            factors = factors_along(model, motion, rows, seconds[-1:], each_method=True)
        else:
            factors = np.ones((len(rows), 2, len(METHODS), 1, 4), np.float32)
        methods, windows = _measure_all(model, motion, rows, seconds, factors)
    windows["unfamiliar"] |= serving.uncalibrated(model, motion, rows)
    serving.warn_if_unfamiliar(windows["unfamiliar"], name)

    errors = {method: methods[method]["errors"].sum(0) / len(rows) for method in METHODS}
    numbers, starts = np.unique(motion.recording[rows], return_index=True)
    each = zip(numbers, np.split(np.arange(len(rows)), starts[1:]))
    long = [own for k, own in each if sum(map(duration, recordings[k])) >= _LONG * (1 - SLACK)]
    scores = {method: methods[method]["scores"] for method in METHODS}
    uncertainty = {method: _means(own) | _worst(own, long) for method, own in scores.items()}
    uncertainty["model"]["unfamiliar"] = float(windows["unfamiliar"].mean())
    thirds = np.array_split(windows.pop("speed").argsort(), 3)
    own = scores["model"] | windows
    in_file = np.array(files)[motion.recording[rows]]
    return Evaluation(
        seconds=seconds,
        rotation_deg={method: errors[method][:, 1] for method in METHODS},
        position_m={method: errors[method][:, 0] for method in METHODS},
        violation={method: float(methods[method]["violation"].max()) for method in METHODS},
        windows=len(rows),
        uncertainty=uncertainty,
        calibration=coverage(own["mass"]),
        by_file=_by_group(own, {f: np.flatnonzero(in_file == f) for f in dict.fromkeys(files)}),
        by_speed=_by_group(own, dict(zip(("slow", "medium", "fast"), thirds))),
    )
