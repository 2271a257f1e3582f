"""Kinds of file that are easy to misread. Each gives the right poses, or names the option."""

import numpy as np
import pytest

from manijax.data import DataError, read_trajectories, read_trajectory
from tests.data.pose_text import MATRIX, NAMES, POSE, TURN, check, timed

QUATERNIONS = """ori_{} q({}) att_{} q{}_world_device quat{} Q{} q.{} {}_quat {}q rotation.{} R{}
headRot{} q_WB_{} q_w_b_{} pose.orientation.{} attitudeQuaternion{} o{} e_{} q[{}] rot-{}
T_WB_q{}"""
POSITIONS = """t{} P{} pos{} {}pos pos_{} Position.{} t{}_world_device p_RS_R_{} {}_m {}[m] {}/m
{}(world) world_{} translation_{} cam_{} loc{} {}_w HeadPos{}"""


@pytest.mark.parametrize("name", QUATERNIONS.split())
@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_a_quaternion_is_known_by_the_parts_of_its_names(read, name, case):
    names = ",".join(name.format(case(axis)) for axis in "wxyz")
    check(read(f"time,x,y,z,{names}\n0,1,2,3,0.8,0,0,0.6"))


@pytest.mark.parametrize(
    "names",
    [
        "q0,qx,qy,qz",
        "qr,qi,qj,qk",
        "quat_real,quat_i,quat_j,quat_k",
        "qs,qx,qy,qz",
    ],
)
def test_other_names_of_w(read, names):
    check(read(f"time,x,y,z,{names}\n0,1,2,3,0.8,0,0,0.6"))


@pytest.mark.parametrize("name", POSITIONS.split())
def test_a_position_is_known_by_the_parts_of_its_names(read, name):
    names = ",".join(name.format(axis) for axis in "xyz")
    check(read(f"t,vx,vy,vz,{names},qx,qy,qz,qw,acc_x,acc_y,acc_z\n0,7,8,9,{POSE},4,5,6"))


@pytest.mark.parametrize(
    "above",
    [
        "# timestamp tx ty tz qw qx qy qz\n# recorded in the lab with the new camera rig",
        "# recorded in the lab with the new rig\n# timestamp tx ty tz qw qx qy qz\n#",
        "# timestamp tx ty tz qw qx qy qz\n# alpha beta gamma delta epsilon zeta eta kappa",
        "# Format: timestamp tx ty tz qw qx qy qz",
        "% time, x, y, z, qw, qx, qy, qz",
        "// t | x | y | z | qw | qx | qy | qz",
        "# time, position (x y z), quaternion (w x y z)",
        "# the quaternion is stored with the scalar first",
        "# quaternion order: wxyz",
        "# time xyz quat_wxyz",
        "# column 5: ori_w\n# column 6: ori_x\n# column 7: ori_y\n# column 8: ori_z",
        "Time (s)   Pos X   Pos Y   Pos Z   Quat W   Quat X   Quat Y   Quat Z",
    ],
)
def test_what_stands_above_the_rows_is_heeded(read, above):
    check(read(f"{above}\n0 1 2 3 0.8 0 0 0.6"))


@pytest.mark.parametrize(
    "remark",
    [
        "# recorded in the lab with the new rig",
        "# ground truth trajectory",
        "# focal length in mm",
        "# file: 'run 3.bag', 100 poses",
        "Flight 7",
    ],
)
def test_a_remark_is_no_header(read, remark):
    check(read(f"{remark}\n0 1 2 3 0 0 0.6 0.8"))


@pytest.mark.parametrize(
    "above", ["a,b,c,d,e,f,g,h", "# zeit ost nord hoch eins zwei drei vier", "# position x y z"]
)
def test_a_header_that_is_not_understood_is_not_passed_over(read, above):
    text = f"{above}\n0,{POSE}\n0.1,{POSE}"
    with pytest.raises(DataError, match="--format"):
        read(text)
    check(read(text, format="tum"), 0.1)


def test_two_headers_that_disagree(read):
    with pytest.raises(DataError, match="name the columns differently"):
        read("# t x y z qw qx qy qz\n# t x y z qx qy qz qw\n0 1 2 3 1 0 0 0")


