import json
import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from experiments.sampled import Trefoil
from experiments.table1 import __main__ as table1
from experiments.table1 import summary, systems, unguided, variants


def test_so3_labels_match_the_matrix_equation():
    a = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])

    def rate(_, flat):
        x = flat.reshape(3, 3)
        return (np.trace(x @ x + np.eye(3)) * a @ x).ravel()

    start = Rotation.random(8, rng=0).as_matrix()
    for x, end in zip(start, systems.so3_flow(start, 10)):
        wanted = solve_ivp(rate, (0, 10), x.ravel(), "DOP853", rtol=1e-12, atol=1e-12).y[:, -1]
        np.testing.assert_allclose(end.ravel(), wanted, atol=1e-6)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_sphere_labels_match_a_solution_in_angles_that_stops_at_sinks(seed):
    random = np.random.default_rng(seed)
    a0, a1, b0, b1 = coefficients = random.uniform(-1, 1, 4)

    def field(theta, phi):
        a = a0 * np.sin(theta) * np.cos(phi) + a1 * np.cos(2 * theta)
        return np.array([a, b0 * np.cos(theta) * np.sin(phi) + b1 * np.sin(2 * phi)])

    def rate(_, angles):
        return field(*angles) / np.hypot(*field(*angles)) / [1, np.sin(angles[0])]

    def arrived(_, angles):
        return min(np.hypot(*field(*angles)), np.sin(angles[0])) - 1e-4

    def point(theta, phi):
        return [np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)]

    arrived.terminal = True
    starts = np.c_[np.arccos(random.uniform(-1, 1, 30)), random.uniform(0, 2 * np.pi, 30)]
    ends = [
        solve_ivp(rate, (0, 2), s, events=arrived, rtol=1e-8, atol=1e-10).y[:, -1] for s in starts
    ]
    got = systems.sphere_flow(coefficients, np.array([point(*s) for s in starts]), 2.0)
    np.testing.assert_allclose(got, [point(*end) for end in ends], atol=3e-3)


def test_algorithm_2_brings_the_hollow_and_far_points_to_the_set():
    turn = np.random.default_rng(0).uniform(0, 2 * np.pi, (3, 2, 256, 1))
    circle = np.float32(np.stack([np.cos(turn), np.sin(turn)], -1))
    projection = unguided.learn(systems.Splits(*map(tuple, circle)), 60)
    x = circle[2, 0]
    for length in (0.01, 0.5, 1, 5):
        landed = jax.jit(unguided.Projection.project)(projection, length * x)
        np.testing.assert_allclose(np.linalg.norm(landed, axis=-1), 1, atol=0.02)
        assert np.linalg.norm(landed - x, axis=-1).mean() < 0.1


def test_indices_follow_the_papers_mapping():
    jobs = [table1.job(k, 50) for k in range(1, 1351)]
    assert len(set(jobs)) == 1350
    assert jobs[:900] == [(variants.PAPER_VARIANTS[k % 18], k // 18) for k in range(900)]
    for index in (0, 1351):
        with pytest.raises(ValueError, match="from 1 to 1350"):
            table1.job(index, 50)


def test_the_nearest_pair_is_that_of_the_start_points():
    points = np.float32([0, 10, 4, 6, 1, 2, 1, 5]).reshape(2, 2, 2, 1, 1)
    train, test = zip(*points)
    assert systems.nearest_test_mse(systems.Splits(train, (), test)) == (0**2 + 3**2) / 2


def test_a_row_that_is_not_feasible_never_wins():
    scores = {
        name: {0: {"test_mse": mse, "off_by": abs(size - 1)}}
        for name, (mse, _, size) in summary.PUBLISHED.items()
    }
    _, inside, exponential, _, learned = summary.takeaways(scores).splitlines()[:5]
    # The least published errors are those of so3_regular and sphere_flow_no_int.
    assert "sphere: yes (0.98×" in inside and "so3: no (2.03×" in inside
    assert "so3: yes (0.95×" in exponential
    assert learned.count("no, as it is not feasible") == 2


def test_a_constraint_after_every_block_is_judged_on_shared_data_sets():
    errors = {"so3_flow": [1, 8, 100], "so3_flow_no_int": [2, 1], "sphere_projected": [1]}
    errors["sphere_projected_no_int"] = [2]
    scores = {
        name: {k: {"test_mse": mse, "off_by": 0} for k, mse in enumerate(values)}
        for name, values in errors.items()
    }
    projected, _, flow, _ = summary.takeaways(scores).splitlines()[-4:]
    assert (
        "helps (0.50×, lower on 1 of 1)" in projected and "hurts (2.00×, lower on 1 of 2)" in flow
    )


def test_jobs_run_alone_are_skipped_and_gathered(tmp_path):
    settings = {"PYTHON": sys.executable, "PRESET": "smoke", "SLURM_ARRAY_TASK_ID": "10"}
    script = ["bash", "experiments/table1/table1.sbatch", tmp_path]
    subprocess.run(script, env=os.environ | settings, check=True)
    (done,) = tmp_path.glob("jobs/smoke/*")
    written = done.stat().st_mtime_ns
    chosen = "so3_regular", "sphere_probabilistic_known", "sphere_default"
    table1.main(tmp_path, "smoke", only=chosen)
    table1.main(tmp_path, "smoke", gather=True)
    metrics = json.loads((tmp_path / "results.json").read_text())["metrics"]
    assert done.name == "so3_regular-0.json" and done.stat().st_mtime_ns == written
    assert {key.split("/")[0] for key in metrics} == {*chosen, "sphere_nearest", "so3_nearest"}
    assert metrics["sphere_default/off_by"] < 1e-5 and (tmp_path / "table1.png").exists()


def test_the_trefoils_projection_is_the_nearest_of_a_million_points():
    t = np.linspace(0, 2 * np.pi, 1_000_000)
    curve = np.c_[np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -np.sin(3 * t)] / 3
    u = np.float32(curve[::10_000] + 0.05 * np.random.default_rng(0).normal(size=(100, 3)))
    nearest = curve[KDTree(curve).query(u)[1]]
    np.testing.assert_allclose(jax.jit(Trefoil().project)(u), nearest, atol=1e-4)
