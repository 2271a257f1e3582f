"""Table 1 of "Transformers on Manifolds": nine models on S² and on SO(3), and our default model.

    python -m experiments.table1 --preset cpu --out out/table1

``paper`` is 18 variants × 50 data sets. ``cpu`` cuts that to 3 data sets, and the unguided rows'
velocity networks to 200 epochs. It takes about an hour and a half of CPU time. Each job leaves a
file in OUT/jobs, and a rerun skips those that have one. ``table1.sbatch`` runs the jobs as a SLURM
array.
"""

import json
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from experiments.report import Preset, command_line, hardware, report, write_json
from experiments.sampled import learned, stored
from experiments.table1 import summary, systems, unguided
from experiments.table1.variants import (
    EQUAL_VARIANTS,
    OUR_VARIANTS,
    PAPER_VARIANTS,
    PRESETS,
    UNGUIDED_VARIANTS,
    Variant,
    run,
)
from manijax.geometry import Projector

VARIANTS = (*PAPER_VARIANTS, *OUR_VARIANTS, *EQUAL_VARIANTS, *UNGUIDED_VARIANTS)


def job(index: int, data_sets: int) -> tuple[Variant, int]:
    """The paper's mapping from a task's number, which starts at 1. Our variants follow its own."""
    task = index - 1
    for variants in (PAPER_VARIANTS, OUR_VARIANTS, EQUAL_VARIANTS + UNGUIDED_VARIANTS):
        if 0 <= task < len(variants) * data_sets:
            return variants[task % len(variants)], task // len(variants)
        task -= len(variants) * data_sets
    raise ValueError(f"--index must be from 1 to {len(VARIANTS) * data_sets}, got {index}")