MOTIVE = """Format Version,1.23,Take Name,t,Capture Frame Rate,240.0,Export Frame Rate,10.0,\
Rotation Type,Quaternion,Length Units,Millimeters,Coordinate Space,Global

,Type{kinds}
,Name{names}
,ID{ids}
,{groups}
Frame,Time (Seconds){axes}
0,0.000000{values}
1,0.100000{values}
2,0.200000{empty}
"""


def motive(*bodies):
    parts = dict.fromkeys(["kinds", "names", "ids", "groups", "axes", "values", "empty"], "")
    for k, body in enumerate(bodies):
        parts["kinds"] += ",Rigid Body" * 8 + ",Rigid Body Marker" * 3
        parts["names"] += f",{body}" * 8 + f",{body}:Marker1" * 3
        parts["ids"] += f",{k + 1}" * 11
        parts["groups"] += (
            ",Rotation" * 4 + ",Position" * 3 + ",Mean Marker Error" + ",Position" * 3
        )
        parts["axes"] += ",X,Y,Z,W,X,Y,Z,,X,Y,Z"
        parts["values"] += f",0,0,0.6,0.8,{1000 + k},2000,3000,0.1,7,8,9"
        parts["empty"] += "," * 11
    return MOTIVE.format(**parts)


EXPORTS = {
    "rostopic, a transform": "%time,field.header.seq,field.header.stamp,field.header.frame_id,"
    "field.child_frame_id,"
    + ",".join(f"field.transform.translation.{a}" for a in "xyz")
    + "".join(f",field.transform.rotation.{a}" for a in "xyzw")
    + f"\n1700000000050000000,0,1700000000000000000,world,body,{POSE}"
    + f"\n1700000000350000000,1,1700000000100000000,world,body,{POSE}",
    "rostopic, odometry in simulated time": "%time,field.header.stamp"
    + "".join(f",field.pose.pose.position.{a}" for a in "xyz")
    + "".join(f",field.pose.pose.orientation.{a}" for a in "xyzw")
    + "".join(f",field.pose.covariance{k}" for k in range(36))
    + "".join(f",field.twist.twist.{kind}.{a}" for kind in ("linear", "angular") for a in "xyz")
    + "".join(f"\n{k}50000000,{k}00000000,{POSE}" + ",0.5" * 42 for k in (11, 12)),
    "rostopic, stamps left at 0": timed(
        "%time,field.header.stamp", "1700000000000000000,0", "1700000000100000000,0"
    ),
    "bagpy": timed(
        "Time,header.seq,header.stamp.secs,header.stamp.nsecs", "9.7,1,5,900000000", "9.9,2,6,0"
    ),
    "PlotJuggler": "__time,/odom/header/stamp"
    + "".join(f",/odom/pose/position/{a}" for a in "xyz")
    + "".join(f",/odom/pose/orientation/{a}" for a in ("pitch", "roll", "x", "y", "z", "w", "yaw"))
    + "\n5.2,5.0,1,2,3,0,0,0,0,0.6,0.8,1.3\n5.5,5.1,1,2,3,0,0,0,0,0.6,0.8,1.3",
    "Motive": motive("drone"),
    "Motive, with its own name for a body": motive("Rigid Body 1"),
    "Motive, with a body named like a unit": motive("Cam_cm"),
    "a rate in kHz": f"# sample rate: 0.02 kHz\nframe,{NAMES}\n7,{POSE}\n9,{POSE}",
    "Motive, two rows alone": ",,Rotation,Rotation,Rotation,Rotation,Position,Position,Position\n"
    "Frame,Time (Seconds),X,Y,Z,W,X,Y,Z\n0,0,0,0,0.6,0.8,1,2,3\n1,0.1,0,0,0.6,0.8,1,2,3",
    "merged cells": "Time,Position (cm),,,Orientation,,,\n,x,y,z,w,x,y,z\n"
    "0,100,200,300,0.8,0,0,0.6\n0.1,100,200,300,0.8,0,0,0.6",
    "Vicon": "Objects\n20\n,,Global Angle wand:wand,,,,,,\nFrame,Sub Frame,RX,RY,RZ,RW,TX,TY,TZ\n"
    ",,,,,,mm,mm,mm\n1,0,0,0,0.6,0.8,1000,2000,3000\n2,0\n3,0,0,0,0.6,0.8,1000,2000,3000",
    "Aria": "graph_uid,tracking_timestamp_us,utc_timestamp_ns,"
    + ",".join(f"{n}_world_device" for n in ("tx", "ty", "tz", "qx", "qy", "qz", "qw"))
    + "".join(f",device_linear_velocity_{a}_device,gravity_{a}_world" for a in "xyz")
    + "".join(f"\nea72-b6,1500{k}00000,168676722{k}002923694,{POSE}" + ",0" * 6 for k in (1, 2)),
    "Unity": "Time;PosX;PosY;PosZ;RotX;RotY;RotZ;RotW;EulerX;EulerY;EulerZ\n"
    "0;1;2;3;0;0;0,6;0,8;0;0;73,7\n0,1;1;2;3;0;0;0,6;0,8;0;0;73,7",
    "R": f'"time","x","y","z","qx","qy","qz","qw"\n"1",0,{POSE}\n"2",0.1,{POSE}',
    "pandas": timed(",time", "0,0.0", "1,0.1"),
    "Google Sheets": f'time,{NAMES}\n0,1,2,3,0,0,"0,6","0,8"\n"0,1",1,2,3,0,0,"0,6","0,8"',
    "entries": f"# t r11 r12 r13 r14 r21 r22 r23 r24 r31 r32 r33 r34\n0 {MATRIX}\n0.1 {MATRIX}",
    "named entries and t": f"r11 r12 r13 t1 r21 r22 r23 t2 r31 r32 r33 t3\n{MATRIX}\n{MATRIX}",
    "numbered entries": " ".join(f"T{k}" for k in range(12)) + f"\n{MATRIX}\n{MATRIX}",
    "north, east, down": f"t,north,east,down,qx,qy,qz,qw\n0,{POSE}\n0.1,{POSE}",
    "N, E, D": f"t,posN,posE,posD,qx,qy,qz,qw\n0,{POSE}\n0.1,{POSE}",
    "a date and a time": timed("Date,Time", "2024-05-31,23:59:59.9", "2024-06-01,00:00:00.0"),
    "a date and a time, by spaces": "date time x y z qx qy qz qw\n"
    + "\n".join(f"2024-05-31 12:00:00.{k} {POSE.replace(',', ' ')}" for k in (1, 2)),
    "a time of day": timed("time", "12:59:59.9", "13:00:00"),
    "minutes and seconds": timed("time", "01:59.9", "02:00.0"),
    "hours, minutes, seconds": timed("hour,minute,second", "1,59,59.9", "2,0,0"),
    "seconds and nanoseconds": timed("#sec,nsec", "1700000000,0", "1700000000,100000000"),
    "seconds and microseconds": timed("tv_sec,tv_usec", "7,900000", "8,0"),
    "nanoseconds, then seconds": timed("stamp.nanosec,stamp.sec", "900000000,7", "0,8"),
    "a stamp and its nanoseconds": timed("timestamp,nanoseconds", "7,900000000", "8,0"),
    "seconds and a fraction": timed("sec,frac", "7,0.9", "8,0"),
    "steps and a time": timed("timestep,sim_time", "0,0", "1,0.1"),
    "a time and a duration": timed("time,solve_time", "0,0.02", "0.1,0.01", "0.2,0.03"),
    "two clocks that agree": timed("time,time_ms", "0.5,500", "0.6,600"),
    "Xsens, with a column left empty": "// Update Rate: 10.0Hz\n"
    + f"PacketCounter,SampleTimeFine,{NAMES}\n7,,{POSE}\n8,,{POSE}".replace(",", "\t"),
    "tabs around text": timed("who,time", "Ann 1,0", "Ann 1,0.1").replace(",", "\t"),
    "a row of totals": timed("note,time", "a,0", "b,0.1") + "\nTotal,0.1,2,4,6,0,0,1.2,1.6",
    "a rate above the rows": f"// Update Rate: 20.0Hz\nPacketCounter,{NAMES}\n7,{POSE}\n9,{POSE}",
    "units in a remark": "# positions in mm, time in ms\n0 1000 2000 3000 0 0 0.6 0.8\n"
    "100 1000 2000 3000 0 0 0.6 0.8",
    "a minus sign": timed("time", "−0.2", "−1e−1"),
    "a line break in a note": timed("note,time", '"two\nlines, 3",0', 'a 5" screen,0.1'),
    "ids with #": timed("id,time", "#1,0", "#2,0.1"),
    "a row that is commented out": timed("time", "0", "#0.03", "# 0.06", "0.1"),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_exports(read, export):
    trajectory = read(EXPORTS[export])
    check(trajectory, 0.1)
    assert len(trajectory) == {"a time and a duration": 3}.get(export, 2)


def test_px4_attitude(read):
    text = "timestamp,timestamp_sample,q[0],q[1],q[2],q[3]\n"
    text += "1500000000,1499999900,0.8,0,0,0.6\n1500004000,1500003900,0.8,0,0,0.6"
    trajectory = read(text)
    np.testing.assert_allclose(trajectory.poses[:, :3, :3], [TURN] * 2, atol=1e-12)
    np.testing.assert_allclose(trajectory.times, [1500, 1500.004])


def test_the_choice_of_a_body_brings_its_own_position(read, pasted):
    text = motive("drone", "wand")
    check(read(text, **pasted(read, text)), 0.1)
    assert read(text, columns="qw=17").poses[0, 0, 3] == 1.001


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("time (msec)", 0, 100),
        ("time_usec", 0, 100_000),
        ("time (μs)", 0, 100_000),
        ("time [µs]", 0, 100_000),
        ("time (min)", 1, 1 + 1 / 600),
        ("#timestamp [ns]", 1500000000000, 1500100000000),
        ("TimeUS", 1500000000, 1500100000),
        ("timestampNanos", 0, 100_000_000),
        ("time_boot_ms", 1, 101),
        ("Time in milliseconds", 0, 100),
        ("t/ms", 0, 100),
        ("millis", 0, 100),
        ("time_mSec", 0, 100),
        ("time (ms since start)", 0, 100),
        ("timestamp_100ns", 0, 1_000_000),
        ("Zeit (ms)", 0, 100),
        ("time (UTC)", 1700000000000, 1700000000100),
    ],
)
def test_a_stated_unit_of_time_is_obeyed(read, header, first, second):
    check(read(timed(header, first, second)), 0.1)


