import os
import shutil
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
import pytest

from manijax.train import devices
from tests.train import run

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def unbroken():
    return run.weights()


def start(out, **options):
    words = [f"{name}={value}" for name, value in options.items()]
    # A proxy would be asked for the loopback address too.
    env = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    return subprocess.Popen(
        [sys.executable, "-m", "tests.train.run", out, *words], cwd=ROOT, env=env
    )


def test_a_run_killed_during_a_save_resumes_on_another_device_count(unbroken, tmp_path, caplog):
    folder = tmp_path / "run"
    assert start(tmp_path / "w", checkpoint=folder, kill=4, devices=4).wait(120) == -signal.SIGKILL
    np.testing.assert_allclose(run.weights(folder), unbroken, rtol=1e-4, atol=1e-6)
    assert "resuming after epoch 3" in caplog.text
    with pytest.raises(ValueError, match="other settings, weights or data"):
        run.weights(folder, 2 * run.X)


def test_ctrl_c_resumes_to_the_very_same_weights(unbroken, tmp_path, monkeypatch):
    def interrupt(self, task, **_):
        calls.append(task)
        if len(calls) == 3:
            raise KeyboardInterrupt

    calls = []
    monkeypatch.setattr("manijax.train.checkpoint._INTERVAL", 0)
    monkeypatch.setattr("manijax._core.progress.Stage.update", interrupt)
    with pytest.warns(UserWarning, match="interrupted"):
        run.weights(tmp_path)
    np.testing.assert_array_equal(run.weights(tmp_path), unbroken)
    assert len(calls) < 3 + 8


def test_two_processes_give_the_weights_of_one(unbroken, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        options = {"port": free.getsockname()[1], "devices": 2, "checkpoint": tmp_path / "run"}
    processes = [start(tmp_path / str(k), process=k, **options) for k in range(2)]
    try:
        assert [process.wait(120) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    for k in range(2):
        np.testing.assert_allclose(np.load(tmp_path / f"{k}.npy"), unbroken, rtol=1e-4, atol=1e-6)


def test_a_checkpoint_of_format_1_resumes(tmp_path, caplog):
    unbroken = run.weights(beta2=0.999)
    folder = shutil.copytree(ROOT / "tests/fixtures/checkpoint1", tmp_path / "run")
    np.testing.assert_allclose(run.weights(folder), unbroken, rtol=1e-4, atol=1e-6)
    assert "resuming after epoch 3" in caplog.text


def test_data_on_disk_trains_as_data_in_memory(unbroken, tmp_path):
    np.save(tmp_path / "x", run.X)
    np.testing.assert_allclose(run.weights(x=np.load(tmp_path / "x.npy", "r")), unbroken, rtol=1e-5)


def test_the_mesh_spans_gpus_on_several_nodes(monkeypatch):
    @dataclass(frozen=True)
    class Gpu:
        id: int
        slice_index: int
        process_index: int
        platform: str = "gpu"
        device_kind: str = "NVIDIA H100"

    gpus = [Gpu(k, k // 4, k // 4) for k in range(12)]
    monkeypatch.setattr(jax, "devices", lambda: gpus)
    with pytest.raises(ValueError, match="slice"):
        jax.make_mesh((12,), ("batch",), devices=gpus)
    mesh = devices.mesh()
    assert mesh.devices.tolist() == gpus and mesh.axis_types == (jax.sharding.AxisType.Auto,)
