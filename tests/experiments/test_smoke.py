import json

import numpy as np
import pytest

from benchmarks import __main__ as benchmarks
from benchmarks.timing import race
from experiments import covariance, pairs, projection, storms, trajectories


def results(out, figure=True):
    metrics = json.loads((out / "results.json").read_text())["metrics"]
    assert np.isfinite(list(metrics.values())).all()
    assert all(value < 1e-5 for key, value in metrics.items() if key.endswith("model/violation"))
    assert not figure or list(out.glob("*.png"))
    return metrics


def test_projection(tmp_path):
    projection.main(tmp_path, "smoke")
    # Noise of 0.1 in one normal direction has a mean size of 0.1 √(2/π).
    assert results(tmp_path)["sphere/distance_before"] == pytest.approx(0.08, abs=0.005)


def test_pairs(public_data, tmp_path):
    pairs.main(public_data, tmp_path, "smoke")
    assert results(tmp_path)["so3/violation"] < 1e-5


def test_storms(public_data, tmp_path):
    storms.main(public_data, tmp_path, "smoke")
    assert results(tmp_path)["linear/error_24h_km"] == pytest.approx(201, abs=3)


def test_covariance(public_data, tmp_path):
    covariance.main(public_data, tmp_path, "smoke")
    assert results(tmp_path)["moving_average/mse"] < results(tmp_path)["persistence/mse"]


def test_trajectories(public_data, tmp_path):
    trajectories.main(public_data, tmp_path, "smoke")
    assert results(tmp_path)["euroc_persistence/rotation_deg"] == pytest.approx(24.8, abs=0.1)


def test_benchmarks_check_their_rivals(tmp_path):
    benchmarks.main(tmp_path, batches=(4,), only=("so3.project",), rounds=1)
    assert "so3.project_vs_svd_4/speedup" in results(tmp_path, figure=False)
    with pytest.raises(AssertionError, match="wrong disagrees"):
        race({"ours": lambda x: x, "wrong": lambda x: -x}, [np.ones(3)], 1)
