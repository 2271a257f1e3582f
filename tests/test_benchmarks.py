import fnmatch
import importlib.util
import json
from pathlib import Path

import jax
import numpy as np
import pytest

from benchmarks import accelerator, commands, kernels, models, rows
from benchmarks.timing import eager, race


def test_benchmarks_check_their_rivals():
    with pytest.raises(AssertionError, match="wrong disagrees"):
        race({"ours": eager(lambda: np.ones(3)), "wrong": eager(lambda: -np.ones(3))}, 1)


def test_several_runs_give_a_median_and_a_range_with_the_fastest_peer_first():
    runs = [
        {"seconds": 1, "vs_svd": a, "vs_roma": a / 2, "vs_fastest": a / 2} for a in (22, 40, 24)
    ]
    assert "| 12× (11× to 20×) roma, 24× (22× to 40×) svd |" in rows.table(
        {"case": rows.summed_up(runs)}
    )


def test_a_command_is_timed_in_a_process_of_its_own(tmp_path):
    row = commands.measure("help", tmp_path, warm=True)
    assert row["programs"] == 0 and row["cold_cpu_s"] > 0 and row["warm_s"] > 0


def test_the_accelerators_command_times_a_kernel_and_its_gradient_on_a_cpu(tmp_path, monkeypatch):
    pieces = accelerator.smoke_pieces()
    pieces["time_sphere"] = [w.replace(".project", ".project*") for w in pieces["time_sphere"]]
    monkeypatch.setattr(accelerator, "smoke_pieces", lambda: pieces)
    accelerator.main(tmp_path, only=("time_*",), preset="smoke")
    table = (tmp_path / "table.md").read_text(encoding="utf-8")
    assert "| time_sphere  | done" in table and "| tests_first  | not run" in table
    assert table.startswith(f"# On {jax.devices()[0].device_kind}\n") and "× plain_jax" in table
    metrics = json.loads((tmp_path / "time_sphere/results.json").read_text())["metrics"]
    assert {"sphere.project/speedup", "sphere.project_grad@4/limit"} <= set(metrics)


def test_it_goes_on_after_its_time_ran_out_and_shows_a_failure(tmp_path, monkeypatch):
    mark = "import sys; open(sys.argv[1] + '/ran', 'a').write('x')"
    pieces = {"first": ("-c", mark, "OUT"), "slow": ("-c", "import time; time.sleep(99)")}
    monkeypatch.setattr(accelerator, "smoke_pieces", lambda: pieces)
    monkeypatch.setattr(accelerator, "_card", lambda: ("cpu", "Abacus"))

    def states():
        return [r["state"] for r in json.loads((tmp_path / "smoke.json").read_text()).values()]

    accelerator.main(tmp_path, only=("first",), preset="smoke")
    accelerator.main(tmp_path, 0.01, preset="smoke")
    assert states() == ["done", "stopped"]
    pieces["slow"] = "-c", "raise SystemExit('no luck')"
    with pytest.raises(SystemExit, match="1"):
        accelerator.main(tmp_path, preset="smoke")
    assert states() == ["done", "failed"] and (tmp_path / "first/ran").read_text() == "x"
    assert "no luck" in (tmp_path / "table.md").read_text()
    with pytest.raises(ValueError, match="no accelerator"):
        accelerator.main(tmp_path)


def test_its_pieces_name_what_exists_and_time_every_case():
    cases, timed = (*kernels.NAMES, *models.CASES), set()
    for _, module, *words in accelerator.paper_pieces(Path("data")).values():
        assert importlib.util.find_spec(module)
        assert all(Path(word).exists() for word in words if word.startswith("tests/"))
        if module == "benchmarks":
            timed |= {case for word in words for case in fnmatch.filter(cases, word)}
    assert timed == set(cases)
