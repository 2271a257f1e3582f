"""The examples run, and give the right answers."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from evo.core.metrics import PoseRelation
from evo.core.sync import associate_trajectories
from evo.main_ape import ape
from evo.tools.file_interface import read_tum_trajectory_file

from manijax.data import Trajectory, read_trajectory, tumbling_body, write_tum

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    """Run an example, and give the number that ends each line that it prints."""

    def run(name, *arguments):
        assert len((EXAMPLES / name).read_text(encoding="utf-8").splitlines()) < 40
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]

    return run


@pytest.mark.parametrize(("source", "scale"), [("simulated", True), ("euroc", False)])
def test_an_alignment_agrees_with_evo(run, request, tmp_path, source, scale):
    if source == "euroc":
        folder = request.getfixturevalue("public_data") / "euroc"
        a, b = (read_trajectory(folder / f"MH_0{k}_difficult.csv")[:8000] for k in (4, 5))
    else:
        a, b = tumbling_body(1), tumbling_body(2)
    files = tmp_path / "a.tum", tmp_path / "b.tum"
    write_tum(files[0], a)
    write_tum(files[1], Trajectory(b.times - b.times[0] + a.times[0] + 0.001, b.poses)[5::3])
    pairs = associate_trajectories(*map(read_tum_trajectory_file, files))
    wanted = ape(*pairs, PoseRelation.translation_part, align=True, correct_scale=scale)
    count, _, rmse = run("align_trajectories.py", *files, *["--scale"] * scale)
    assert count == pairs[0].num_poses
    np.testing.assert_allclose(rmse, wanted.stats["rmse"], 1e-5, 1e-6)


def test_closing_loops_removes_most_of_the_drift(run):
    errors = run("pose_graph.py")
    assert errors[-1] == errors[-2] < errors[0] / 2


def test_a_network_learns_rotations(run):
    assert run("six_d_network.py")[0] < 2
