"""Time the kernels and the models beside their peers, on this machine's default device.

    python -m benchmarks --out out/benchmarks

A row's ``speedup`` is over its first peer, and ``vs_fastest`` over its best one. ``limit`` is its
time over that of a copy of its bytes, or of its arithmetic in a large matrix product. A kernel's
row is at the batch size nearest 131,072, and results.json has the others as ``NAME@BATCH``.
With --runs, each figure is the median over new processes, and its range is ``_low`` to ``_high``.
"""

import fnmatch
import multiprocessing
import sys
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import tyro
from matplotlib.figure import Figure

from benchmarks import kernels, models
from benchmarks.rows import run, summed_up, table
from experiments.report import report


def draw(sweeps: Mapping[str, Mapping[int, Mapping[str, float]]]) -> Figure:
    """A panel for each kernel: its speed-up over the fastest peer, by batch size."""
    names = list(dict.fromkeys(name.partition("_grad")[0].partition("_vmap")[0] for name in sweeps))
    columns = min(len(names), 5)
    rows = -(-len(names) // columns)
    figure = Figure(figsize=(1 + 2.2 * columns, 0.8 + 1.8 * rows), dpi=90, layout="constrained")
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, name in zip(panels, names):
        for form, label in (("", "forward"), ("_grad", "with gradient")):
            sweep = sweeps.get(name + form, {})
            ratios = [row.get("vs_fastest", float("nan")) for row in sweep.values()]
            axes.plot(list(sweep), ratios, ".-", label=label)
        axes.axhline(1, c="0.6", lw=1)
        axes.set(xscale="log", yscale="log")
        axes.set_title(name, fontsize=9)
    panels[0].legend(fontsize=8)
    figure.supxlabel("batch size")
    figure.supylabel("speed-up over the fastest peer")
    return figure


def main(
    out: Path = Path("out/benchmarks"),
    batches: tuple[int, ...] = (1, 128, 4096, 131_072, 1_000_000),
    only: tuple[str, ...] = ("*",),
    skip: tuple[str, ...] = (),
    rounds: int = 15,
    runs: int = 1,
    cpu_time: bool = False,
) -> None:
    """Args:
    out: The folder for the table, the plot and results.json.
    batches: The kernels' batch sizes.
    only: The cases to run, by name or by a pattern such as 'so3.*'.
    skip: Peers to leave out, such as torch_compiled.
    rounds: The most timings of each rival in a run, of which the median is taken.
    runs: How many processes repeat it all, one after another.
    cpu_time: Count CPU seconds, for a busy machine. Set NPROC and OMP_NUM_THREADS to 1 with it.
    """
    cases = (*kernels.NAMES, *models.CASES)
    peers = (*kernels.PEERS, *models.PEERS)
    if unknown := [p for p in only if not fnmatch.filter(cases, p)] + sorted({*skip} - {*peers}):
        sys.exit(f"unknown: {unknown}. The cases are {cases}, and the peers {peers}")
    names = [case for case in cases if any(fnmatch.fnmatch(case, p) for p in only)]
    job = names, batches, skip, rounds, cpu_time
    if runs > 1:
        # Where a process's arrays happen to lie moves its times more than its rounds differ.
        fresh = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(1, fresh, max_tasks_per_child=1) as pool:
            results = [pool.submit(run, *job).result() for _ in range(runs)]
    else:
        results = [run(*job)]
    found = {label: summed_up([result[label] for result in results]) for label in results[0]}
    usual = min(batches, key=lambda n: abs(n - 131_072))
    rows = {name: found.get(name) or found[f"{name}@{usual}"] for name in names}
    metrics = {f"{name}/{k}": v for name, row in (rows | found).items() for k, v in row.items()}
    config = {
        "batches": batches,
        "rounds": rounds,
        "runs": runs,
        "skip": skip,
        "cpu_time": cpu_time,
    }
    report(out, config, metrics, table(rows))
    if sweeps := {k: {n: found[f"{k}@{n}"] for n in batches} for k in names if k not in found}:
        draw(sweeps).savefig(out / "benchmarks.png")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
