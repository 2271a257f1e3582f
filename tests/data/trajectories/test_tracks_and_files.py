import csv
import gzip
import os
import threading

import numpy as np
import pytest

from manijax.data import DataError, read_trajectories, read_trajectory, resample
from manijax.data.tabular import body, text, write_csv

ROW = "1 2 3 0 0 0 1"


def test_tracks_and_signals(file):
    path = file(
        "Track,time,qx,qy,qz,qw,Gyro X (rad/s)\n"
        "1.10,5,0,0,0,1,0.5\n1.1,0,0,0,1,0,7\n1.10,5.1,,,,,0.6\n1.10,5.2,0,0,0,1,\n1.1,0.1,0,0,1,0,8"
    )
    a, b = read_trajectories(path, track="track", signals=["gyro_x"])
    assert (a.name, b.name) == (f"{path}, track 1.10", f"{path}, track 1.1")
    assert a.times.tolist() == [5, 5.2] and not a.poses[:, :3, 3].any()
    np.testing.assert_array_equal(a.signals["gyro_x"], [0.5, np.nan])
    assert b[1:].signals["gyro_x"].tolist() == [8]
    assert resample(b, 20)[0].signals["gyro_x"].tolist() == [7, 7.5, 8]
    with pytest.raises(DataError, match="holds 2 tracks"):
        read_trajectory(path, track="1")
    with pytest.raises(DataError, match="has no column 'gyro_y'.*Gyro X"):
        read_trajectories(path, track="1", signals=["gyro_y"])


def test_a_track_of_two_columns_counts_its_own_rows(file):
    keys = ["a,1", "a,2", "b,1", "a,1", "a,2", "b,1"]
    path = file("\n".join(["who,take,qx,qy,qz,qw", *(f"{key},0,0,0,1" for key in keys)]))
    tracks = read_trajectories(path, track="who,take", rate=2)
    assert [(t.name[-3:], t.times.tolist()) for t in tracks] == [
        (k, [0, 0.5]) for k in ("a 1", "a 2", "b 1")
    ]


def test_a_heading_named_track_is_no_label(read, pasted):
    text = "t,track,qx,qy,qz,qw\n0,10.5,0,0,0,1\n0.1,11.25,0,0,0,1\n0.2,12,0,0,0,1"
    assert len(read(text, **pasted(read, text))) == 3


def test_a_signal_with_a_typo_is_refused(read):
    with pytest.raises(DataError, match="line 3: column 6 holds '1o'"):
        read("t,qx,qy,qz,qw,load\n0,0,0,0,1,10\n0.1,0,0,0,1,1o", signals=["load"])


@pytest.mark.parametrize("columns", ["time=stamp,qw=q0", {"time": 2, "qw": "Q0"}])
def test_columns_settle_what_they_name_and_the_header_the_rest(read, columns):
    found = read("clock,stamp,q0,q1,q2,q3\n5,0.5,0.8,0.6,0,0", columns=columns)
    assert found.times == [0.5] and found.poses[0, 2, 1] == pytest.approx(0.96)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "tim=1"}, "ROLE=COLUMN"),
        ({"columns": "time=0"}, "count from 1 to 8"),
        ({"columns": "x=2,y=2,z=4"}, "column 2 two roles"),
        ({"columns": "qw=8"}, "must also give qx, qy, qz"),
        ({"columns": "position=2-3"}, "takes 3 column"),
        ({"time_unit": "weeks"}, "--time-unit must be"),
        ({"euler": "ZZX"}, "--euler must be"),
        ({"encoding": "rot13"}, "--encoding must be"),
    ],
)
def test_a_faulty_option(read, options, message):
    with pytest.raises(ValueError, match=message):
        read(f"0 {ROW}", **options)


def test_the_user_overrules_the_file(read):
    found = read(f"t(s) x(m) y(m) z(m) qx qy qz qw\n500 {ROW}", time_unit="ms", length_unit="cm")
    assert found.times == [0.5] and found.poses[0, 0, 3] == 0.01


def test_rows_without_times_take_a_rate_but_no_plain_unit(read):
    text = f"x y z qx qy qz qw\n{ROW}\n{ROW}"
    assert read(text, time_unit="50Hz").times[1] == 0.02
    assert read(text, time_unit="s").times[1] == 0.1


def test_folders_globs_and_gzip(tmp_path):
    folder = tmp_path / "runs [a]"
    folder.mkdir()
    (folder / "run10.txt").write_text(f"0.3 {ROW}")
    (folder / "run2.tum.gz").write_bytes(gzip.compress(f"0.2 {ROW}".encode()))
    (folder / "README.txt").write_text("Two runs")
    for paths in (folder, f"{tmp_path}/*/run*", [folder / "run2.tum.gz", folder / "run10.txt"]):
        assert [track.times[0] for track in read_trajectories(paths)] == [0.2, 0.3]
    with pytest.raises(DataError, match="no file matches"):
        read_trajectories(f"{tmp_path}/*.csv")
    with pytest.raises(DataError, match="holds no .csv"):
        read_trajectories(tmp_path)
    (folder / "cut.gz").write_bytes(gzip.compress(f"0.2 {ROW}".encode())[:-6])
    with pytest.raises(DataError, match="damaged gzip"):
        read_trajectories(folder / "cut.gz")


def test_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=(tmp_path / "pipe").write_text, args=[f"0.5 {ROW}"])
    writer.start()
    assert read_trajectory(tmp_path / "pipe").times == [0.5]
    writer.join()


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (b"1," * 600_000, "characters in a line"),
        (b"1 2 3\n" * 3_000_000, "200 times its compressed size"),
        (np.random.default_rng(0).bytes(11_000_000).hex("\n", 50).encode(), "20,000,000 bytes"),
    ],
    ids=["one line", "alike", "large"],
)
def test_limits_hold_for_what_is_compressed(tmp_path, monkeypatch, content, limit):
    monkeypatch.setattr(text, "MAX_BYTES", 20_000_000)
    monkeypatch.setattr(body.Body, "collect", lambda *_: pytest.fail("parsed"))
    (tmp_path / "poses.gz").write_bytes(gzip.compress(content, 6 if "times" in limit else 0))
    with pytest.raises(DataError, match=f"over the limit of.*{limit}"):
        read_trajectory(tmp_path / "poses.gz")


@pytest.mark.parametrize("separator", " ,")
def test_blocks_keep_line_numbers_and_values(read, monkeypatch, separator):
    monkeypatch.setattr(body, "_BLOCK", 4)
    lines = ["t x y z qx qy qz qw note", *(f"{k / 10:g} {k} 2 3 0 0 0 1 7" for k in range(60))]
    lines[20] = lines[20][:-1] + '"a\nb\nc"'
    lines[30:30] = ["# a remark", ""]
    whole = "\n".join(lines).replace(" ", separator)
    assert read(whole).poses[:, 0, 3].tolist() == list(range(60))
    for fault, cause in (("5o", "column 2 holds '5o'"), (f"5{separator}0", "expected 9 columns")):
        with pytest.raises(DataError, match=f"line 56: {cause}"):
            read(whole.replace(f"{separator}50{separator}", f"{separator}{fault}{separator}"))


def test_text_that_is_written_starts_no_formula(tmp_path):
    write_csv(
        tmp_path / "out.csv", {"=name": ["=1+1", " @x", "-2", "a,b"], "value": [-1.5, 0, 1, 2]}
    )
    with (tmp_path / "out.csv").open() as file:
        names, values = zip(*csv.reader(file))
    assert names == ("'=name", "'=1+1", "' @x", "-2", "a,b") and values[1] == "-1.5"
