import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

import manijax
from manijax.cli import main
from manijax.data import Trajectory, read_trajectory, tumbling_body, write_tum
from manijax.data.trajectory import rigid
from manijax.forecast import evaluate, fit, forecast


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    main(["demo", "--out", str(out), "--steps", "500"])
    return out


@pytest.fixture(scope="module")
def model(demo):
    return manijax.load(demo / "model")


def screw(n, twist=(0.2, 0, 0.1, 0.05)):
    x, y, z, w = twist
    a = np.array([[0, -w, 0, x], [w, 0, 0, y], [0, 0, 0, z], [0, 0, 0, 0]])
    return Trajectory(np.arange(n) / 10, expm(np.arange(n)[:, None, None] * a))


def test_the_demo_beats_the_linear_model(demo, model):
    metrics = evaluate(model, [tumbling_body(seed) for seed in range(1000, 1010)]).metrics()
    assert metrics["model/rotation_deg"] < 0.8 * metrics["linear/rotation_deg"]
    assert metrics["model/violation"] < 1e-5
    assert (demo / "forecast.png").stat().st_size > 10_000


def test_baselines_on_a_screw_motion(model):
    metrics = evaluate(model, screw(50)).metrics()
    assert metrics["data/windows"] == 21
    assert metrics["persistence/rotation_deg"] == pytest.approx(np.degrees(0.5), 1e-5)
    assert metrics["persistence/rotation_deg@0.2s"] == pytest.approx(np.degrees(0.1), 1e-5)
    assert metrics["persistence/position_m"] == pytest.approx(np.hypot(8 * np.sin(0.25), 1), 1e-5)
    assert metrics["constant_velocity/rotation_deg"] < 1e-4
    assert metrics["constant_velocity/position_m"] < 1e-5


def test_the_world_frame_and_the_clock_do_not_matter(model):
    body = tumbling_body(0)
    frame = rigid(Rotation.random(rng=0).as_matrix(), np.array([5e6, -4e6, 100]))
    far = forecast(model, Trajectory(body.times + 1.7e9, frame @ body.poses))
    np.testing.assert_allclose(far.poses, frame @ forecast(model, body).poses, atol=2e-3, rtol=0)
    np.testing.assert_allclose(far.times - 1.7e9, 10 + np.arange(1, 11) / 10, atol=1e-6)


def test_a_rolling_forecast_uses_the_past_alone_and_skips_gaps(model):
    body = tumbling_body(0)
    keep = np.r_[0:40, 60:101]
    rolling = forecast(model, Trajectory(body.times[keep], body.poses[keep]), rolling=True)
    np.testing.assert_allclose(rolling.times, np.r_[29:50, 89:111] / 10)
    np.testing.assert_allclose(rolling.poses[5], forecast(model, body[:25]).poses[-1], atol=2e-3)


def test_uncertainty_is_calibrated_on_unseen_bodies(model):
    metrics = evaluate(model, [tumbling_body(seed) for seed in range(1000, 1014)]).metrics()
    assert 0.8 < metrics["model/coverage_90"] < 0.97
    assert metrics["model/log_likelihood"] > metrics["linear/log_likelihood"] + 1


def test_written_samples_fill_the_written_radius(demo, tmp_path):
    poses, table, image = (str(tmp_path / name) for name in ("f.tum", "u.csv", "f.png"))
    options = ["--out", poses, "--uncertainty", table, "--samples", "300", "--plot", image]
    main(["forecast", str(demo / "model"), str(demo / "body.tum"), *options])
    rows = np.loadtxt(table, delimiter=",", skiprows=1)
    centres = Rotation.from_quat(np.repeat(np.loadtxt(poses)[:, 4:], 300, 0))
    angles = np.degrees((centres.inv() * Rotation.from_quat(rows[:, 2:])).magnitude())
    assert np.mean(angles < rows[:, 1]) == pytest.approx(0.9, abs=0.03)
    assert rows[-1, 1] > 2 * rows[0, 1] and Path(image).stat().st_size > 10_000


def test_evo_agrees_with_evaluate(demo, tmp_path, capsys):
    pytest.importorskip("evo")
    saved, truth, rolled = (str(p) for p in (demo / "model", demo / "body.tum", tmp_path / "f.tum"))
    main(["evaluate", saved, truth, "--json"])
    metrics = json.loads(capsys.readouterr().out)
    main(["forecast", saved, truth, "--out", rolled, "--rolling"])
    for relation, name in (("angle_deg", "rotation_deg"), ("trans_part", "position_m")):
        result = tmp_path / f"{name}.zip"
        command = [Path(sys.executable).with_name("evo_ape"), "tum", truth, rolled, "-r", relation]
        subprocess.run(
            [*command, "--save_results", result], check=True, env={"HOME": str(tmp_path)}
        )
        stats = json.loads(zipfile.ZipFile(result).read("stats.json"))
        assert stats["mean"] == pytest.approx(metrics[f"model/{name}"], 1e-3)


def test_fit_with_other_settings_on_a_body_that_never_turns(tmp_path):
    line = screw(200, (0.2, 0, 0.1, 0))
    write_tum(tmp_path / "a.tum", line)
    files = [str(tmp_path / name) for name in ("a.tum", "model", "next.tum")]
    options = ["--rate", "5", "--history", "0.4", "--horizon", "0.8", "--steps", "3"]
    main(["fit", files[0], "--valid", files[0], "--out", files[1], *options])
    main(["forecast", files[1], files[0], "--out", files[2]])
    wanted = screw(208, (0.2, 0, 0.1, 0))[201::2]
    np.testing.assert_allclose(read_trajectory(files[2]).poses, wanted.poses, atol=1e-3)


def test_settings_out_of_range():
    with pytest.raises(ValueError, match="history must span 2 to 500"):
        fit(screw(50), history=0.1)
    with pytest.raises(ValueError, match="too short to train"):
        fit(screw(50))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate {model} {dir}/none.tum", "none.tum: cannot be read"),
        ("evaluate {dir} {short}", "is not a saved model"),
        ("evaluate {model} {short}", "short.tum: too short"),
        ("forecast {model} {short} --out {dir}/f.tum", "short.tum: too short"),
        ("forecast {model} {short} --out {short}", "replace its own input"),
        ("fit {short} --out {model} --steps 1", "already holds a model"),
        ("fit {short} --out {dir}/m --rate 0", "rate must be positive"),
    ],
)
def test_a_mistake_exits_with_status_2(demo, tmp_path, capsys, command, message):
    write_tum(tmp_path / "short.tum", screw(10))
    words = command.format(model=demo / "model", dir=tmp_path, short=tmp_path / "short.tum")
    with pytest.raises(SystemExit) as stop:
        main(words.split())
    error = capsys.readouterr().err
    assert stop.value.code == 2 and message in error and error.count("\n") == 1
