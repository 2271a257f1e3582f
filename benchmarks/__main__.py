"""Time the kernels and the models beside their peers, on this machine's default device.

    python -m benchmarks --out out/benchmarks

A row's ``speedup`` is over its first peer, and ``vs_fastest`` over its best one. ``limit`` is its
time over that of a copy of its bytes, or of its arithmetic in a large matrix product. A kernel's
row is at the batch size nearest 131,072, and results.json has the others as ``NAME@BATCH``.
"""

import fnmatch
import sys
from collections.abc import Mapping
from pathlib import Path

import tyro
from matplotlib.figure import Figure

from benchmarks import kernels, models
from benchmarks.timing import Rival, race
from experiments.report import markdown, report

_COLUMNS = ("seconds", "spread", "compile_s", "peak_mb", "limit")


def measure(rivals: Mapping[str, Rival], rounds: int) -> dict[str, float]:
    """One row. The rivals named ``ours``, ``limit`` and ``unconstrained`` are not peers."""
    timings, ours = race(rivals, rounds), rivals["ours"]
    seconds = timings["ours"].seconds
    row = {"seconds": seconds, "spread": timings["ours"].spread}
    for name, rival in rivals.items():
        prefix = "" if name == "ours" else f"{name}_"
        row |= {f"{prefix}spread": timings[name].spread, f"{prefix}compile_s": rival.compile_s}
        if rival.peak_bytes:
            row[f"{prefix}peak_mb"] = rival.peak_bytes / 1e6
    ratios = {name: timings[name].seconds / seconds for name in list(rivals)[1:]}
    if "limit" in ratios:
        row["limit"] = 1 / ratios.pop("limit")
    if "product" in ratios and ours.flops:
        row["limit"] = (rivals["product"].flops or 0) / ours.flops / ratios["product"]
    ratios.pop("product", None)
    if "unconstrained" in ratios:
        row["constraint_overhead"] = 1 / ratios.pop("unconstrained") - 1
    if ratios:
        row |= {"speedup": next(iter(ratios.values())), "vs_fastest": min(ratios.values())}
    return row | {f"vs_{name}": ratio for name, ratio in ratios.items()}


def table(rows: Mapping[str, Mapping[str, float]]) -> str:
    cells: dict[str, str] = {}
    for name, row in rows.items():
        cells |= {f"{name}/{key}": f"{row[key]:.3g}" if key in row else "" for key in _COLUMNS}
        peers = (p for p in row if p.startswith("vs_") and p != "vs_fastest")
        notes = [f"{row[p]:.3g}× {p[3:]}" for p in peers]
        if "constraint_overhead" in row:
            notes.append(f"the constraint costs {row['constraint_overhead']:.0%}")
        cells[f"{name}/speed-up"] = ", ".join(notes)
    return markdown(cells)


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
) -> None:
    """Args:
    out: The folder for the table, the plot and results.json.
    batches: The kernels' batch sizes.
    only: The cases to run, by name or by a pattern such as 'so3.*'.
    skip: Peers to leave out, such as torch_compiled.
    rounds: The most timings of each rival, of which the median is taken.
    """
    cases, peers = (*kernels.NAMES, *models.CASES), (*kernels.PEERS, *models.PEERS)
    if unknown := [p for p in only if not fnmatch.filter(cases, p)] + sorted({*skip} - {*peers}):
        sys.exit(f"unknown: {unknown}. The cases are {cases}, and the peers {peers}")
    config = {"batches": batches, "rounds": rounds, "skip": skip}
    rows, sweeps = {}, {}
    for name in (case for case in cases if any(fnmatch.fnmatch(case, p) for p in only)):
        if name in models.CASES:
            limit = {"product": models.product()} if name in models.COUNTED else {}
            rows[name] = measure(models.CASES[name](skip) | limit, rounds)
        else:
            sweeps[name] = {n: measure(kernels.rivals(name, n, skip), rounds) for n in batches}
            rows[name] = sweeps[name][min(batches, key=lambda n: abs(n - 131_072))]
        print(table({name: rows[name]}).splitlines()[-1], file=sys.stderr)
    flat = {f"{name}@{n}": row for name in sweeps for n, row in sweeps[name].items()}
    metrics = {f"{name}/{k}": v for name, row in (rows | flat).items() for k, v in row.items()}
    report(out, config, metrics, table(rows))
    if sweeps:
        draw(sweeps).savefig(out / "benchmarks.png")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
