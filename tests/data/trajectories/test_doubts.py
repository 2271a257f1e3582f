"""Where a reading is only in doubt, it is taken aloud. Where evidence denies it, it is refused."""

import numpy as np
import pytest

from manijax.data import DataError, read_points, read_trajectories, read_trajectory
from manijax.plot.canvas import new_axes
from tests.data.pose_text import MATRIX, NAMES, POSE, timed

TURN = [[0.28, -0.96, 0], [0.96, 0.28, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("header", "stamps", "step", "warns"),
    [
        ("", [0.3, 5.33, 10.36], 5.03, True),
        ("time", [0.5, 1.5, 2.5], 1, False),
        ("time", [0.5, 3.0, 5.5], 2.5, True),
        ("time", [1700000000, 1700003600], 3600, False),
        ("", [1700000000.5, 1700000701.5], 701, False),
        ("", [45413.0, 45414.0], 1, False),
        ("time", [0, 0.00005, 0.0001], 0.00005, False),
        ("time_vicon", [0, 0.1], 0.1, False),
        ("time_of_day", [0, 0.1], 0.1, False),
        ("seconds_of_day", [0, 0.1], 0.1, False),
        ("time (since start)", [0, 0.1], 0.1, False),
        ("time,hr", ["0,70", "0.1,71", "0.2,70"], 0.1, False),
        ("day,time", ["3,0", "3,0.1"], 0.1, False),
        ("time", ["0 sec", "0.1 sec"], 0.1, False),
        ("time", ["0 days 00:00:00", "0 days 00:00:00.100000"], 0.1, False),
        ("date", ["31.05.2024 23:59:59", "01.06.2024 00:00:01"], 2, False),
    ],
)
def test_times_that_nothing_denies(read, caplog, header, stamps, step, warns):
    np.testing.assert_allclose(np.diff(read(timed(header, *stamps)).times), step, rtol=1e-5)
    assert ("--time-unit" in caplog.text) == warns


@pytest.mark.parametrize(
    ("header", "stamps", "step"),
    [
        ("time", [0, 16.667, 33.333], 0.016667),
        ("time", [0, 20, 40], 0.02),
        ("time", [0, 16, 32], 0.016),
        ("time", [5312, 5322, 5332], 0.01),
        ("time", [0.0, 2.0, 4.0], 0.002),
        ("", [0.0, 16.667, 33.333], 0.016667),
    ],
)
def test_times_that_deny_seconds(read, pasted, header, stamps, step):
    text = timed(header, *stamps)
    found = read(text, **pasted(read, text))
    np.testing.assert_allclose(np.diff(found.times), step, rtol=1e-4)


@pytest.mark.parametrize(
    ("step", "unit", "seconds"),
    [
        (1, "s", 1),
        (2, "ms", 0.002),
        (10, "s", 10),
        (30, "ms", 0.03),
        (600, "s", 600),
        (10**6, "ns", 0.001),
        (6000, "us", 0.006),
    ],
)
def test_whole_numbers_with_no_unit_are_asked_about(read, step, unit, seconds):
    text = timed("time", 0, step, 2 * step)
    with pytest.raises(DataError, match="--time-unit"):
        read(text)
    np.testing.assert_allclose(np.diff(read(text, time_unit=unit).times), seconds)


def test_parts_of_a_time_with_other_names(read):
    text = timed("hr,time_s", "1,3599.9", "2,0")
    with pytest.raises(DataError, match="--columns time="):
        read(text)
    np.testing.assert_allclose(read(text, columns="time=hr+time_s").times, [7199.9, 7200])


def test_dates_under_an_unknown_name_are_not_passed_over(read):
    with pytest.raises(DataError, match="runs like a clock"):
        read(timed("fecha", "01/05/2024 12:00:00", "01/05/2024 12:00:01"))


def test_whole_numbers_before_a_matrix(read):
    for stamps in ([0, 1, 2], [0, 2, 3], [7.0, 8.0, 10.0]):
        text = "\n".join(f"{t} {MATRIX}" for t in stamps)
        with pytest.raises(DataError, match="--time-unit.*120Hz for frames"):
            read(text)
        assert read(text, time_unit="s").times.tolist() == stamps
        assert read(text, format="kitti-360", rate=1).times.tolist() == stamps


def test_of_several_clocks_the_plain_one_is_meant(read):
    rows = [f"{500 + k / 10 + k % 2 / 100},{k / 10}" for k in range(21)]
    np.testing.assert_allclose(read(timed("recv_time,time", *rows)).times, np.arange(21) / 10)
    with pytest.raises(DataError, match="time=recv_time, or --columns time=sensor_time"):
        read(timed("recv_time,sensor_time", *rows))


def test_three_other_columns(read):
    def table(names, values):
        rows = (f"{k / 10},0,0,0,1,{x},{y},{z}" for k, (x, y, z) in enumerate(values))
        return "\n".join([f"t,qx,qy,qz,qw,{names}", *rows])

    path = np.linspace([1, 2, 3], [3, 1, 2], 40)
    gaze = path / np.linalg.norm(path, axis=1, keepdims=True)
    for names, values in (
        ("acc_x,acc_y,acc_z", path),
        ("gaze_x,gaze_y,gaze_z", gaze),
    ):
        assert not read(table(names, values)).poses[:, :3, 3].any()
    for names in ("eye_x,eye_y,eye_z", "a,b,c"):
        with pytest.raises(DataError, match="may be the position"):
            read(table(names, path))
    np.testing.assert_allclose(read(table("PN,PE,PD", path)).poses[:, :3, 3], path)


@pytest.mark.parametrize("names", ["drone X,Y,Z", "x,y,height"])
def test_a_position_that_is_named_in_part(read, names):
    text = f"t,{names},qx,qy,qz,qw\n0,{POSE}"
    with pytest.raises(DataError, match="may be the position.*--columns position="):
        read(text)
    assert read(text, columns="position=2-4").poses[0, :3, 3].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "names", ["LeftFootPosX,LeftFootPosY,LeftFootPosZ", "x (forward),y (left),z (up)"]
)
def test_a_word_that_is_no_unit(read, names):
    assert read(f"t,{names},qx,qy,qz,qw\n0,{POSE}").poses[0, :3, 3].tolist() == [1, 2, 3]


