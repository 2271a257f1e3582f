"""The one rule for outputs, on each command of the three jobs."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from flax import nnx

import manijax
from manijax import data, forecast, pose, tables, train
from manijax.cli import main
from tests.pose import photos
from tests.store import job_probes

FIXTURES = Path(__file__).parents[1] / "fixtures/format2"
MODELS = {"forecast": "forecaster", "pose": "pose_estimator", "density": "table_of_axes"}
JOBS = {"forecast": forecast, "pose": pose, "density": tables}
FITS = {
    "forecast": "fit flight.csv --out runs",
    "pose": "pose fit photos --out runs",
    "density": "density fit folds.csv --symmetry axis --out runs",
}
# Each lacks the name of its output, and is followed by a file that it reads.
WRITERS = {
    "forecast forecast flight.csv --out": "flight.csv",
    "forecast forecast flight.csv --out next.tum --covariance": "forecast/config.json",
    "pose predict pose photos --objects mug --out": "photos/poses.csv",
    "pose predict pose photos/001.png --objects mug --out next.csv --modes": "photos/001.png",
    "pose evaluate pose photos --objects mug --sheet": "photos/000.png",
    "density score density folds.csv --out": "folds.csv",
    "density sample density --out": "density/config.json",
    "density plot density folds.csv --out": "folds.csv",
    "inspect flight.csv --plot": "flight.csv",
}
TABLE_WRITERS = [
    "forecast forecast flight.csv --out",
    "pose predict pose photos --objects mug --out",
    "density sample density --count 5 --out",
]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for job, name in MODELS.items():
        shutil.copytree(FIXTURES / name, job)
    rows = (f"{k / 20},{k / 10},0,0,0,0,0,1,2" for k in range(100))
    Path("flight.csv").write_text("\n".join(["time,x,y,z,qx,qy,qz,qw,wheel", *rows]))
    photos.folder(Path("photos"), photos.poses(3, 0))
    job_probes.folds(20, 0).to_csv("folds.csv", index=False)
    return tmp_path


def run(command):
    main(command.split())


@pytest.fixture
def refusal(capsys):
    def message(command):
        capsys.readouterr()
        with pytest.raises(SystemExit, match="2"):
            run(command)
        return capsys.readouterr().err

    return message


def contents(folder="."):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def fitting(monkeypatch):
    """Put a saved model in place of a job's training, after ``meanwhile`` has run."""

    def patch(job, meanwhile=lambda checkpoint: None, ended="finished"):
        def fit(*arguments, checkpoint=None, **settings):
            meanwhile(checkpoint)
            model = manijax.load(FIXTURES / MODELS[job])
            return model if job == "density" else (model, train.History(ended=ended))

        monkeypatch.setattr(JOBS[job], "fit", fit)

    return patch


def never(checkpoint):
    pytest.fail("the work began")


def train_briefly(checkpoint, identity=0):
    def loss(model, batch, key):
        return ((model - batch) ** 2).mean()

    rows = np.ones(4, "f")
    config = train.Config(epochs=1, batch_size=4)
    train.fit(rows[:1], loss, rows, config=config, checkpoint=checkpoint, identity=identity)


@pytest.mark.parametrize("command", WRITERS)
def test_a_file_is_kept_without_overwrite_and_an_input_always(command, refusal):
    Path("mine.png").write_text("labels")
    os.link(WRITERS[command], "hard.png")
    Path("soft.png").symlink_to(WRITERS[command])
    before = contents()
    assert "--overwrite" in refusal(f"{command} mine.png")
    for name in ("hard.png", "soft.png"):
        assert "is an input" in refusal(f"{command} {name} --overwrite")
    assert "is a file" in refusal(f"{command} mine.png/inner.png --overwrite")
    assert contents() == before


def test_two_outputs_are_never_one_file(refusal):
    assert "same file" in refusal("forecast forecast flight.csv --out a.csv --covariance ./a.csv")


@pytest.mark.parametrize("command", TABLE_WRITERS)
def test_overwrite_keeps_the_mode_and_a_pipe_stays_a_pipe(command):
    private = Path("private.csv")
    private.write_text("old")
    private.chmod(0o600)
    run(f"{command} private.csv --overwrite")
    assert stat.S_IMODE(private.stat().st_mode) == 0o600

    os.mkfifo("pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("pipe").read_text()), daemon=True)
    reader.start()
    run(f"{command} pipe")
    reader.join(60)
    assert Path("pipe").is_fifo() and received == [private.read_text()] != ["old"]


@pytest.mark.parametrize("command", TABLE_WRITERS)
def test_standard_output_appends_the_results_and_nothing_else(command, capfd):
    run(f"{command} plain.csv")
    capfd.readouterr()
    Path("log").write_text("earlier\n")
    saved = os.dup(1)
    try:
        with open("log", "a") as log:
            os.dup2(log.fileno(), 1)
        run(f"{command} /dev/stdout")
    finally:
        os.dup2(saved, 1)
        os.close(saved)
    assert Path("log").read_text() == "earlier\n" + Path("plain.csv").read_text()
    assert "Wrote" in capfd.readouterr().err


@pytest.mark.parametrize("command", TABLE_WRITERS)
def test_a_file_that_appears_during_the_work_is_kept(command, refusal, monkeypatch):
    sync = os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (Path("late.csv").write_text("mine"), sync(file)))
    assert "--overwrite" in refusal(f"{command} late.csv")
    assert Path("late.csv").read_text() == "mine" and not list(Path().glob(".*"))