@pytest.mark.parametrize(
    ("name", "per_metre"),
    [
        ("{} (mm)", 1000),
        ("{}_cm", 100),
        ("pos_mm_{}", 1000),
        ("T{} [in]", 1 / 0.0254),
        ("{}Feet", 1 / 0.3048),
        ("{}mm", 1000),
    ],
)
def test_a_stated_unit_of_length_is_obeyed(read, name, per_metre):
    cells = ",".join(str(per_metre * k) for k in (1, 2, 3))
    check(read(f"t,{','.join(map(name.format, 'xyz'))},qx,qy,qz,qw\n0,{cells},0,0,0.6,0.8"))


# What the refusal says, and the file. The first option that it prints must read the file.
DOUBTS = {
    "unknown unit of time": ("not a known unit", timed("time (jiffies)", 0, 100)),
    "unknown unit after the name": ("not a known unit", timed("time_jiffies", 0, 100)),
    "unknown unit of length": (
        "not a known unit",
        "t,x (ell),y (ell),z (ell),qx,qy,qz,qw\n"
        "0,1000,2000,3000,0,0,0.6,0.8\n0.1,1000,2000,3000,0,0,0.6,0.8",
    ),
    "no unit, in steps of 100": ("not stated", timed("timestamp", 0, 100)),
    "a spreadsheet's days": ("days", timed("time", 45413.5, 45413.5 + 0.1 / 86400)),
    "two positions": (
        "more than one candidate for the position",
        "time,Tx,Ty,Tz,x,y,z,qx,qy,qz,qw\n0,1,2,3,4,5,6,0,0,0.6,0.8\n0.1,1,2,3,4,5,6,0,0,0.6,0.8",
    ),
    "two rotations": (
        "more than one candidate for the rotation",
        f"t,{NAMES},gt_qx,gt_qy,gt_qz,gt_qw\n0,{POSE},0,0,0,1\n0.1,{POSE},0,0,0,1",
    ),
    "ARKit": (
        "last row",
        "timestamp,trackingState,"
        + ",".join(f"m{i}{j}" for i in range(4) for j in range(4))
        + "\n45413.3,notAvailable,1,0,0,0,0,1,0,0,0,0,1,0,0,0,0,1"
        + "".join(
            f"\n45413.{k},normal,0.28,0.96,0,0,-0.96,0.28,0,0,0,0,1,0,1,2,3,1" for k in (4, 5)
        ),
    ),
    "two times": (
        "more than one candidate for the time",
        timed("sim_time,gps_time", "0,0", "0.1,0.2"),
    ),
    "a time of another name": ("runs like a clock", timed("tempo", 0, 0.1, 0.2)),
    "a position of another name": (
        "may be the position",
        f"t,tool_x,tool_y,tool_z,qx,qy,qz,qw\n0,{POSE}\n0.1,{POSE}",
    ),
    "a position without axes": (
        "may be the position",
        f"t,a,b,c,qx,qy,qz,qw\n0,{POSE}\n0.1,{POSE}",
    ),
    "a w without its q": (
        "must name all",
        "t,x,y,z,w,qx,qy,qz\n0,1,2,3,0.8,0,0,0.6\n0.1,1,2,3,0.8,0,0,0.6",
    ),
    "names that repeat": (
        "repeats its names",
        "Frame,Time (Seconds),X,Y,Z,W,X,Y,Z\n0,0,0,0,0.6,0.8,1,2,3\n1,0.1,0,0,0.6,0.8,1,2,3",
    ),
    "nanoseconds in 8 columns": (
        "w comes first or last",
        "\n".join(f"1700000000{k}00000000,1,2,3,0.8,0,0,0.6" for k in (0, 1)),
    ),
    "times rounded to float32": (
        "2,997 of its 3,000 rows repeat",
        timed("time", *(float(np.float32(1.7e9 + k / 10)) for k in range(3000))),
    ),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_doubt_is_refused_with_the_option_that_settles_it(read, pasted, doubt):
    cause, text = DOUBTS[doubt]
    with pytest.raises(DataError, match=cause):
        read(text)
    check(read(text, **pasted(read, text)), 0.1)


# What the refusal says, the file, and the options that read it. The numbers advise none.
QUESTIONS = {
    "a unit that the numbers deny": (
        "denies it.*--time-unit",
        timed("time [ns]", 1700000000.0, 1700000000.1),
        {"time_unit": "s"},
    ),
    "a w after the position": (
        "may be the position.*--columns",
        "t,x,y,z,w,i,j,k\n0,1,2,3,0.8,0,0,0.6\n0.1,1,2,3,0.8,0,0,0.6",
        {"columns": "position=2-4,qw=5,qx=6,qy=7,qz=8"},
    ),
    "VINS-Mono": (
        "found 11 columns.*--format.*vins",
        "\n".join(f"1700000000{k}00000000,1,2,3,0.8,0,0,0.6,0.5,0,0," for k in (0, 1)),
        {"format": "vins"},
    ),
    "ros2 topic echo": (
        "not a rotation.*--format.*ros2",
        f"17,900000000,map,{POSE}\n18,0,map,{POSE}",
        {"format": "ros2"},
    ),
    "KITTI-360, 4×4": (
        "not EuRoC's format.*kitti-360",
        f"7 {MATRIX} 0 0 0 1\n8 {MATRIX} 0 0 0 1",
        {"format": "kitti-360"},
    ),
    "the quaternion before the position": (
        "length is not 1.*--columns",
        "\n".join(f"0.{k} 0 0 0.6 0.8 1 2 3" for k in range(5)),
        {"columns": "time=1,quaternion=2-5,position=6-8", "quaternion_order": "xyzw"},
    ),
    "names amid prose": (
        "length is not 1.*--columns",
        "# each row is t[ms] qw qx qy qz x y z in the world frame\n"
        "0 0.8 0 0 0.6 1 2 3\n100 0.8 0 0 0.6 1 2 3",
        {"columns": "time=1,quaternion=2-5,position=6-8"},
    ),
    "a date and its time between spaces": (
        "these 9 columns are not.*--columns",
        "\n".join(f"2024-05-31 12:00:00.{k} 1 2 3 0 0 0.6 0.8" for k in (1, 2)),
        {"columns": "time=1+2,position=3-5,qx=6,qy=7,qz=8,qw=9"},
    ),
    "more cells than names": (
        "--columns",
        "t,qx,qy,qz,qw,x,y,z\n0,0,0,0.6,0.8,7,1,2,3\n0.1,0,0,0.6,0.8,7,1,2,3",
        {"columns": "time=1,qx=2,qy=3,qz=4,qw=5,position=7-9"},
    ),
}


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_layout_that_is_not_known_is_asked_for(read, question):
    cause, text, options = QUESTIONS[question]
    with pytest.raises(DataError, match=cause):
        read(text)
    check(read(text, **options), 0.1)


@pytest.mark.parametrize("stamps", [["45413.41667"], ["45413.41667", "45413.45833"]])
def test_a_spreadsheets_date_is_not_seconds(read, stamps):
    with pytest.raises(DataError, match="--time-unit days"):
        read(timed("time", *stamps))


def test_a_matrix_by_columns(read, pasted):
    text = "0 1 0 0 -1 0 0 0 0 0 1 0 5 6 7 1"
    pose = read(text, **pasted(read, text)).poses[0]
    assert pose.tolist() == [[0, -1, 0, 5], [1, 0, 0, 6], [0, 0, 1, 7], [0, 0, 0, 1]]
    with pytest.raises(DataError, match="last row is not 0 0 0 1"):
        read("0 1 0 4 -1 0 0 0 0 0 1 0 5 6 7 1")


def test_labels_and_other_sensors_are_no_position(read):
    found = read("subject,trial,rep,t,qx,qy,qz,qw,gx,gy,gz\n1,2,3,0,0,0,0,1,4,5,6")
    assert not found.poses[:, :3, 3].any()


def test_a_time_is_no_position(read):
    text = "1700000000.0 1 2 0 0 0.6 0.8"
    with pytest.raises(DataError, match="as large as a time.*--columns time=1"):
        read(text, quaternion_order="xyzw")
    planar = read(text, quaternion_order="xyzw", columns="time=1,x=2,y=3,z=none")
    assert planar.times == [1.7e9] and planar.poses[0, :3, 3].tolist() == [1, 2, 0]


def test_another_encoding_is_named(file, pasted):
    for encoding in ("cp1252", "utf-16"):
        path = file(timed("time (µs)", 0, 100_000), encoding)
        check(read_trajectory(path, **pasted(read_trajectory, path)), 0.1)
    check(read_trajectory(file("# à la café\n0 1 2 3 0 0 0.6 0.8", "cp1252")))


@pytest.mark.parametrize(
    "stamps",
    [
        [k // 2 / 10 for k in range(40)],
        [k / 20 for k in range(40)],
        [k // 2 / 10 - k % 2 for k in range(40)],
    ],
)
def test_bodies_in_one_table_are_not_mixed(file, pasted, stamps):
    rows = (f"{t},{'ab'[k % 2]},{k % 2 + k / 1000},0,0,0,0,0,1" for k, t in enumerate(stamps))
    path = file("\n".join([f"time,body,{NAMES}", *rows]))
    a, b = read_trajectories(path, **pasted(read_trajectories, path))
    assert a.poses[:, 0, 3].max() < 0.1 < b.poses[:, 0, 3].min() and len(a) == len(b) == 20


def test_a_mark_for_thousands_is_not_taken_for_a_decimal_one(read):
    with pytest.raises(DataError, match="line 3: column 1 holds '1,000'.*thousands"):
        read("t (ms)\tqx\tqy\tqz\tqw\n900\t0\t0\t0.6\t0.8\n1,000\t0\t0\t0.6\t0.8")


def test_a_stray_quotation_mark_swallows_no_rows(read):
    with pytest.raises(DataError, match="line 3: has a quotation mark"):
        read(timed("note,time", "a,0", '",0.1', "b,0.2", '",0.3', "c,0.4", "d,0.5"))
