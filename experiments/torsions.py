"""The seven torsion angles of RNA residues (Murray et al. 2003): a density on a torus.

    python -m experiments.torsions --preset cpu --data DIR --out out/torsions

DIR holds torsions/rna.tsv. A tenth is tested: every tenth row, without and with its base given, and
then a tenth of the structures. ``cpu`` and ``paper`` are the same, and take about 5 minutes.
Expect -5.4 for every tenth row.
"""

import dataclasses
from pathlib import Path

import numpy as np

from experiments.report import Preset, Seed, command_line, report
from experiments.tabulated import NOTE, one_split
from manijax import plot
from manijax.data import read_points


def main(data: Path, out: Path, preset: Preset = "cpu", seed: Seed = 0) -> None:
    angles, rows = ("3-4", 60) if preset == "smoke" else ("3-9", None)
    table = read_points(data / "torsions/rna.tsv", angles=angles, given=2, groups=1)
    assert table.groups is not None
    table = dataclasses.replace(table, points=table.points[:rows], groups=table.groups[:rows])
    assert table.groups is not None
    tenth = np.arange(len(table.points)) % 10 == 0
    # A few ribosomes hold most rows, so structures are drawn until they make up a tenth.
    sizes, order = np.bincount(table.groups), np.random.default_rng(seed)
    small = order.permutation(np.flatnonzero(sizes <= len(tenth) / 20))
    structures = np.isin(table.groups, small[np.cumsum(sizes[small]) <= len(tenth) / 10])
    splits = {
        "rows": (tenth, False, False),
        "rows_given_base": (tenth, False, True),
        "structures": (structures, True, False),
    }
    results: dict[str, float] = {}
    models = []
    for name, (tested, grouped, given) in list(splits.items())[: 1 if preset == "smoke" else 3]:
        row, model = one_split(table, tested, seed, grouped=grouped, given=given)
        results |= {f"{name}/{key}": value for key, value in row.items()}
        models.append(model)
    note = f"{NOTE} Angles are in radians, so uniform scores 12.87."
    report(out, {"preset": preset, "seed": seed}, results, note=note)
    factors = [{"kind": "angles", "columns": [f"angle {k}" for k in range(1, table.space.n + 1)]}]
    plot.table_density(models[0].density(), table.points, factors).savefig(out / "torsions.png")


if __name__ == "__main__":
    command_line(main, __doc__)
