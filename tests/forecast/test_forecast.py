import json
import subprocess
import sys
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from manijax.cli import main
from manijax.data import Trajectory, read_trajectories, read_trajectory, tumbling_body, write_tum
from manijax.data.trajectory import relative, rigid
from manijax.forecast import evaluate, fit, forecast
from manijax.geometry import se3
from tests.forecast.bodies import screw


@pytest.fixture(scope="module")
def unseen():
    return [tumbling_body(seed) for seed in range(1000, 1030)]


@pytest.fixture(scope="module")
def metrics(model, unseen):
    return evaluate(model, unseen).metrics()


def test_the_demo_beats_the_linear_model(demo, metrics):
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


def test_regions_are_wide_enough_and_not_much_wider(model, unseen, metrics):
    for method in ("model", "linear", "constant_velocity"):
        for region in ("", "radius_", "position_", "pose_"):
            assert metrics[f"{method}/{region}coverage_90"] > 0.8
    # The margin for new recordings, and the mean over folds, both leave regions on the wide side.
    assert 0.45 < evaluate(model, unseen).calibration[0.5] < 0.8
    assert metrics["model/log_likelihood"] > metrics["linear/log_likelihood"] + 1
    assert metrics["model/unfamiliar"] < 0.05


def test_errors_are_split_by_file_and_by_speed(model, unseen, metrics):
    alone = evaluate(model, unseen[3]).metrics()
    for name in ("rotation_deg", "coverage_90"):
        assert metrics[f"file:body 1003/{name}"] == pytest.approx(alone[f"model/{name}"], 1e-3)
    assert metrics["speed:fast/rotation_deg"] > 1.5 * metrics["speed:slow/rotation_deg"]


def test_times_between_steps_are_as_good_as_the_steps(model):
    fine = tumbling_body(1000, rate=100)
    errors = []
    for ahead in (0.3, 0.35, 0.4):
        poses = forecast(model, fine[::10][:90], rolling=True, ahead=ahead)
        true = fine.poses[np.round(poses.times * 100).astype(int), :3, :3]
        errors.append(Rotation.from_matrix(poses.poses[:, :3, :3].mT @ true).magnitude().mean())
    assert errors == sorted(errors)


def test_twists_give_the_same_forecast_and_density(model):
    body = tumbling_body(0)
    past = se3.log(relative(body.poses[-20:-1], body.poses[-19:]))[None]
    predicted = jax.jit(lambda model, past: model(past))(model, past)
    wanted = forecast(model, body, radius=True)
    np.testing.assert_allclose(body.poses[-1] @ np.asarray(predicted[0]), wanted.poses, atol=2e-3)
    scale = np.asarray(model.distribution(past, predicted, -1).base.scale[0])
    shares = scale @ scale.T / wanted.covariance[-1, 3:, 3:]
    np.testing.assert_allclose(shares, shares[0, 0], 0.05)


def test_a_lone_forecast_in_numpy_is_the_compiled_rolling_one(model):
    lone, rolled = (forecast(model, tumbling_body(0), rolling=r, radius=True) for r in (0, 1))
    np.testing.assert_allclose(lone.poses[-1], rolled.poses[-1], atol=1e-4)
    np.testing.assert_allclose(np.diag(lone.covariance[-1]), np.diag(rolled.covariance[-1]), 1e-2)
    assert lone.radius_deg[-1] == pytest.approx(rolled.radius_deg[-1], 1e-2)


def test_paths_hang_together_and_fill_the_radii(model):
    found = forecast(model, tumbling_body(0), radius=True, samples=4000)
    errors = relative(found.poses, found.paths)
    shifts, angles = errors[..., :3, 3], Rotation.from_matrix(errors[..., :3, :3]).magnitude()
    np.testing.assert_allclose(np.mean(np.degrees(angles) < found.radius_deg, 0), 0.9, atol=0.02)
    inside = np.linalg.norm(shifts, axis=-1) < found.radius_m
    np.testing.assert_allclose(inside.mean(0), 0.9, atol=0.02)
    assert np.mean(np.sign(shifts[:, -1]) == np.sign(shifts[:, -2])) > 0.8


def test_wilder_motion_is_flagged_and_adapted_to(model, caplog):
    body = tumbling_body(0, seconds=100)
    noise = Rotation.from_rotvec(np.random.default_rng(0).normal(0, 0.2, (len(body), 3)))
    shaky = Trajectory(body.times, body.poses @ rigid(noise.as_matrix(), np.zeros((len(body), 3))))
    fixed, adapted = (evaluate(model, shaky, adapt=adapt).metrics() for adapt in (False, True))
    assert fixed["model/unfamiliar"] > 0.9 and "unlike the training data" in caplog.text
    assert fixed["model/position_coverage_90"] < 0.3 < 0.7 < adapted["model/position_coverage_90"]
    rolled = forecast(model, shaky, rolling=True, radius=True, adapt=True)
    misses = np.linalg.norm((rolled.poses[:-10] - shaky.poses[29:])[:, :3, 3], axis=-1)
    assert np.mean((misses < rolled.radius_m[:-10])[300:]) == pytest.approx(0.9, abs=0.02)


def test_written_samples_fill_the_written_radius(demo, tmp_path):
    poses, table, image = (str(tmp_path / name) for name in ("f.tum", "u.csv", "f.png"))
    options = ["--out", poses, "--uncertainty", table, "--samples", "300", "--plot", image]
    main(["forecast", str(demo / "model"), str(demo / "body.tum"), *options])
    rows = np.loadtxt(table, delimiter=",", skiprows=1)
    centres = Rotation.from_quat(np.repeat(np.loadtxt(poses)[:, 4:], 300, 0))
    angles = np.degrees((centres.inv() * Rotation.from_quat(rows[:, 2:])).magnitude())
    assert np.mean(angles < rows[:, 1]) == pytest.approx(0.9, abs=0.03)
    assert rows[-1, 1] > 2 * rows[0, 1] and Path(image).stat().st_size > 10_000


def test_the_covariance_and_the_paths_are_written(demo, model, tmp_path):
    poses, table, paths = (str(tmp_path / name) for name in ("f.tum", "c.csv", "p.csv"))
    options = ["--out", poses, "--covariance", table, "--paths", paths, "--samples", "3"]
    main(["forecast", str(demo / "model"), str(demo / "body.tum"), *options])
    wanted = forecast(model, read_trajectory(demo / "body.tum"), radius=True, samples=3)
    rows = np.genfromtxt(table, delimiter=",", names=True)
    np.testing.assert_allclose(rows["cov_y_rz"], wanted.covariance[:, 1, 5], 1e-6)
    np.testing.assert_allclose(rows["radius_90_m"], wanted.radius_m, 1e-6)
    np.testing.assert_allclose([t.poses for t in read_trajectories(paths)], wanted.paths, atol=1e-5)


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


def test_fit_with_other_settings_on_a_body_that_never_turns(tmp_path, capsys):
    line = screw(200, (0.2, 0, 0.1, 0))
    write_tum(tmp_path / "a.tum", line)
    files = [str(tmp_path / name) for name in ("a.tum", "model", "next.tum")]
    options = ["--rate", "5", "--history", "0.4", "--horizon", "0.8", "--steps", "3"]
    main(["fit", files[0], "--valid", files[0], "--out", files[1], *options])
    assert "The network adds nothing" in capsys.readouterr().out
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
        ("forecast {model} {short} --out {dir}/f.tum --ahead 1.5", "from 0 to the horizon, 1 s"),
        ("forecast {model} {short} --out {dir}/f.tum --adapt", "only a rolling forecast"),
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
