"""Learn projections onto S², SO(3) and a trefoil knot from samples, and train models behind them.

    python -m experiments.projection --preset cpu --out out/projection

Each projection gets points of its set with noise of 0.1 a coordinate: expect them to land a mean
0.001, 0.003 and 0.005 from the sets, or nearer. Transformers of two blocks then train behind it for
15 epochs, on far targets and on random ones, which no model can fit. Expect them to stay as near,
but for the one with no guide. ``cpu`` takes about 7 minutes, and a rerun skips what OUT/jobs holds.
``paper`` trains each network for 1,000 epochs of 31 steps, as the paper's velocity networks could.
"""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx
from matplotlib.figure import Figure

from experiments.report import Preset, Seed, command_line, markdown, remembered, report
from experiments.sampled import CONFIGS, TARGETS, Target, learned
from manijax import nn, train

NOISE = 0.1
MODELS = ("guided_no_int", "guided", "exact_no_int", "exact", "unguided_no_int")


def gaps(a: jax.Array | np.ndarray, b: jax.Array | np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.subtract(a, b).reshape(len(a), -1), axis=1)


def draw(column: np.ndarray, name: str, stages: dict[str, tuple[np.ndarray, ...]]) -> None:
    histogram = column[2]
    histogram.set(xscale="log", xlabel="distance to the set")
    for row, (stage, (points, distance)) in enumerate(stages.items()):
        if name == "trefoil":
            shown = points[:, :2]
            labels = ("x", "y")
        elif name == "sphere":
            shown = np.c_[np.hypot(*points[:, :2].T), points[:, 2]]
            labels = ("hypot(x, y)", "z")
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


def behind(projector: Any, target: Target, every_block: bool, smoke: bool, seed: int) -> dict:
    """Test MSEs and distances from the set, after training with plain ``train.mse``."""
    x, other = np.asarray(target.exact.sample(jax.random.key(seed + 1), (2, 6000, 1)))
    tasks = {"far": np.asarray(target.far(x)), "random": other}
    options: dict[str, Any] = {"depth": 1 if smoke else 2, "every_block": every_block}
    model = nn.Transformer(nn.Projected(projector), relative=False, rngs=nnx.Rngs(seed), **options)
    data, valid = (
        [(x[rows], y[rows]) for y in tasks.values()] for rows in (np.s_[:4000], np.s_[4000:4800])
    )
    config = train.Config(epochs=1, steps_per_epoch=1) if smoke else train.Config(epochs=15)
    row = {}
    for (task, y), (fitted, _) in zip(
        tasks.items(), train.fit_many([model] * 2, train.mse, data, valid, config)
    ):
        predicted = np.asarray(jax.jit(nn.Transformer.__call__)(fitted, x[4800:]))
        off = gaps(predicted, target.exact.project(predicted))
        row[f"{task}_mse"] = np.mean((predicted - y[4800:]) ** 2)
        row |= {f"{task}_distance": off.mean(), f"{task}_worst": off.max()}
    return {key: float(value) for key, value in row.items()}


def main(
    out: Path, preset: Preset = "cpu", seed: Seed = 0, only: tuple[str, ...] = tuple(TARGETS)
) -> None:
    """``only`` names the sets to run."""
    if unknown := set(only) - set(TARGETS):
        raise SystemExit(f"unknown sets {sorted(unknown)}: choose from {', '.join(TARGETS)}")
    figure = Figure(figsize=(11, 9), dpi=80, layout="constrained")
    points_key, noise_key = jax.random.split(jax.random.key(seed))
    metrics: dict[str, Any] = {}
    models: dict[str, Any] = {}
    for column, name in zip(figure.subplots(3, len(only), squeeze=False).T, only):
        target = TARGETS[name]
        projection = learned(name, preset, seed, out)
        nearest = target.exact.project
        unguided = replace(projection, guide=())
        clean = np.asarray(target.exact.sample(points_key, (2000,)))
        noise = np.asarray(jax.random.normal(noise_key, clean.shape))
        noisy = clean + NOISE * noise
        before = gaps(noisy, nearest(noisy))
        for label, one in ((f"{name}_unguided", unguided), (name, projection)):
            landed = np.asarray(one.project(noisy))
            wild = one.project(clean + noise)
            after = gaps(landed, nearest(landed))
            row = {
                "distance_before": before.mean(),
                "distance": after.mean(),
                "own_estimate": one.error,
                "distance_from_noise_of_1": gaps(wild, nearest(wild)).mean(),
                "from_nearest_point": gaps(landed, nearest(noisy)).mean(),
                "on_set_moves": gaps(one.project(clean), clean).mean(),
            }
            metrics |= {f"{label}/{key}": value for key, value in row.items()}
        metrics[f"{name}/share_outside"] = projection.outside(noisy).mean()
        draw(column, name, {"before": (noisy, before), "after": (landed, after)})

        projectors = {"guided": projection, "exact": target.exact, "unguided": unguided}
        for model in MODELS[: 1 if preset == "smoke" else None]:
            given = projectors[model.removesuffix("_no_int")], target, model in projectors
            job = functools.partial(behind, *given, preset == "smoke", seed)
            row = remembered(out / "jobs" / preset / f"{name}_{model}-{seed}.json", job)
            models |= {f"{name}_behind_{model}/{key}": value for key, value in row.items()}
    figure.savefig(out / "projection.png")
    config = {"preset": preset, "seed": seed, "noise": NOISE, "training": CONFIGS[preset]}
    report(out, config, metrics | models, f"{markdown(metrics)}\n\n{markdown(models)}")


if __name__ == "__main__":
    command_line(main, __doc__)
