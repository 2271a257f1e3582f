from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from manijax.data import DataError, read_bvh, write_bvh
from manijax.geometry import se3

ARM = """HIERARCHY
ROOT Hips {
  OFFSET 9 9 9
  CHANNELS 6 Zrotation Xposition Xrotation Yposition Yrotation Zposition
  JOINT Upper Arm
  {
    OFFSET 1 0 0
    CHANNELS 3 Yrotation Zrotation Xrotation
    JOINT Elbow
    {
      OFFSET 0 2 0
      CHANNELS 2 xrotation ZROTATION
      End Site
      {
        OFFSET 0 0 3
      }
    }
  }
  JOINT Buckle
  {
    OFFSET 0 0 1
    CHANNELS 0
  }
}
MOTION
Frames: 2
Frame Time: .04
90 10 0 20 0 30  0 0 0  0 0

0 0 0 0 0 0  90 90 0  170 -120
"""


@pytest.fixture
def arm(tmp_path):
    (tmp_path / "arm.bvh").write_text(ARM, newline="\r\n")
    return read_bvh(tmp_path / "arm.bvh")


def test_each_joint_turns_in_its_own_order(arm):
    assert arm.names == ("Hips", "Upper Arm", "Elbow", "Buckle")
    assert (arm.parents, arm.frame_time, len(arm)) == ((-1, 0, 1, 0), 0.04, 2)
    assert arm.end_sites == ((2, (0, 0, 3)),)
    places = se3.forward_kinematics(arm.local, arm.parents)[..., :3, 3]
    np.testing.assert_allclose(places[0, :3], [[10, 20, 30], [10, 21, 30], [8, 21, 30]], atol=1e-5)
    # About z the bone goes from y to -x, and then about y from there to z.
    np.testing.assert_allclose(places[1, 2], [1, 0, 2], atol=1e-5)


def test_what_is_written_reads_back(arm, tmp_path):
    write_bvh(tmp_path / "again.bvh", arm)
    again = read_bvh(tmp_path / "again.bvh")
    for name in ("names", "parents", "channels", "end_sites", "frame_time"):
        assert getattr(again, name) == getattr(arm, name)
    np.testing.assert_allclose(again.local, arm.local, atol=1e-7)
    np.testing.assert_array_equal(again.offsets, arm.offsets)


def test_written_angles_do_not_jump(arm, tmp_path):
    angles = np.linspace([10, 0, 20], [700, 400, -300], 300)
    rotations = np.repeat(arm.rotations[:1], 300, 0)
    rotations[:, 1] = Rotation.from_euler("YZX", angles, degrees=True).as_matrix()
    spin = replace(arm, rotations=rotations, positions=np.repeat(arm.positions[:1], 300, 0))
    write_bvh(tmp_path / "spin.bvh", spin)
    rows = np.loadtxt((tmp_path / "spin.bvh").read_text().splitlines()[-300:])
    np.testing.assert_allclose(rows[:, 6:9], angles, atol=1e-5)


@pytest.mark.parametrize(
    ("field", "joint", "value", "cause"),
    [
        ("rotations", 2, Rotation.from_rotvec([0, 1, 0]).as_matrix(), "'Elbow'.*can hold"),
        ("rotations", 1, 1.1 * np.eye(3), "no rotations"),
        ("rotations", 0, np.nan, "not all finite"),
        ("positions", 1, [1.1, 0, 0], "leaves its offset"),
    ],
)
def test_a_pose_that_the_channels_cannot_hold(arm, tmp_path, field, joint, value, cause):
    getattr(arm, field)[1, joint] = value
    with pytest.raises(ValueError, match=cause):
        write_bvh(tmp_path / "wrong.bvh", arm)
    assert not (tmp_path / "wrong.bvh").exists()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Frames: 2", "Frames: 3", "has 3 frames, and has 2"),
        ("170 -120", "170", "line 30: expected 11 finite numbers, and found 10"),
        ("170", "17,0", "line 30.*17,0"),
        ("CHANNELS 3 Y", "CHANNELS 4 Y", "line 8: CHANNELS says '4'"),
        ("xrotation", "Xscale", "line 12: channels must be"),
        ("}\nMOTION", "MOTION", "found 'MOTION'"),
        (".04", "0", "must be positive"),
        (ARM, "", "expected HIERARCHY"),
    ],
)
def test_a_damaged_file(tmp_path, old, new, cause):
    (tmp_path / "bad.bvh").write_text(ARM.replace(old, new))
    with pytest.raises(DataError, match=cause):
        read_bvh(tmp_path / "bad.bvh")


def test_real_motion_capture(public_data, tmp_path):
    motion = read_bvh(min((public_data / "skeletons/valid").glob("*walk*")))
    heights = se3.forward_kinematics(motion.local, motion.parents)[..., 1, 3]
    toes = heights[:, [motion.names.index("Toes_L"), motion.names.index("Toes_R")]]
    assert np.abs(toes.min(1)).max() < 10 and heights[:, motion.names.index("Head")].min() > 110
    write_bvh(tmp_path / "walk.bvh", motion)
    np.testing.assert_allclose(read_bvh(tmp_path / "walk.bvh").local, motion.local, atol=1e-6)
