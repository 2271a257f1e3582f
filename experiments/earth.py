"""Where eruptions, earthquakes, floods and fires happen: the standard benchmark on the sphere.

    python -m experiments.earth --preset cpu --data DIR --out out/earth

DIR holds earth/volerup.csv, quakes_all.csv, flood.csv and fire.csv. Each is split at random
80/10/10, five times, by the seeds from ``--seed`` on.
``cpu`` uses the defaults of ``learn_density``, and takes about 12 minutes.
Expect -5.3, -0.4, 0.44 and -1.6. ``paper`` has four times the steps and twice the members.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from jaxtyping import Float
from matplotlib.figure import Figure
from scipy.spatial import KDTree
from scipy.special import logsumexp

import manijax
from experiments.report import UNITS, Preset, Seed, report
from manijax import plot, train
from manijax.data import read_locations
from manijax.density.mixture import mixing_weights

Directions = Float[np.ndarray, "n 3"]
FILES = {"volcano": "volerup", "earthquake": "quakes_all", "flood": "flood", "fire": "fire"}
CONCENTRATIONS = np.geomspace(1, 1e7, 15)
PRESETS: dict[str, dict] = {
    "smoke": {"members": 1, "config": train.Config(epochs=1, steps_per_epoch=2)},
    "cpu": {},
    "paper": {
        "members": 8,
        "config": train.Config(epochs=20, steps_per_epoch=500, learning_rate=5e-3),
    },
}


def kernel_scores(known: Directions, x: Directions) -> Float[np.ndarray, "bandwidths n"]:
    """The log-density of a von Mises-Fisher kernel estimate, at each bandwidth."""
    cosine = x @ known.T
    best = cosine.max(1)
    drop = (cosine - best[:, None]).astype(np.float32)
    sums = np.log([np.exp(np.maximum(k * drop, -50)).sum(1) for k in CONCENTRATIONS.tolist()])
    sums = sums + CONCENTRATIONS[:, None] * (best - 1)
    heights = CONCENTRATIONS / (-2 * np.pi * np.expm1(-2 * CONCENTRATIONS) * len(known))
    return sums + np.log(heights)[:, None]


def mixed(valid: np.ndarray, test: np.ndarray) -> Float[np.ndarray, " n"]:
    """Test log-densities of the mixture that suits the validation points."""
    return logsumexp(test + np.log(mixing_weights(valid))[:, None], 0)


def one_split(points: Directions, seed: int, options: dict) -> tuple[dict[str, float], Any]:
    """Negative log-likelihoods, and the learned density."""
    shuffled = np.random.default_rng(seed).permutation(points)
    known, valid, test = np.split(shuffled, [int(0.8 * len(points)), int(0.9 * len(points))])
    model, _ = manijax.learn_density(known, valid=(valid, None), **options)
    both = np.concatenate([valid, test])
    ours, kernels = np.asarray(model().log_prob(both))[None], kernel_scores(known, both)
    new = KDTree(known).query(test)[0] > 1e-9
    row = {"repeated_share": 1 - new.mean()}
    for prefix, scores in (("", ours), ("kernel_", kernels), ("blend_", np.r_[ours, kernels])):
        nll = -mixed(*np.split(scores, [len(valid)], 1))
        row |= {f"{prefix}nll": nll.mean(), f"{prefix}nll_new": nll[new].mean()}
    return row, model()


def main(data: Path, out: Path, preset: Preset = "cpu", seed: Seed = 0) -> None:
    smoke = preset == "smoke"
    results: dict[str, Any] = {}
    figure = Figure(figsize=(11, 5.6), dpi=90, layout="constrained")
    for part, (name, file) in zip(figure.subfigures(2, 2, squeeze=False).flat, FILES.items()):
        points = read_locations(data / "earth" / f"{file}.csv").points[: 500 if smoke else None]
        rows, densities = zip(
            *(
                one_split(points, k, PRESETS[preset])
                for k in range(seed, seed + (1 if smoke else 5))
            )
        )
        results |= {f"{name}/{key}": np.mean([row[key] for row in rows]) for key in rows[0]}
        results[f"{name}/nll_std"] = np.std([row["nll"] for row in rows])
        resolution = 10 if smoke else 240
        plot.sphere_density(
            densities[0].log_prob, resolution=resolution, log=True, title=name, figure=part
        )
        print(f"finished {name}", file=sys.stderr)
    note = (
        f"{UNITS} Uniform scores 2.53. Columns that end in _new leave out test points that repeat "
        "a training point. The blend mixes our density with the kernel estimate."
    )
    report(out, {"preset": preset, "seed": seed, **PRESETS[preset]}, results, note=note)
    figure.savefig(out / "earth.png")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
