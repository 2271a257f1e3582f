import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import manijax
from manijax.cli import main
from manijax.data import (
    read_trajectories,
    read_trajectory,
    write_tum,
)
from manijax.forecast import evaluate, forecast
from tests.forecast.bodies import screw


def test_written_samples_fill_the_written_radius(demo, tmp_path):
    names = "f.tum", "c.csv", "p.csv", "f.png"
    poses, table, paths, image = (str(tmp_path / name) for name in names)
    options = ["--out", poses, "--covariance", table, "--paths", paths, "--plot", image]
    options += ["--samples", "300", "--no-adapt"]
    main(["forecast", str(demo / "model"), str(demo / "body.tum"), *options])
    rows = np.loadtxt(table, delimiter=",", skiprows=1)
    drawn = np.loadtxt(paths, delimiter=",", skiprows=1)[:, 5:].reshape(300, -1, 4)
    centres = Rotation.from_quat(np.loadtxt(poses)[:, 4:])
    angles = np.degrees((centres.inv() * Rotation.from_quat(drawn)).magnitude())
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


def test_both_commands_adapt_unless_told_not_to(demo, tmp_path, capsys):
    files = [str(demo / "model"), str(demo / "body.tum")]
    outputs = ["--out", str(tmp_path / "f.tum"), "--covariance", str(tmp_path / "c.csv")]
    found = []
    for flags in ([], ["--adapt"], ["--no-adapt"]):
        main(["forecast", *files, *outputs, "--overwrite", *flags])
        main(["evaluate", *files, "--json", *flags])
        found.append(((tmp_path / "c.csv").read_text(), capsys.readouterr().out))
    for default, adapted, fixed in zip(*found):
        assert default == adapted != fixed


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
    printed = capsys.readouterr()
    assert "The network adds nothing" in printed.out
    assert "Validated on pieces" in printed.out
    # A model names its files, and never their folders.
    saved = b"".join(file.read_bytes() for file in (tmp_path / "model").iterdir())
    assert b"a.tum" in saved
    assert tmp_path.name.encode() not in saved
    main(["forecast", files[1], files[0], "--out", files[2]])
    wanted = screw(208, (0.2, 0, 0.1, 0))[201::2]
    np.testing.assert_allclose(read_trajectory(files[2]).poses, wanted.poses, atol=1e-3)
    # Its regions allow for a turn, though it has never seen one.
    turning = evaluate(manijax.load(files[1]), screw(50), adapt=False).uncertainty["model"]
    assert turning["coverage_90"] > 0.85
    assert turning["unfamiliar"] == 1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate {model} {dir}/none.tum", "none.tum: cannot be read"),
        ("evaluate {dir} {short}", "is not a saved model"),
        ("evaluate {model} {short}", "short.tum: too short"),
        ("forecast {model} {short} --out {dir}/f.tum", "short.tum: too short"),
        ("forecast {model} {short} --out {short}", "is an input of this command"),
        ("forecast {model} {short} --out {dir}/f.tum --ahead 1.5", "from 0 to the horizon, 1 s"),
        ("fit {short} --out {model} --steps 1", "already holds a model"),
        ("fit {short} --out {dir}/m --rate 0", "must be positive"),
    ],
)
def test_a_mistake_exits_with_status_2(demo, tmp_path, capsys, command, message):
    write_tum(tmp_path / "short.tum", screw(10))
    words = command.format(model=demo / "model", dir=tmp_path, short=tmp_path / "short.tum")
    with pytest.raises(SystemExit) as stop:
        main(words.split())
    error = capsys.readouterr().err
    assert stop.value.code == 2 and message in error and error.count("\n") == 1