def test_a_success_may_be_a_tasks_or_the_trackers(read, pasted):
    text = f"t,success,{NAMES}\n0,1,{POSE}\n0.1,0,0,0,0,0,0,0,1"
    assert len(read(text, **pasted(read, text))) == 1
    assert len(read(text, columns="lost=none")) == 2


def test_a_distance_is_no_clock(read):
    assert read(timed("distance", 0, 0.3, 0.6)).times.tolist() == [0, 0.1, 0.2]


def test_a_set_point_is_no_rival(read):
    text = f"t,{NAMES},qx_des,qy_des,qz_des,qw_des\n0,{POSE},0,0,0,1"
    np.testing.assert_allclose(read(text).poses[0, :3, :3], TURN, atol=1e-12)


def test_a_numbered_matrix_may_be_by_columns(read):
    names = ",".join(f"R_{k}" for k in range(1, 10))
    text = f"t,x,y,z,{names}\n0,1,2,3,0.28,0.96,0,-0.96,0.28,0,0,0,1"
    option = "matrix=R_1+R_4+R_7+R_2+R_5+R_8+R_3+R_6+R_9"
    with pytest.raises(DataError, match="--matrix-order columns"):
        read(text)
    for found in (
        read(text, matrix_order="columns"),
        read(text, columns=option),
        read(f"# column-major\n{text}"),
        read("# stored by columns\n0.28 0.96 0 -0.96 0.28 0 0 0 1 1 2 3"),
    ):
        np.testing.assert_allclose(found.poses[0, :3], np.c_[TURN, [1, 2, 3]], atol=1e-12)


def test_damaged_text_matters_only_where_it_is_used(file):
    path = file(timed("who,°C,time", "Zoë,20,0", "Zoé,20,0.1"), "cp1252")
    assert len(read_trajectory(path)) == 2
    with pytest.raises(DataError, match="line 2.*--encoding"):
        read_trajectories(path, track="who")
    with pytest.raises(DataError, match="line 1.*--encoding"):
        read_trajectory(file(timed("time_µs", 0, 1), "cp1252"))


def test_pandas_numbers_for_names(read):
    assert read("0,1,2,3,4,5,6,7\n" + timed("", 0, 0.1).strip()).times.tolist() == [0, 0.1]


def test_a_mark_for_lost_tracking_and_a_move_over_a_gap(read):
    rows = [f"{10 + k / 10} {5 + k / 100} 0 0 0 0 0 1" for k in range(20)]
    rows[7] = "10.7 -9999 -9999 -9999 0 0 0.6 0.8"
    assert len(read("\n".join(rows))) == 19
    assert read("\n".join(["0 0 0 0 0 0 0 1", *rows])).times[0] == 0


@pytest.mark.parametrize(
    ("above", "pace", "doubt"),
    [("", 150, "--length-unit mm"), ("# world-to-camera", 0.1, "not inverted")],
)
def test_doubts_about_the_poses(read, caplog, above, pace, doubt):
    read("\n".join([above, *(f"{k / 10} {k * pace} 1 0 0 0 0 1" for k in range(20))]))
    assert doubt in caplog.text


@pytest.mark.parametrize(
    "text", ["station_lat,station_lon,lat,lon\n5,5,0,90", "latitudeE7,longitudeE7\n0,900000000"]
)
def test_places(file, text):
    np.testing.assert_allclose(read_points(file(text)).points, [[0, 1, 0]], atol=1e-12)


@pytest.mark.parametrize(
    ("title", "is_formula"),
    [(r"$\sigma$ = 2", True), ("$5 to $9", False), (r"a$\nothing_$b", False), ("$5-$9", False)],
)
def test_a_title_is_mathtext_only_if_it_is_a_formula(title, is_formula):
    figure, axes = new_axes(None, title)
    figure.draw_without_rendering()
    assert axes.title.get_parse_math() == is_formula


def test_years_are_not_taken_for_seconds(read):
    with pytest.raises(DataError, match="'yr' in 'time_yr' is not a known unit"):
        read(timed("time_yr", 0, 0.5, 1))


def test_a_hemisphere_that_is_missing_or_unsure(file):
    with pytest.raises(DataError, match="line 3: column 2 does not say on which side"):
        read_points(file("lat,ns,lon\n33,S,70\n34,,71"))
    path = file("lat,lon,lane,aspect\n33,70,W,S\n34,71,E,N")
    with pytest.raises(DataError, match="--columns ns=aspect, or --columns ns=none"):
        read_points(path)
    points = read_points(path, columns="ns=none,ew=lane").points
    assert np.sign(points[0, 1:]).tolist() == [-1, 1]
