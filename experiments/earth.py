"""Where eruptions, earthquakes, floods and fires happen: the standard benchmark on the sphere.

    python -m experiments.earth --preset cpu --data DIR --out out/earth

DIR holds earth/volerup.csv, quakes_all.csv, flood.csv and fire.csv. Each is split at random
80/10/10, five times, by the seeds from ``--seed`` on.
``cpu`` and ``paper`` are the same, and take about 15 minutes. Our fit holds out rows of its own, so
only the kernel estimate uses the validation tenth.
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from matplotlib.figure import Figure
from scipy.spatial import KDTree
from scipy.special import logsumexp

from experiments.report import UNITS, Preset, Seed, command_line, report
from manijax import plot, tables
from manijax.data import read_points
from manijax.density.mixture import mixing_weights
from manijax.geometry import Sphere

Directions = Float[np.ndarray, "n 3"]
FILES = {"volcano": "volerup", "earthquake": "quakes_all", "flood": "flood", "fire": "fire"}
# The last three are spikes, which suit repeated rows.
CONCENTRATIONS = np.geomspace(1, 10**8.5, 18)


def kernel_scores(known: Directions, x: Directions) -> Float[np.ndarray, "bandwidths n"]:
    """The log-density of a von Mises-Fisher kernel estimate, at each bandwidth."""
    cosine = x @ known.T
    best = cosine.max(1)
    drop = (cosine - best[:, None]).astype(np.float32)
    sums = np.log([np.exp(np.maximum(k * drop, -50)).sum(1) for k in CONCENTRATIONS.tolist()])
    sums = sums + CONCENTRATIONS[:, None] * (best - 1)
    heights = CONCENTRATIONS / (-2 * np.pi * np.expm1(-2 * CONCENTRATIONS) * len(known))
    return sums + np.log(heights)[:, None]


def are_new(known: Directions, x: Directions) -> Bool[np.ndarray, " n"]:
    return KDTree(known).query(x)[0] > 1e-9


def baselines(known: Directions, valid: Directions, test: Directions) -> dict[str, np.ndarray]:
    """Test scores of the bandwidths' mixture, without and with the narrowest; and with all, tuned
    on the rows that are no repeats."""
    checks = kernel_scores(known, valid)
    scores = kernel_scores(known, test)
    tunings = {
        "kernel_": checks[:-3],
        "narrow_kernel_": checks,
        "kernel_for_new_": checks[:, are_new(known, valid)],
    }
    return {
        prefix: logsumexp(scores[: len(own)], 0, mixing_weights(own)[:, None])
        for prefix, own in tunings.items()
    }


def one_split(points: Directions, seed: int) -> tuple[dict[str, Any], tables.TableModel]:
    shuffled = np.random.default_rng(seed).permutation(points)
    known, valid, test = np.split(shuffled, [int(0.8 * len(points)), int(0.9 * len(points))])
    started = time.process_time()
    model = tables.fit(known, Sphere(3), seed=seed)
    row: dict[str, Any] = {"fit_cpu_seconds": time.process_time() - started}
    ours = model.log_prob(test)
    new = are_new(known, test)
    for prefix, scores in ({"": ours} | baselines(known, valid, test)).items():
        row |= {f"{prefix}nll": -scores.mean(), f"{prefix}nll_new": -scores[new].mean()}
    row["network_share"] = model.comparison.get("network", {"weight": 0})["weight"]
    is_inside = model.credibility(test, log_prob=ours) <= 0.9
    row |= {"coverage_90": is_inside.mean(), "coverage_90_new": is_inside[new].mean()}
    return row | {"repeated_share": 1 - new.mean()}, model


def main(data: Path, out: Path, preset: Preset = "cpu", seed: Seed = 0) -> None:
    smoke = preset == "smoke"
    results: dict[str, Any] = {}
    figure = Figure(figsize=(11, 6.4), dpi=90, layout="constrained")
    files = list(FILES.items())[-1 if smoke else 0 :]
    for part, (name, file) in zip(figure.subfigures(2, 2, squeeze=False).flat, files):
        points = read_points(data / "earth" / f"{file}.csv").points[:: 50 if smoke else 1]
        seeds = range(seed, seed + (1 if smoke else 5))
        rows, models = zip(*(one_split(points, k) for k in seeds))
        results |= {f"{name}/{key}": np.mean([row[key] for row in rows]) for key in rows[0]}
        results[f"{name}/nll_std"] = np.std([row["nll"] for row in rows])
        plot.table_density(models[0].density(), points, title=name, figure=part)
        print(f"finished {name}: {results[f'{name}/nll']:.3f}", file=sys.stderr)
    note = (
        f"{UNITS} Uniform scores 2.53. Columns that end in _new leave out test points that repeat "
        "a training point."
    )
    report(out, {"preset": preset, "seed": seed}, results, note=note)
    figure.savefig(out / "earth.png")


if __name__ == "__main__":
    command_line(main, __doc__)
