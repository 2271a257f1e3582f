"""Pose forecasts of cars, drones, hands and heads, with the default settings of ``manijax fit``.

    python -m experiments.trajectories --preset cpu --data DIR --out out/trajectories

DIR holds the folders kitti, euroc, tum, racing, heads and imu, with the files named below. ``cpu``
fits one seed to each set, in about eight minutes, and ``paper`` averages three. Expect a rotation
error at or below the ridge's, a higher log-likelihood, and 90% regions that hold 85 to 95% of
each recording.
"""

import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import manijax
from experiments.report import UNITS, Preset, command_line, report
from manijax import forecast
from manijax.data import Trajectory, read_trajectories
from manijax.forecast.overview import overview


@dataclass(frozen=True)
class Task:
    """``pattern`` makes a file's path from each of the names."""

    pattern: str
    train: str
    test: str
    horizon: float = 1.0
    signals: tuple[str, ...] = ()

    def read(self, data: Path, names: str) -> list[Trajectory]:
        files = [next(data.glob(self.pattern.format(name)), None) for name in names.split()]
        if None in files:
            raise FileNotFoundError(f"{data} lacks {self.pattern} for one of {names}")
        return read_trajectories([file for file in files if file], signals=self.signals)


_RACING = "racing/indoor_forward_{}_*.txt", "3 5 6 7", "9 10"
_SENSORS = tuple(f"{sensor}_{axis}" for sensor in ("gyro", "acc") for axis in "xyz")
TASKS = {
    "kitti": Task("kitti/{}.txt", "00 01 02 03 04 05 06 07 08", "09 10"),
    "euroc": Task("euroc/{}_*.csv", "MH_04 MH_05 V1_01 V1_02 V2_01", "V1_03"),
    "tum_vi": Task("tum/dataset-room{}_*.txt", "1 2 3 5", "4 6"),
    "racing": Task(*_RACING),
    "racing_short": Task(*_RACING, horizon=0.2),
    "heads": Task("heads/{}.csv", "train valid", "test"),
    "imu": Task("imu/{}_*.csv", "01 06 10 15 21", "02 07 11 16", horizon=0.1, signals=_SENSORS),
}
_KEPT = (
    "rotation_deg",
    "position_m",
    "log_likelihood",
    "coverage_90",
    "position_coverage_90",
    "worst_coverage_90",
    "worst_radius_coverage_90",
    "worst_position_coverage_90",
)


def _run(
    task: Task,
    train: list[Trajectory],
    test: list[Trajectory],
    seed: int,
    steps: int | None,
    stem: Path,
) -> dict[str, float]:
    began = time.perf_counter()
    used = time.process_time()
    model, _ = forecast.fit(train, horizon=task.horizon, seed=seed, steps=steps)
    row = {
        "model/train_seconds": time.perf_counter() - began,
        "model/train_cpu_seconds": time.process_time() - used,
    }
    result = forecast.evaluate(model, test)
    row |= {k: v for k, v in result.metrics().items() if ":" not in k and k.split("/")[1] in _KEPT}
    if seed == 0:
        shown = test[0][: int(np.searchsorted(test[0].times, test[0].times[0] + 30 * task.horizon))]
        overview(model, shown, result).savefig(f"{stem}.png")
        manijax.save(stem, model, overwrite=True)
    row["model/least_file_coverage_90"] = min(one["coverage_90"] for one in result.by_file.values())
    fixed = forecast.evaluate(model, test, adapt=False).uncertainty["model"]
    return row | {f"unadapted/{key}": fixed[key] for key in _KEPT if key in fixed}


def main(
    data: Path, out: Path, preset: Preset = "cpu", only: tuple[str, ...] = (), seed: int = 0
) -> None:
    """``only`` names the sets to run, by default all. ``seed`` is the first seed."""
    out.mkdir(parents=True, exist_ok=True)
    seeds = range(seed, seed + (3 if preset == "paper" else 1))
    steps = 4 if preset == "smoke" else None
    tasks = {name: TASKS[name] for name in only or (["kitti"] if steps else TASKS)}
    metrics: dict[str, Any] = {}
    for name, task in tasks.items():
        train, test = (task.read(data, names) for names in (task.train, task.test))
        if steps:
            train = [one[:400] for one in train[:2]]
            test = [test[0][:400]]
        runs = [_run(task, train, test, k, steps, out / name) for k in seeds]
        print(f"{name}: {runs}", file=sys.stderr)
        metrics |= {f"{name}_{key}": np.mean([run[key] for run in runs]) for key in runs[0]}
        errors = [run["model/rotation_deg"] for run in runs]
        metrics[f"{name}_model/rotation_range_deg"] = np.ptp(errors)
    report(out, {"preset": preset, "seeds": list(seeds), "tasks": tasks}, metrics, note=UNITS)


if __name__ == "__main__":
    command_line(main, __doc__)
