"""Time the geometry kernels beside the usual ways, in float32, on this machine's default device.

python -m benchmarks --out out/benchmarks
"""

from pathlib import Path

import jax
import tyro

from benchmarks.kernels import cases
from benchmarks.timing import race
from experiments.report import report


def main(
    out: Path = Path("out/benchmarks"),
    batches: tuple[int, ...] = (1, 128, 131_072),
    only: tuple[str, ...] = (),
    rounds: int = 15,
) -> None:
    """Args:
    out: The folder for the table and results.json.
    batches: The batch sizes.
    only: The cases to run; all by default.
    rounds: Timings of each function, of which the median is taken.
    """
    chosen = cases()
    if unknown := set(only) - set(chosen):
        raise SystemExit(f"unknown cases {sorted(unknown)}: choose from {list(chosen)}")
    metrics: dict[str, float] = {}
    for name in only or chosen:
        case = chosen[name]
        peers = {peer: f for peer, f in case.peers.items() if f}
        for peer in case.peers.keys() - peers.keys():
            print(f"{name}: skipped {peer}, which cannot be imported")
        for batch in batches:
            # The peers get full float32 products too, or their results would not be rotations.
            with jax.default_matmul_precision("highest"):
                timings = race({"ours": case.ours, **peers}, case.inputs(batch), rounds)
            ours = timings["ours"]
            for peer in peers or ["ours"]:
                row = {
                    "speedup": timings[peer].median / ours.median,
                    "ns_per_item": ours.median / batch * 1e9,
                    "peer_ns_per_item": timings[peer].median / batch * 1e9,
                    "spread": ours.spread,
                    "compile_s": ours.compile,
                    "scratch_bytes_per_item": ours.memory / batch,
                }
                metrics |= {f"{name}_vs_{peer}_{batch}/{k}": v for k, v in row.items()}
    report(out, {"batches": batches, "rounds": rounds, "dtype": "float32"}, metrics)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
