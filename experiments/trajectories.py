"""Pose forecasts 1 s ahead on KITTI and EuRoC, with the default settings of ``manijax fit``.

    python -m experiments.trajectories --preset cpu --data DIR --out out/trajectories

DIR holds kitti/00.txt to 10.txt and euroc/SEQUENCE.csv. ``cpu`` trains one seed, in about five
minutes, and ``paper`` averages three. Expect a rotation error within 3% of the linear model's, a
higher log-likelihood than its Student-t, and 90% regions that hold about that share.
"""

import time
from pathlib import Path

import numpy as np
import tyro

from experiments.report import UNITS, Preset, report
from manijax import forecast
from manijax.data import read_trajectory
from manijax.forecast.overview import overview

_EUROC = "MH_04_difficult", "MH_05_difficult", "V1_01_easy", "V1_02_medium", "V2_01_easy"
SPLITS = {
    "kitti": ([f"{k:02}.txt" for k in range(9)], ["09.txt", "10.txt"]),
    "euroc": ([f"{name}.csv" for name in _EUROC], ["V1_03_difficult.csv"]),
}


def main(data: Path, out: Path, preset: Preset = "cpu") -> None:
    out.mkdir(parents=True, exist_ok=True)
    seeds, steps = range(3 if preset == "paper" else 1), 4 if preset == "smoke" else None
    metrics = {}
    for name, (train_files, test_files) in SPLITS.items():
        train, test = (
            [read_trajectory(data / name / file) for file in files[: 1 if steps else None]]
            for files in (train_files, test_files)
        )
        runs = []
        for seed in seeds:
            began = time.perf_counter()
            model, _ = forecast.fit(train, seed=seed, steps=steps)
            seconds = time.perf_counter() - began
            result = forecast.evaluate(model, test)
            runs.append({**result.metrics(), "model/train_seconds": seconds})
        for key in runs[0]:
            if "@" not in key and key != "data/windows":
                metrics[f"{name}_{key}"] = np.mean([run[key] for run in runs])
        shown = test[0][: int(np.searchsorted(test[0].times, test[0].times[0] + 30))]
        overview(model, shown, result).savefig(out / f"{name}.png")
    report(out, {"preset": preset, "seeds": list(seeds), "splits": SPLITS}, metrics, note=UNITS)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
