"""Learn projections onto S², SO(3) and a trefoil knot from samples alone.

    python -m experiments.projection --preset cpu --out out/projection

Inputs are points of each set with noise of 0.1 a coordinate. ``cpu`` takes about a minute on
two cores; expect them to land a mean 0.001, 0.003 and 0.005 from the sets, or nearer. ``paper``
trains for as many steps as the paper's velocity networks could (1,000 epochs of 4,000 points).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tyro
from matplotlib.figure import Figure
from scipy.spatial import KDTree

import manijax
from experiments.report import Preset, Seed, report
from manijax import train
from manijax.geometry import SO3, Sphere, so3, sphere

NOISE = 0.1
CONFIGS = {
    "smoke": train.Config(epochs=2, steps_per_epoch=10),
    "cpu": train.Config(epochs=40, steps_per_epoch=500, batch_size=256, learning_rate=4e-3),
    "paper": train.Config(epochs=1000, steps_per_epoch=31, batch_size=256, learning_rate=4e-3),
}


@dataclass(frozen=True)
class Target:
    sample: Callable[[jax.Array, tuple[int, ...]], jax.Array | np.ndarray]
    nearest: Callable[[Any], jax.Array | np.ndarray]


def trefoil(t: np.ndarray) -> np.ndarray:
    x, y = np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t)
    return np.stack([x, y, -np.sin(3 * t)], -1) / 3


def nearest_on_trefoil(u: np.ndarray) -> np.ndarray:
    """By search among a million points of the curve, which lie 1e-5 apart."""
    curve = trefoil(np.linspace(0, 2 * np.pi, 1_000_000))
    return curve[KDTree(curve).query(u)[1]]


TARGETS = {
    "sphere": Target(Sphere(3).sample, sphere.project),
    "so3": Target(SO3().sample, so3.project),
    "trefoil": Target(
        lambda key, shape: trefoil(2 * np.pi * np.asarray(jax.random.uniform(key, shape))),
        nearest_on_trefoil,
    ),
}


def gaps(a: jax.Array | np.ndarray, b: jax.Array | np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.subtract(a, b).reshape(len(a), -1), axis=1)


def draw(column: np.ndarray, name: str, stages: dict[str, tuple[np.ndarray, ...]]) -> None:
    histogram = column[2]
    histogram.set(xscale="log", xlabel="distance to the set")
    for row, (stage, (points, distance)) in enumerate(stages.items()):
        if name == "trefoil":
            shown, labels = points[:, :2], ("x", "y")
        elif name == "sphere":
            shown, labels = np.c_[np.hypot(*points[:, :2].T), points[:, 2]], ("hypot(x, y)", "z")
        else:
            shown = np.linalg.svd(points, compute_uv=False)[:, ::2]
            labels = "largest singular value", "smallest"
        axes = column[row]
        axes.set_title(f"{name}, {stage}")
        axes.scatter(*shown.T, s=2, c=f"C{row}")
        if row == 0:
            limits = {"xlim": axes.get_xlim(), "ylim": axes.get_ylim()}
        axes.set(xlabel=labels[0], ylabel=labels[1], aspect="equal", **limits)
        histogram.hist(distance, np.geomspace(1e-6, 1, 50).tolist(), alpha=0.7, label=stage)
    histogram.legend()


def main(out: Path, preset: Preset = "cpu", seed: Seed = 0) -> None:
    out.mkdir(parents=True, exist_ok=True)
    figure = Figure(figsize=(11, 9), dpi=80, layout="constrained")
    train_key, test_key, noise_key = jax.random.split(jax.random.key(seed), 3)
    metrics: dict[str, Any] = {}
    for column, (name, target) in zip(figure.subplots(3, 3).T, TARGETS.items()):
        learned, _ = manijax.learn_projection(
            target.sample(train_key, (20_000,)), config=replace(CONFIGS[preset], seed=seed)
        )
        clean = np.asarray(target.sample(test_key, (2000,)), np.float32)
        noisy = clean + NOISE * np.asarray(jax.random.normal(noise_key, clean.shape))
        landed, truth = np.asarray(learned.project(noisy)), target.nearest(noisy)
        before, after = gaps(noisy, truth), gaps(landed, target.nearest(landed))
        coarse = np.asarray(replace(learned, steps=4).project(noisy))
        row = {
            "distance_before": before.mean(),
            "distance": after.mean(),
            "own_estimate": learned.error,
            "distance_4_steps": gaps(coarse, target.nearest(coarse)).mean(),
            "from_nearest_point": gaps(landed, truth).mean(),
            "on_set_moves": gaps(learned.project(clean), clean).mean(),
            "share_outside": learned.outside(noisy).mean(),
        }
        metrics |= {f"{name}/{key}": value for key, value in row.items()}
        draw(column, name, {"before": (noisy, before), "after": (landed, after)})
    figure.savefig(out / "projection.png")
    report(
        out, {"preset": preset, "seed": seed, "noise": NOISE, "training": CONFIGS[preset]}, metrics
    )


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
