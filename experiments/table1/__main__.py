"""Table 1 of "Transformers on Manifolds": nine models on S² and on SO(3), and our default model.

    python -m experiments.table1 --preset cpu --out out/table1

``paper`` is 18 variants × 50 data sets. ``cpu`` cuts that to 3 data sets, and the paper's models
from 500 epochs to 100; it takes about 20 minutes on two cores. Each job leaves a file in OUT/jobs,
and a rerun skips those that have one. ``table1.sbatch`` runs the jobs as a SLURM array.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import jax
import tyro

from experiments.report import Preset, hardware, report, write_json
from experiments.table1 import summary
from experiments.table1.variants import OUR_VARIANTS, PAPER_VARIANTS, PRESETS, Variant, run

VARIANTS = (*PAPER_VARIANTS, *OUR_VARIANTS)


def job(index: int, data_sets: int) -> tuple[Variant, int]:
    """The paper's mapping from a task's number, which starts at 1. Our variants follow its own."""
    task = index - 1
    for variants in (PAPER_VARIANTS, OUR_VARIANTS):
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
) -> None:
    """Args:
    out: The folder for the jobs, the table and the figure.
    preset: The size of the run.
    index: Run this job alone: variant (K - 1) mod 18 on data set (K - 1) // 18.
    only: Run these variants alone, such as so3_projected.
    gather: Run nothing, and report the jobs that have finished.
    seed: The number of the first data set. It draws its points and the starting weights.
    """
    settings = PRESETS[preset]
    if unknown := set(only) - {variant.name for variant in VARIANTS}:
        raise ValueError(f"no variant is named {', '.join(sorted(unknown))}")

    def file(variant: Variant, number: int) -> Path:
        return out / "jobs" / preset / f"{variant.name}-{number}.json"

    sets = range(seed, seed + settings.data_sets)
    wanted = {v: list(sets) for v in VARIANTS if not only or v.name in only}
    if index is not None:
        variant, number = job(index, settings.data_sets)
        wanted = {variant: [seed + number]}
    # Two cores gain nothing from 50 models at once, and would wait for the last to stop.
    together = 3 if jax.default_backend() == "cpu" else settings.data_sets
    for variant, numbers in {} if gather else wanted.items():
        left = [number for number in numbers if not file(variant, number).exists()]
        for group in (left[k : k + together] for k in range(0, len(left), together)):
            for number, scores in zip(group, run(variant, group, settings)):
                write_json(file(variant, number), {"scores": scores, "hardware": hardware()})
            print(f"finished {variant.name} on {len(group)} data set(s)", file=sys.stderr)
    if index is not None:
        return

    files = {v.name: [file(v, k) for k in sets] for v in VARIANTS}
    done = {
        name: [json.loads(f.read_text()) for f in fs if f.exists()] for name, fs in files.items()
    }
    finished = {name: [record["scores"] for record in runs] for name, runs in done.items() if runs}
    if not finished:
        raise ValueError(f"{out} holds no finished job of the preset {preset}")
    full = asdict(PRESETS["paper"])
    cuts = [f"{k} {full[k]} to {v}" for k, v in asdict(settings).items() if v != full[k]]
    notes = [
        f"{sum(map(len, done.values()))} of {len(VARIANTS) * settings.data_sets} jobs are done.",
        f"Cut from the paper's size: {', '.join(cuts) or 'nothing'}.",
        "The published figures come from other data: the paper gives no horizon or sample counts.",
    ]
    devices = sorted({record["hardware"]["device"] for runs in done.values() for record in runs})
    text = "\n\n".join([summary.table(finished), "\n".join(notes), summary.takeaways(finished)])
    config = {"preset": preset, "seed": seed, "trained_on": devices, **asdict(settings)}
    report(out, config, summary.metrics(finished), text)
    summary.figure(finished).savefig(out / "table1.png")


if __name__ == "__main__":
    try:
        tyro.cli(main, description=__doc__)
    except ValueError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