@pytest.mark.parametrize("command", TABLE_WRITERS)
def test_what_a_killed_run_left_is_cleared(command):
    script = """import os, signal
from manijax._core.files import replacing
with replacing("out.csv") as file:
    os.kill(os.getpid(), signal.SIGKILL)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert list(Path().glob(".*"))
    run(f"{command} out.csv")
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("job", FITS)
def test_a_fit_leaves_all_that_it_did_not_make(job, fitting, refusal):
    train_briefly("runs/checkpoint-202405311200")
    Path("runs/weights-0123456789ab.safetensors").write_text("mine")
    before = contents("runs")
    fitting(job, lambda checkpoint: checkpoint and train_briefly(checkpoint))
    run(FITS[job])
    added = contents("runs").keys() - before.keys()
    assert sorted(Path(name).suffix for name in added) == [".json", ".safetensors"]
    for name in added:
        Path(name).chmod(0o600)
    run(f"{FITS[job]} --overwrite")
    assert before.items() <= contents("runs").items()
    assert {stat.S_IMODE(Path(name).stat().st_mode) for name in added} == {0o600}
    fitting(job, never)
    assert "already holds a model" in refusal(FITS[job])


@pytest.mark.parametrize("job", FITS)
@pytest.mark.parametrize("text", ['{"format": 1, "model": "resnet"}', "not JSON"])
def test_a_users_config_is_no_model(job, text, fitting, refusal):
    Path("runs").mkdir()
    Path("runs/config.json").write_text(text)
    fitting(job, never)
    for flag in ("", "--overwrite"):
        message = refusal(f"{FITS[job]} {flag}")
        assert "not that of a model" in message and "overwrite" not in message
    assert contents("runs") == {"runs/config.json": text.encode()}


@pytest.mark.parametrize("job", FITS)
def test_a_second_fit_to_one_folder_is_refused(job, fitting):
    def second(checkpoint):
        command = [sys.executable, "-m", "manijax", *FITS[job].split(), "--overwrite"]
        others.append(subprocess.run(command, capture_output=True, text=True))

    others = []
    fitting(job, second)
    run(FITS[job])
    assert others[0].returncode == 2 and "another run" in others[0].stderr
    assert len(contents("runs")) == 2


@pytest.mark.parametrize("job", FITS)
def test_a_model_that_appears_during_a_fit_is_kept_and_so_is_the_fit(
    job, fitting, refusal, monkeypatch, home
):
    monkeypatch.setattr("tempfile.tempdir", str(home))
    other = FIXTURES / "mixture"
    fitting(job, lambda checkpoint: shutil.copytree(other, "runs", dirs_exist_ok=True))
    spare = refusal(FITS[job]).partition("saved in ")[2].split()[0]
    assert Path("runs/config.json").read_text() == (other / "config.json").read_text()
    assert type(manijax.load(spare)) is type(manijax.load(job))


@pytest.mark.parametrize("job", FITS)
def test_a_fit_that_fails_leaves_nothing(job, fitting, refusal):
    fitting(job, lambda checkpoint: int("x"))
    refusal(FITS[job])
    assert not Path("runs").exists()


@pytest.mark.parametrize("job", ["forecast", "pose"])
def test_an_interrupted_fit_gives_way_only_to_its_own_sequel(job, fitting, refusal):
    def interrupt():
        shutil.rmtree("runs", ignore_errors=True)
        fitting(job, train_briefly, "interrupted")
        with pytest.raises(SystemExit, match="130"):
            run(f"{FITS[job]} --overwrite")

    interrupt()
    fitting(job, lambda checkpoint: train_briefly(checkpoint, identity=1))
    assert "unfinished fit" in refusal(FITS[job])
    run(f"{FITS[job]} --overwrite")
    assert len(contents("runs")) == 2

    interrupt()
    fitting(job, train_briefly)
    run(FITS[job])
    assert len(contents("runs")) == 2

    interrupt()
    for other in (f"{FITS[job]} --seed 1", FITS["density"]):
        assert "already holds a model" in refusal(other)
    manijax.save("runs", manijax.load(FIXTURES / "mixture"), overwrite=True)
    fitting(job, never)
    assert "already holds a model" in refusal(FITS[job])


@pytest.mark.parametrize("job", ["forecast", "pose"])
def test_an_interrupted_fit_replaces_no_finished_model(job, fitting):
    shutil.copytree(FIXTURES / "mixture", "runs")
    before = contents("runs")
    fitting(job, train_briefly, "interrupted")
    with pytest.raises(SystemExit, match="130"):
        run(f"{FITS[job]} --overwrite")
    assert before.items() < contents("runs").items()
    fitting(job, train_briefly)
    run(f"{FITS[job]} --overwrite")
    assert len(contents("runs")) == 2


def test_a_killed_fit_is_kept_from_a_command_that_resumes_nothing(fitting, refusal):
    def kill(checkpoint):
        train_briefly(checkpoint)
        raise KeyboardInterrupt

    fitting("forecast", kill)
    with pytest.raises(SystemExit, match="130"):
        run(FITS["forecast"])
    before = contents("runs")
    fitting("density", never)
    assert "unfinished fit" in refusal(FITS["density"]) and contents("runs") == before
    fitting("density")
    run(f"{FITS['density']} --overwrite")
    assert len(contents("runs")) == 2


@pytest.mark.parametrize(
    ("job", "inner", "identity"), [("forecast", "blend", 0), ("pose", "", "0.4")]
)
def test_a_fit_that_the_last_release_left_is_refused_and_kept(
    job, inner, identity, fitting, refusal
):
    train_briefly(f"runs/checkpoint-0123456789ab/{inner}", identity)
    before = contents("runs")
    fitting(job, never)
    assert "only manijax 0.2" in refusal(FITS[job]) and contents("runs") == before
    fitting(job)
    run(f"{FITS[job]} --overwrite")
    assert before.items() < contents("runs").items()


def test_a_fit_succeeds_though_its_checkpoint_was_deleted(fitting):
    fitting("forecast", shutil.rmtree)
    run(FITS["forecast"])
    assert len(contents("runs")) == 2


def test_a_folder_of_links_never_damages_the_model_behind_them(fitting, refusal, home):
    shutil.copytree(FIXTURES / "mixture", "kept")
    shutil.copytree(home / "kept", "runs", copy_function=os.symlink)
    before = contents("kept")
    fitting("forecast")
    assert "is a link" in refusal(f"{FITS['forecast']} --overwrite")
    assert contents("kept") == before


def test_the_longest_name_can_be_written():
    path = Path("é" * 125 + ".csv")
    data.tabular.write_csv(path, {"a": [1]})
    assert path.read_text() == "a\n1\n" and not list(Path().glob(".*"))


def test_a_replaced_file_keeps_its_group():
    path = Path("shared.csv")
    path.write_text("old")
    path.chmod(0o640)
    groups = {1, 2} if os.geteuid() == 0 else set(os.getgroups())
    others = groups - {path.stat().st_gid}
    if not others:
        pytest.skip("this user is in one group")
    os.chown(path, -1, min(others))
    data.tabular.write_csv(path, {"a": [1]})
    assert (path.stat().st_gid, stat.S_IMODE(path.stat().st_mode)) == (min(others), 0o640)


def test_a_reader_that_stops_early_is_no_error_to_report(capsys):
    read, write = os.pipe()
    os.close(read)
    with pytest.raises(SystemExit, match="141"):
        run(f"inspect flight.csv --plot /dev/fd/{write}")
    os.close(write)
    assert "pipe" not in capsys.readouterr().err


def test_inspect_counts_the_rows_that_an_old_table_model_kept_aside(capsys):
    run("inspect density")
    assert "150 held-out rows" in capsys.readouterr().out
    manijax.save("again", manijax.load("density"))
    run("inspect again")
    assert "held-out rows" not in capsys.readouterr().out


def test_a_users_class_is_no_kernel_estimate_by_its_name(capsys):
    class Kernels(nnx.Module):
        pass

    manijax.save("own", Kernels())
    run("inspect own --json")
    assert json.loads(capsys.readouterr().out)[0]["kernel_rows"] == 0


@pytest.mark.parametrize("job", MODELS)
def test_inspect_calls_a_truncated_model_damaged(job, refusal):
    (weights,) = Path(job).glob("*.safetensors")
    weights.write_bytes(weights.read_bytes()[:-10])
    assert "damaged" in refusal(f"inspect {job}")
    weights.unlink()
    assert "damaged" in refusal(f"inspect {job}")


def test_the_rows_of_a_kernel_estimate_are_counted(fitting, capsys):
    fitting("density")
    for command in (FITS["density"], "inspect runs", "inspect density"):
        run(command)
        assert "150 rows of the data" in capsys.readouterr().out
    run("inspect forecast --json")
    assert json.loads(capsys.readouterr().out)[0]["kernel_rows"] == 0
    run("inspect pose")
    assert "every training photograph" in capsys.readouterr().out