def main(
    out: Path,
    preset: Preset = "cpu",
    index: int | None = None,
    only: tuple[str, ...] = (),
    gather: bool = False,
    seed: int = 0,
    runs: int | None = None,
    epochs: int | None = None,
    data: Path | None = None,
    exact_labels: bool = False,
    batch_size: int | None = None,
    perceptron: float | None = None,
) -> None:
    """Args:
    out: The folder for the jobs, the table and the figure.
    preset: The size of the run.
    index: Run this job alone: variant (K - 1) mod 18 on data set (K - 1) // 18.
    only: Run these variants alone, such as so3_projected.
    gather: Run nothing, and report the jobs that have finished.
    seed: The number of the first data set. It draws its points and the starting weights.
    runs: The number of data sets, if not the preset's.
    epochs: The most epochs for all but the default's own budget, if not the preset's.
    data: Train on the authors' pairs, in DATA/pairs. Runs then differ in their weights alone.
    exact_labels: With --data, replace the authors' end points on SO(3) by exact ones.
    batch_size: For all but the default's own budget, if not 128.
    perceptron: Give the unguided rows the library's velocity network, with a noise of this many
        times the deviation of its samples.
    """
    changes: dict[str, Any] = {"data_sets": runs, "epochs": epochs, "batch_size": batch_size}
    settings = replace(PRESETS[preset], **{k: v for k, v in changes.items() if v is not None})
    if unknown := set(only) - {variant.name for variant in VARIANTS}:
        raise ValueError(f"no variant is named {', '.join(sorted(unknown))}")
    if exact_labels and not data:
        raise ValueError("--exact-labels needs --data: the generated labels are exact already")
    source = ("_authors_exact" if exact_labels else "_authors") if data else ""
    variants = [v for v in VARIANTS if not data or v.horizon == systems.HORIZONS[v.system]]

    def file(variant: Variant, number: int) -> Path:
        cut = f"_{epochs}_epochs" if epochs else ""
        cut += f"_batch_{batch_size}" if batch_size else ""
        cut += f"_perceptron_{perceptron:g}" if perceptron else ""
        return out / "jobs" / f"{preset}{source}{cut}" / f"{variant.name}-{number}.json"

    def splits(variant: Variant, number: int) -> systems.Splits:
        if data:
            return systems.authors_pairs(data, variant.system, exact_labels)
        return systems.data_set(variant.system, number, variant.horizon, settings.sizes)

    sets = range(seed, seed + settings.data_sets)
    wanted = {v: list(sets) for v in variants if not only or v.name in only}
    if index is not None:
        variant, number = job(index, settings.data_sets)
        wanted = {variant: [seed + number]}
    # Jobs that run side by side must not share a projection's folder.
    kept = out if index is None else out / "jobs" / f"task-{index}"

    def projection(variant: Variant, number: int) -> Projector | None:
        if variant not in UNGUIDED_VARIANTS:
            return learned(variant.system, preset, seed, kept) if "flow" in variant.model else None
        if not perceptron:
            return unguided.learn(splits(variant, number), settings.velocity_epochs)
        points = np.concatenate(splits(variant, number).train)[:, 0]
        noise = perceptron * points.var(0).mean().item() ** 0.5
        name = f"{variant.system}{source}_perceptron_{perceptron:g}"
        return stored(name, points, preset, number, kept, noise=noise, guided=False)

    # A CPU gains nothing from many models at once, and would wait for the last to stop.
    together = 1 if jax.default_backend() == "cpu" else settings.data_sets
    for variant, numbers in {} if gather else wanted.items():
        left = [number for number in numbers if not file(variant, number).exists()]
        for group in (left[k : k + together] for k in range(0, len(left), together)):
            flows = [projection(variant, k) for k in group]
            records = run(variant, group, [splits(variant, k) for k in group], settings, flows)
            for number, record in zip(group, records):
                write_json(file(variant, number), record | {"hardware": hardware()})
            print(f"finished {variant.name} on {len(group)} data set(s)", file=sys.stderr)
    if index is not None:
        return

    done = {
        v.name: {k: json.loads(file(v, k).read_text()) for k in sets if file(v, k).exists()}
        for v in variants
    }
    finished = {
        name: {k: record["scores"] for k, record in found.items()}
        for name, found in done.items()
        if found
    }
    if not finished:
        raise ValueError(f"{out} holds no finished job of the preset {preset}")
    nearest = {
        v.system: np.mean([systems.nearest_test_mse(splits(v, k)) for k in sets])
        for v in EQUAL_VARIANTS
    }
    full = asdict(PRESETS["paper"])
    cuts = [f"{k} {full[k]} to {v}" for k, v in asdict(settings).items() if v != full[k]]
    notes = [
        f"{sum(map(len, done.values()))} of {len(variants) * settings.data_sets} jobs are done.",
        f"The nearest training pair has a test MSE of {nearest['sphere']:.3g} on the sphere, and "
        f"{nearest['so3']:.3g} on SO(3).",
        f"Cut from the paper's size: {', '.join(cuts) or 'nothing'}.",
        "The published figures come from other data: the paper gives no horizon or sample counts.",
        "The unguided rows are Algorithm 2, on each data set's own training points.",
        "The other flow rows share one projection, from 20,000 uniform samples, with our guide.",
        "Seconds are of CPU time, with compilation, and without learning the projections.",
    ]
    devices = {record["hardware"]["device"] for found in done.values() for record in found.values()}
    text = "\n\n".join([summary.table(finished), "\n".join(notes), summary.takeaways(finished)])
    config: dict[str, Any] = {
        "preset": preset,
        "seed": seed,
        "perceptron": perceptron,
        "pairs": source.lstrip("_") or "generated",
    }
    config |= {"trained_on": sorted(devices), **asdict(settings)}
    simple = {f"{system}_nearest/test_mse": mse for system, mse in nearest.items()}
    report(out, config, summary.metrics(finished) | simple, text)
    summary.figure(finished).savefig(out / "table1.png")


if __name__ == "__main__":
    try:
        command_line(main, __doc__)
    except ValueError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
