"""The default model on the start and end points of the paper's follow-up (arXiv 2602.03082).

    python -m experiments.pairs --preset cpu --data DIR --out out/pairs

DIR holds pairs/sphere_pairs.npz and pairs/so3_pairs.npz, each with x_train, y_train, x_val, y_val,
x_test and y_test. ``cpu`` and ``paper`` are the same, and take about two minutes on two cores.
Expect a test MSE of 0.003 or less on the sphere, and 0.02 or less on SO(3).
"""

from pathlib import Path
from typing import Any

import numpy as np
import tyro
from flax import nnx
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from experiments.report import Preset, Seed, report
from manijax import nn, train
from manijax.geometry import SO3, Sphere

# Each set, with the time between its start and end points.
SYSTEMS: dict[str, tuple[Sphere | SO3, float]] = {"sphere": (Sphere(3), 2.0), "so3": (SO3(), 10.0)}


def main(data: Path, out: Path, preset: Preset = "cpu", seed: Seed = 0) -> None:
    out.mkdir(parents=True, exist_ok=True)
    config, depth = (
        (train.Config(epochs=1, seed=seed), 1)
        if preset == "smoke"
        else (train.Config(epochs=500, seed=seed), 4)
    )
    figure = Figure(figsize=(9, 3.4), dpi=90, layout="constrained")
    metrics: dict[str, Any] = {}
    for axes, (name, (manifold, horizon)) in zip(figure.subplots(1, 2), SYSTEMS.items()):
        arrays = np.load(data / "pairs" / f"{name}_pairs.npz")
        pairs, valid, (x, y) = (
            tuple(arrays[f"{side}_{split}"].reshape(-1, 1, *manifold.shape) for side in "xy")
            for split in ("train", "val", "test")
        )
        constraint = nn.Exponential(manifold, dt=horizon)
        model = nn.Transformer(constraint, depth=depth, every_block=False, rngs=nnx.Rngs(seed))
        model, history = train.fit(model, train.mse, pairs, valid, config)

        predicted = nnx.jit(lambda model, x: model(x))(model, x)
        neighbour = KDTree(pairs[0].reshape(len(pairs[0]), -1)).query(x.reshape(len(x), -1))[1]
        row = {
            "test_mse": np.mean((predicted - y) ** 2),
            "valid_mse": min(history.valid_loss),
            "nearest_neighbour_test_mse": np.mean((pairs[1][neighbour] - y) ** 2),
            "identity_test_mse": np.mean((x - y) ** 2),
            "violation": manifold.violation(predicted).max(),
        }
        metrics |= {f"{name}/{key}": value for key, value in row.items()}
        axes.semilogy(history.train_loss, label="training")
        axes.semilogy(history.valid_loss, label="validation")
        axes.axhline(row["nearest_neighbour_test_mse"], c="k", ls=":", label="nearest neighbour")
        axes.set(title=name, xlabel="epoch", ylabel="MSE")
        axes.legend()
    figure.savefig(out / "pairs.png")
    report(out, {"preset": preset, "seed": seed, "training": config}, metrics)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
