import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from manijax.cli import main
from manijax.cli.reading import Reading

MODEL = Path(__file__).parents[1] / "fixtures/format1/forecaster"


@pytest.fixture
def inspect(capsys):
    def run(*arguments):
        main(["inspect", *map(str, arguments)])
        output = capsys.readouterr().out
        return json.loads(output) if "--json" in arguments else output

    return run


@pytest.fixture
def flight(file):
    """At 2 m/s and 10°/s, 50 times a second, and hidden for a fifth of a second."""
    rows = [f"{20 * k},{40 * k},0,0,0,0,{k / 5},1" for k in range(101)]
    rows[50:59] = [f"{20 * k},,,,,,,1" for k in range(50, 59)]
    return file("\n".join(["t (ms),x_mm,y_mm,z_mm,roll,pitch,yaw,battery", *rows]))


def test_the_figures_are_the_motions(inspect, flight):
    (facts,) = inspect(flight, "--json", "--euler", "ZYX", "--angle-unit", "deg")
    wanted = {"poses": 92, "rate_hz": 50, "duration_s": 2, "gaps": 1, "longest_gap_s": 0.2}
    assert {key: facts[key] for key in wanted} == pytest.approx(wanted)
    assert facts["speed_m_s"]["median"] == pytest.approx(2)
    assert facts["turn_deg_s"]["median"] == pytest.approx(10)
    assert facts["roles"]["position"]["columns"] == ["x_mm", "y_mm", "z_mm"]
    shown = inspect(flight, "--euler", "ZYX", "--angle-unit", "deg")
    for part in ("in ms, as the header says", "Euler angles ZYX", "battery", "dropped 9 row"):
        assert part in shown


def test_one_line_for_each_file(flight, capsys):
    Reading(euler="ZYX", angle_unit="deg").trajectories([flight], 10, announce=True)
    line = f"{flight}: 92 poses, 2.0 s at 50 Hz, 1 gap, usually 10°/s and 2 m/s, 1 repair\n"
    assert capsys.readouterr().out == line


def test_a_refusal_ends_with_status_2(flight, capsys):
    with pytest.raises(SystemExit) as stop:
        main(["inspect", str(flight)])
    assert stop.value.code == 2 and "--euler ZYX" in capsys.readouterr().err


@pytest.mark.parametrize("frame", ["map", ""])
def test_the_format_of_ros_2_is_named(inspect, file, capsys, frame):
    path = file("\n".join(f"17,{k}00000000,{frame},{k},2,3,0,0,0.6,0.8" for k in range(1, 9)))
    with pytest.raises(SystemExit):
        inspect(path)
    assert re.search("--format.*ros2", capsys.readouterr().err)
    assert inspect(path, "--json", "--format", "ros2")[0]["rate_hz"] == pytest.approx(10)


def test_a_users_text_stays_text(inspect, tmp_path):
    path = tmp_path / r"$\nosuch{$ [red].csv"
    path.write_text("track,t,qx,qy,qz,qw,[/bold]\n" + "\x1b[2J[/x],0,0,0,0,1,5\n")
    shown = inspect(path, "--plot", tmp_path / "read.png")
    assert "[/bold]" in shown and r"\x1b[2J[/x]" in shown and "\x1b" not in shown
    assert Image.open(tmp_path / "read.png").size == (1100, 650)


def test_a_model(inspect, tmp_path):
    assert "Forecaster" in inspect(MODEL) and "no record of its inputs" in inspect(MODEL)
    config = json.loads((shutil.copytree(MODEL, tmp_path / "model") / "config.json").read_text())
    config["about"] = {"trained_on": ["a.tum"], "validation": {"linear": {"rotation_deg": 2.5}}}
    (tmp_path / "model/config.json").write_text(json.dumps(config))
    shown = " ".join(inspect(tmp_path / "model").split())
    for part in ("rate = 10", "trained on a.tum", "validation linear: rotation_deg 2.5"):
        assert part in shown


def test_it_loads_no_jax(file):
    code = (
        "import sys, manijax.cli; manijax.cli.main(sys.argv[1:]); assert 'jax' not in sys.modules"
    )
    arguments = ["inspect", file("0 1 2 3 0 0 0 1"), MODEL]
    subprocess.run([sys.executable, "-c", code, *arguments], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("folder", "files", "rates", "speeds"),
    [
        ("kitti", 11, (9.9, 10.1), (5, 30)),
        ("euroc", 6, (19, 201), (0.2, 2)),
        ("tum", 8, (99, 310), (0.1, 2)),
        ("racing", 6, (499, 501), (2, 12)),
        ("imu", 9, (95, 96), (0.01, 3)),
        ("heads", 3, (4.5, 5.5), None),
    ],
)
def test_public_trajectories(inspect, public_data, folder, files, rates, speeds):
    found = inspect(public_data / folder, "--json")
    assert len(found) == files
    for facts in found:
        assert rates[0] < facts["rate_hz"] < rates[1]
        if speeds:
            assert speeds[0] < facts["speed_m_s"]["median"] < speeds[1] and facts["tracks"] == 1
        else:
            labels = {line.split(",")[0] for line in Path(facts["source"]).read_text().split()[1:]}
            assert set(facts["track_names"]) == labels and facts["speed_m_s"] is None
