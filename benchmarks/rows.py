"""From races to the rows of a table."""

import sys
import time
from collections.abc import Mapping, Sequence
from statistics import median

import jax

from benchmarks import kernels, models
from benchmarks.timing import Rival, race
from experiments.report import markdown

Row = dict[str, float]
_COLUMNS = ("seconds", "spread", "compile_s", "peak_mb", "limit")


def measure(rivals: Mapping[str, Rival], rounds: int, cpu_time: bool) -> Row:
    """One row. The rivals named ``ours``, ``limit`` and ``unconstrained`` are not peers."""
    clock = time.process_time if cpu_time else time.perf_counter
    timings = race(rivals, rounds, clock)
    ours = rivals["ours"]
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


def summed_up(runs: Sequence[Row]) -> Row:
    """Each figure's median over the runs, and its range if there are several."""
    row = {}
    for key in runs[0]:
        values = [one[key] for one in runs]
        row[key] = median(values)
        if len(runs) > 1:
            row |= {f"{key}_low": min(values), f"{key}_high": max(values)}
    return row


def cell(row: Row, key: str, form: str = "{:.3g}") -> str:
    if key not in row:
        return ""
    ends = [form.format(row[key + end]) for end in ("_low", "_high") if key + end in row]
    return form.format(row[key]) + (f" ({' to '.join(ends)})" if ends else "")


def table(rows: Mapping[str, Row]) -> str:
    """The fastest peer comes first."""
    cells: dict[str, str] = {}
    for name, row in rows.items():
        cells |= {f"{name}/{key}": f"{row[key]:.3g}" if key in row else "" for key in _COLUMNS}
        cells[f"{name}/seconds"] = cell(row, "seconds")
        peers = [key[3:] for key in sorted(row, key=row.__getitem__) if key.startswith("vs_")]
        peers = [peer for peer in peers if not peer.endswith(("fastest", "_low", "_high"))]
        notes = [f"{cell(row, f'vs_{p}', '{:.3g}×')} {p}" for p in peers]
        if "constraint_overhead" in row:
            notes.append(f"the constraint costs {cell(row, 'constraint_overhead', '{:.0%}')}")
        cells[f"{name}/speed-up"] = ", ".join(notes)
    return markdown(cells)


def run(
    names: Sequence[str], batches: Sequence[int], skip: tuple[str, ...], rounds: int, cpu_time: bool
) -> dict[str, Row]:
    """A row for each model's case, and one named ``NAME@BATCH`` for each kernel and batch size."""
    # JAX's products would be TF32 on a recent GPU, and PyTorch's float32.
    jax.config.update("jax_default_matmul_precision", "highest")
    rows = {}
    for name in names:
        for batch in [0] if name in models.CASES else batches:
            label = f"{name}@{batch}" if batch else name
            rivals = kernels.rivals(name, batch, skip) if batch else models.CASES[name](skip)
            limit = {"product": models.product()} if name in models.COUNTED else {}
            rows[label] = measure(rivals | limit, rounds, cpu_time)
            print(table({label: rows[label]}).splitlines()[-1], file=sys.stderr)
    return rows
