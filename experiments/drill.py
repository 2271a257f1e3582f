"""The orientations of three joints while drilling (Rancourt 1995), for a subject never seen.

    python -m experiments.drill --preset cpu --data DIR --out out/drill

DIR holds orientations/drill.csv. Each of the eight subjects is tested in turn, given the joint.
``cpu`` and ``paper`` are the same, and take about 2 minutes.
"""

from pathlib import Path

import numpy as np

from experiments.report import UNITS, Preset, Seed, command_line, report
from experiments.tabulated import NOTE, averaged, one_split
from manijax import plot
from manijax.data import read_points


def main(data: Path, out: Path, preset: Preset = "cpu", seed: Seed = 0) -> None:
    file = data / "orientations/drill.csv"
    table = read_points(file, given="Joint", groups="Subject", quaternion_order="wxyz")
    assert table.groups is not None
    rows = []
    for subject in np.unique(table.groups)[: 1 if preset == "smoke" else None]:
        row, model = one_split(table, table.groups == subject, seed, grouped=True, given=True)
        rows.append(row)
    note = f"{NOTE} {UNITS} Uniform scores 2.289."
    report(out, {"preset": preset, "seed": seed}, averaged("drill", rows), note=note)
    wrists = table.points[table.given["Joint"] == "Wrist"]
    figure = plot.table_density(model.density({"Joint": "Wrist"}), wrists, title="Wrist")
    figure.savefig(out / "drill.png")


if __name__ == "__main__":
    command_line(main, __doc__)
