"""The default model on the start and end points of the paper's follow-up (arXiv 2602.03082).

    python -m experiments.pairs --preset cpu --data DIR --out out/pairs --runs 5

DIR holds pairs/sphere_pairs.npz and pairs/so3_pairs.npz, each with x_train, y_train, x_val, y_val,
x_test and y_test. ``cpu`` and ``paper`` are the same, and take about three CPU minutes a run.
Expect a test MSE of 0.002 to 0.005 on the sphere, and 0.01 or less on SO(3).
Each fit leaves a file in OUT/jobs, and a rerun skips those that have one.
"""

import functools
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx
from matplotlib.figure import Figure

from experiments.report import Preset, Seed, command_line, remembered, report
from experiments.table1.systems import (
    MANIFOLDS,
    Splits,
    System,
    authors_pairs,
    nearest_test_mse,
    shuffled,
)
from manijax import nn, train

EPOCHS = {"sphere": 500, "so3": 300}


def fit(system: System, splits: Splits, seed: int, smoke: bool) -> dict[str, Any]:
    began = time.process_time()
    manifold = MANIFOLDS[system]
    x, y = splits.test
    model = nn.Transformer(nn.Exponential(manifold), depth=1 if smoke else 4, rngs=nnx.Rngs(seed))
    config = train.Config(epochs=2 if smoke else EPOCHS[system])
    pairs = shuffled(splits.train, seed)
    model, history = train.fit(model, train.mse, pairs, splits.valid, config)
    predicted = np.asarray(jax.jit(nn.Transformer.__call__)(model, x))
    return {
        "test_mse": np.mean((predicted - y) ** 2).item(),
        "valid_mse": min(history.valid_loss),
        "grown": history.grown,
        "violation": manifold.violation(predicted).max().item(),
        "cpu_seconds": time.process_time() - began,
        "curve": history.valid_loss,
    }


def main(
    data: Path,
    out: Path,
    preset: Preset = "cpu",
    seed: Seed = 0,
    runs: int = 1,
    only: tuple[System, ...] = ("sphere", "so3"),
) -> None:
    """Args:
    runs: The number of seeds, from --seed on. The table has their median, least and most.
    only: The systems to run.
    """
    figure = Figure(figsize=(9, 3.4), dpi=90, layout="constrained")
    metrics: dict[str, Any] = {}
    for axes, name in zip(figure.subplots(1, len(only), squeeze=False).flat, only):
        splits = authors_pairs(data, name)
        found = [
            remembered(
                out / "jobs" / preset / f"{name}-{k}.json",
                functools.partial(fit, name, splits, k, preset == "smoke"),
            )
            for k in range(seed, seed + runs)
        ]
        x, y = splits.test
        errors = [run["test_mse"] for run in found]
        row = {
            "test_mse": np.median(errors),
            "test_mse_least": min(errors),
            "test_mse_most": max(errors),
            "valid_mse": np.median([run["valid_mse"] for run in found]),
            "nearest_neighbour_test_mse": nearest_test_mse(splits),
            "identity_test_mse": np.mean((x - y) ** 2),
            "share_grown": np.mean([run["grown"] for run in found]),
            "violation": max(run["violation"] for run in found),
            "cpu_seconds": np.median([run["cpu_seconds"] for run in found]),
        }
        metrics |= {f"{name}/{key}": value for key, value in row.items()}
        for k, run in enumerate(found, seed):
            axes.semilogy(run["curve"], lw=0.8, label=f"seed {k}")
        axes.axhline(row["nearest_neighbour_test_mse"], c="k", ls=":", label="nearest neighbour")
        axes.set(title=name, xlabel="epoch", ylabel="validation MSE")
        axes.legend(fontsize=8)
    figure.savefig(out / "pairs.png")
    report(out, {"preset": preset, "seed": seed, "runs": runs}, metrics)


if __name__ == "__main__":
    command_line(main, __doc__)
