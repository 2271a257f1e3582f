"""A schema follows from the options, the names and the format. The values can only refuse it."""

import numpy as np
import pytest

from manijax.data import DataError, read_points
from manijax.data.schema import Header, Options, parse_name
from manijax.data.schema.formats import FORMATS
from manijax.data.schema.poses import pose_schema
from tests.data.pose_text import MATRIX, POSE, TURN, WANTED, check, timed

ROWS = {
    "tum": "0.{k} 1 2 3 0 0 0.6 0.8",
    "euroc": "{k}00000000,1,2,3,0.8,0,0,0.6",
    "vins": "{k}00000000,1,2,3,0.8,0,0,0.6,9,9,9,",
    "kitti": MATRIX,
    "kitti-360": f"{{k}} {MATRIX}",
    "ros2": f"17,{{k}}00000000,map,{POSE}",
    "motive": "{k},0.{k},0,0,0.6,0.8,1,2,3",
    "vicon": "{k},0,0,0,73.739795,1000,2000,3000",
    "position-quaternion": POSE,
    "time-3x4": f"0.{{k}} {MATRIX}",
    "4x4": f"{MATRIX} 0 0 0 1",
}
COLMAP = """# Image list with two lines of data per image:
#   IMAGE_ID, QW, QX, QY, QZ, TX, TY, TZ, CAMERA_ID, NAME
#   POINTS2D[] as (X, Y, POINT3D_ID)
1 0.8 0 0 0.6 1 2 3 1 a.png
1.5 2.5 -1 3 4 5
2 0.8 0 0 0.6 1 2 3 1 b.png

"""


def test_a_schema_needs_no_rows():
    names = "t (ms),q_w,q_x,q_y,q_z,z_mm,y_mm,x_mm,is_lost,track"
    schema = pose_schema(Header("file", Options(), tuple(map(parse_name, names.split(",")))))
    assert (schema.clock.columns, schema.clock.per_second) == ((0,), (1000,))
    assert (schema.position.columns, schema.position.per_metre) == ((7, 6, 5), (1000,) * 3)
    assert schema.rotation.columns == (2, 3, 4, 1)
    assert [flag.column for flag in schema.flags] == [8] and schema.track.columns == [9]


@pytest.mark.parametrize("name", ROWS)
def test_named_formats(read, name):
    order = "xyzw" if name == "position-quaternion" else None
    text = "\n".join(ROWS[name].format(k=k) for k in (1, 2, 3))
    check(read(text, format=name, quaternion_order=order), 0.1)


def test_no_two_formats_claim_one_width():
    widths = [one.width for one in FORMATS.values() if one.width]
    assert len(set(widths)) == len(widths)


def test_names_win_over_a_format_and_a_format_over_unknown_names(read):
    check(read("t,qw,qx,qy,qz,x,y,z\n0.5,0.8,0,0,0.6,1,2,3", format="tum"))
    check(read(f"a,b,c,d,e,f,g,h\n0.5,{POSE}", format="tum"))
    with pytest.raises(DataError, match="has 8 columns, where KITTI's format has 12"):
        read(f"0.5,{POSE}", format="kitti")
    with pytest.raises(ValueError, match="--format must be one of 'tum'"):
        read(f"0.5,{POSE}", format="tom")


def test_a_format_places_a_tables_rotations(file):
    np.testing.assert_allclose(read_points(file(MATRIX), format="kitti").points, [TURN], atol=1e-12)


def test_colmaps_poses_are_inverted_when_it_is_named(read, pasted):
    check(read(COLMAP, **pasted(read, COLMAP)), 0.1, np.linalg.inv(WANTED))


def test_a_time_of_day_passes_midnight(read, caplog):
    check(read(timed("time", "23:59:59.8", "23:59:59.9", "00:00:00.0", "00:00:00.1")), 0.1)
    assert "passes midnight" in caplog.text


@pytest.mark.parametrize(
    "name", ["Wind Dir (10s deg)", "wd_x10", "wd (0-36)", "wd_tenths", "wd_decideg", "hour"]
)
def test_a_word_that_may_scale_an_angle_is_asked_about(file, name):
    path = file(f"{name},speed\n27,1\n9,2")
    with pytest.raises(DataError, match="--angle-unit"):
        read_points(path, angles=1)
    found = read_points(path, angles=1, angle_unit="10deg").points
    np.testing.assert_allclose(np.degrees(found[:, 0]), [-90, 90])


@pytest.mark.parametrize(
    "text, option",
    [
        (timed("time_x10", 0.5, 1.5), "--time-unit"),
        (f"t,pos_x_1000,pos_y_1000,pos_z_1000,qx,qy,qz,qw\n0.5,{POSE}", "--length-unit"),
        (f"t,lat,lon,alt,qx,qy,qz,qw\n0.5,{POSE}", "--columns position=none"),
        (timed("time", 120059.6, 120059.8, 120100.0), "hhmmss"),
        (timed("time", 2460462.5, 2460462.5001), "--time-unit days"),
        ("# Einheit: Millimeter\n" + timed("time", 0.5), "--length-unit mm"),
        ('t,qx,qy,qz,qw,position\n0.5,0,0,0,1,"(1, 2, 3)"', "three columns"),
        ("# ZYX\nt,roll (rad),pitch (rad),yaw (rad)\n0.5,10,20,101", "--angle-unit deg"),
        (timed("frame", 0, 5, 10), "--columns time=frame, or --columns frame=frame"),
        (timed("sec,nsec", "1,5", "1,2000000000"), "no part of one time"),
    ],
)
def test_a_part_of_a_pose_is_not_passed_over(read, text, option):
    with pytest.raises(DataError, match=option):
        read(text)


@pytest.mark.parametrize(
    "header, options",
    [
        ("lat_deg,lat_min,lon_deg,lon_min", {}),
        ("lat,min,lon,min", {}),
        ("LatD,LatM,LonD,LonM", {}),
        ("Lat Deg,Lat Minutes,Long Deg,Long Minutes", {"columns": "lat=1,lon=3"}),
    ],
)
def test_minutes_of_arc_are_not_passed_over(file, header, options):
    with pytest.raises(DataError, match="minutes or seconds of arc"):
        read_points(file(f"{header}\n28,30,94,15"), **options)


@pytest.mark.parametrize(
    "names", ["co-latitude,longitude", "Latitude Sud,Longitude", "sin_lat,sin_lon"]
)
def test_a_word_that_may_change_a_latitude_is_asked_about(file, names):
    with pytest.raises(DataError, match="--columns '?lat=|--angle-unit"):
        read_points(file(f"{names}\n28,94"))


def test_angles_of_many_turns_are_asked_about(file):
    path = file("wd\n900\n1800\n450")
    with pytest.raises(DataError, match="pass a whole turn"):
        read_points(path, angles="wd")
    assert read_points(path, angles="wd", angle_unit="0.1deg").points[0] == pytest.approx(np.pi / 2)


def test_a_unit_vector_beside_a_place_is_asked_about(file, pasted):
    path = file("lat,lon,vx,vy,vz\n10,20,0,0,1\n11,21,1,0,0")
    assert read_points(path, **pasted(read_points, path)).points.shape == (2, 6)
    assert read_points(path, ignore="vx").points.shape == (2, 3)
