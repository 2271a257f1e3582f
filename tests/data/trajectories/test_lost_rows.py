"""Rows where tracking was lost are dropped, and no others."""

import pytest

from tests.data.pose_text import MATRIX, NAMES, POSE, check, timed


@pytest.mark.parametrize("cell", ["", "nan", "NaN", "inf", "-inf", "NA"])
@pytest.mark.parametrize("separator", ",\t ")
@pytest.mark.parametrize("header", ["", f"time,{NAMES}\n"])
def test_lost_tracking_is_a_gap(read, caplog, cell, separator, header):
    rows = [f"0.{k}," + (",".join([cell] * 7) if k in (0, 3, 6) else POSE) for k in range(7)]
    trajectory = read((header + "\n".join(rows)).replace(",", separator))
    check(trajectory)
    assert trajectory.times.tolist() == [0.1, 0.2, 0.4, 0.5] and "dropped 3 row" in caplog.text


def test_a_lost_row_keeps_its_place_in_time(read):
    lost = " ".join(["nan"] * 12)
    assert read("\n".join([lost, MATRIX, lost, MATRIX, MATRIX])).times.tolist() == [0.1, 0.3, 0.4]


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("is_lost", "false", "true"),
        ("isLost", 0, 1),
        ("valid", "True", "False"),
        ("tracking_ok", 1, 0),
        ("marker_not_visible", 0, 1),
        ("TrackingState", "TRACKING", "PAUSED"),
        ("status", "OK", "LOST"),
    ],
)
def test_rows_that_are_marked_as_lost(read, caplog, name, good, bad):
    rows = f"0,{good},{POSE}\n0.1,{bad},0,0,0,0,0,0,1\n0.2,{good},{POSE}"
    check(read(f"time,{name},{NAMES}\n{rows}"), 0.2)
    assert f"1 row(s) that {name} marks as lost" in caplog.text


def test_a_flag_of_something_else_drops_nothing(read):
    assert len(read(timed("time,gps_valid,state,status", "0,0,0,stopped", "0.1,1,1,moving"))) == 2


def test_a_leap_to_the_origin_is_lost_tracking(read):
    rows = [f"{k / 10} {5 + k / 100} 0 0 0 0 0 1" for k in range(20)]
    rows[7:9] = ["0.7 0 0 0 0 0 0 1", "0.8 0 0 0 0 0 0 1"]
    assert len(read("\n".join(rows))) == 18
    assert len(read("\n".join(rows), columns="lost=none")) == 20
    assert len(read("\n".join(f"{k / 10} {k - 9} 0 0 0 0 0 1" for k in range(20)))) == 20


def test_a_flag_drops_most_rows_only_by_consent(read, pasted):
    rows = [f"{k / 10},{int(k % 5 > 0)},{POSE}" for k in range(20)]
    text = "\n".join([f"time,lost,{NAMES}", *rows])
    check(read(text, **pasted(read, text)), 0.5)
    check(read(text.replace(f",1,{POSE}", ",0,,,,,,,")), 0.5)


def test_whole_rows_that_repeat_lose_nothing(read):
    assert len(read("\n".join(f"{k // 4 / 10} {k // 4} 0 0 0 0 0 1" for k in range(20)))) == 5
