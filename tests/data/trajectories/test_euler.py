import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from manijax.data import DataError, read_points

SEQUENCES = [
    case("".join(axes))
    for axes in itertools.product("xyz", repeat=3)
    for case in (str.lower, str.upper)
    if axes[0] != axes[1] != axes[2]
]


def about(axis, degrees):
    """By the definition, so that the names' meaning is not checked against itself."""
    return Rotation.from_rotvec(np.radians(degrees) * np.eye(3)["xyz".index(axis)]).as_matrix()


@pytest.mark.parametrize("sequence", SEQUENCES)
def test_every_sequence_is_scipys(file, sequence):
    angles = np.random.default_rng(0).uniform(-3, 3, (5, 3))
    path = file("\n".join(" ".join(map(str, row)) for row in angles))
    found = read_points(path, columns="euler=1-3", euler=sequence, angle_unit="rad")
    np.testing.assert_allclose(
        found.points, Rotation.from_euler(sequence, angles).as_matrix(), atol=1e-12
    )


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("time,x,y,z,roll,pitch,yaw\n0,1,2,3,10,20,30", {"euler": "ZYX"}),
        ("time,Yaw,Pitch,Roll\n0,30,20,10", {"euler": "xyz"}),
        ("t,heading [deg],pitch [deg],roll [deg]\n0,30,20,10", {"euler": "ZYX"}),
        ("# Euler angles, ZYX\nt,roll,pitch,yaw\n0,10,20,30", {}),
        ("# extrinsic xyz\nt,rot_z,rot_x,rot_y\n0,30,10,20", {}),
        (
            "t,roll_rad,pitch_rad,yaw_rad\n0,0.17453292520,0.34906585040,0.52359877560",
            {"euler": "ZYX"},
        ),
        ("0 30 20 10", {"euler": "ZYX", "columns": "time=1,yaw=2,pitch=3,roll=4"}),
    ],
)
def test_roll_pitch_and_yaw(read, text, options):
    wanted = about("z", 30) @ about("y", 20) @ about("x", 10)
    np.testing.assert_allclose(read(text, **options).poses[0, :3, :3], wanted, atol=1e-9)


def test_bunges_names_state_the_sequence(file):
    wanted = about("z", 10) @ about("x", 20) @ about("z", 30)
    found = read_points(file("Phi,phi2,phi1\n20,30,10"))
    np.testing.assert_allclose(found.points[0], wanted, atol=1e-12)


def test_what_the_header_leaves_open_is_asked_for(read, pasted):
    text = "time,x,y,z,roll,pitch,yaw\n0,1,2,3,0,0,0.5"
    assert pasted(read, text, **pasted(read, text)) == {"euler": "ZYX", "angle_unit": "rad"}
    wound = "\n".join(["t,roll,pitch,yaw", *(f"{k / 10},0,0,{k / 2}" for k in range(20))])
    assert pasted(read, wound, euler="ZYX")["angle_unit"] == "rad"
    with pytest.raises(DataError, match="not a known unit of angle"):
        read("t,roll (gon),pitch (gon),yaw (gon)\n0,10,20,30", euler="ZYX")


def test_one_angles_unit_is_not_lent_to_the_others(read):
    text = "t,roll,pitch,yaw_deg\n0,10,20,30"
    with pytest.raises(DataError, match="roll states no unit.*--angle-unit"):
        read(text, euler="ZYX")
    pose = read(text, euler="ZYX", angle_unit="deg").poses[0]
    np.testing.assert_allclose(pose[:3, :3], about("z", 30) @ about("y", 20) @ about("x", 10))


def test_a_quaternion_that_was_never_filled_in_hides_no_angles(read, pasted):
    text = "t,qx,qy,qz,qw,roll,pitch,yaw\n0,0,0,0,1,0,0,30\n0.1,0,0,0,1,0,0,40"
    found = read(text, **pasted(read, text, euler="ZYX"))
    np.testing.assert_allclose(found.poses[1, :3, :3], about("z", 40), atol=1e-12)


def test_yaw_is_not_taken_to_be_about_z_where_y_is_up(read, pasted):
    text = "t,roll,pitch,yaw\n0,10,20,30"
    found = read(text, **pasted(read, text, euler="YXZ"))
    wanted = about("y", 30) @ about("x", 20) @ about("z", 10)
    np.testing.assert_allclose(found.poses[0, :3, :3], wanted, atol=1e-12)


def test_vicons_helical_angles(read):
    text = "Frame,RX,RY,RZ,TX,TY,TZ\n,deg,deg,deg,mm,mm,mm\n1,10,20,30,1,2,3"
    with pytest.raises(DataError, match=r"--euler XYZ.*--columns rotvec=RX\+RY\+RZ"):
        read(text)
    wanted = Rotation.from_rotvec([10, 20, 30], degrees=True).as_matrix()
    for options in ({"columns": "rotvec=RX+RY+RZ"}, {"format": "vicon"}):
        pose = read(text, **options).poses[0]
        np.testing.assert_allclose(pose[:3], np.c_[wanted, [0.001, 0.002, 0.003]], atol=1e-12)


def test_a_planar_pose(read):
    pose = read(
        "t,x,y,yaw_deg\n0,1,2,30", euler="ZYX", columns="z=none,roll=none,pitch=none"
    ).poses[0]
    np.testing.assert_allclose(pose[:3], np.c_[about("z", 30), [1, 2, 0]], atol=1e-12)
