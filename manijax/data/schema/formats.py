"""The named formats of pose files. A format says what the options and the header leave open."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Format:
    """What a program's files hold.

    Attributes:
        columns: the roles by number, as the option takes them, for a file that names none.
        width: a file with no header and so many columns has this format.
        signature: a file has this format if the pattern is in its names, joined by spaces.
        is_rotvec: its RX, RY and RZ are a rotation vector.
        is_inverse: its poses take the world to the body.
        has_second_lines: each row is followed by a line of something else.
    """

    title: str
    columns: str = ""
    width: int | None = None
    signature: str | None = None
    time_unit: str | None = None
    length_unit: str | None = None
    quaternion_order: str | None = None
    is_rotvec: bool = False
    is_inverse: bool = False
    has_second_lines: bool = False

    @property
    def roles(self) -> dict[str, tuple[int, ...]]:
        """The columns of each role, from 0."""
        spans = re.findall(r"(\w+)=(\d+)-?(\d*)", self.columns)
        return {role: tuple(range(int(a) - 1, int(b or a))) for role, a, b in spans}


_STAMPED = "time=1,position=2-4,quaternion=5-8"

FORMATS = {
    "tum": Format(
        "TUM's format",
        _STAMPED,
        width=8,
        signature="^timestamp tx ty tz qx qy qz qw$",
        time_unit="s",
        quaternion_order="xyzw",
    ),
    "euroc": Format(
        "EuRoC's format",
        _STAMPED,
        width=17,
        signature=r"\bp_RS_R_x\b",
        time_unit="ns",
        quaternion_order="wxyz",
    ),
    "kitti": Format("KITTI's format", "matrix=1-12", width=12),
    "kitti-360": Format("KITTI-360's format", "frame=1,matrix=2-13"),
    "vins": Format("VINS-Mono's format", _STAMPED, time_unit="ns", quaternion_order="wxyz"),
    "px4": Format(
        "PX4's format",
        signature=r"\b(timestamp_sample|quat_reset_counter)\b",
        time_unit="us",
        quaternion_order="wxyz",
    ),
    "ros": Format("rostopic's format", signature=r"(^| )field\.", time_unit="ns"),
    "ros2": Format(
        "ROS 2's CSV of PoseStamped",
        "time=1,nsec=2,position=4-6,quaternion=7-10",
        quaternion_order="xyzw",
    ),
    "motive": Format(
        "Motive's format",
        "time=2,quaternion=3-6,position=7-9",
        time_unit="s",
        quaternion_order="xyzw",
    ),
    "vicon": Format(
        "Vicon's helical format",
        "frame=1,rotvec=3-5,position=6-8",
        length_unit="mm",
        is_rotvec=True,
    ),
    "colmap": Format(
        "COLMAP's images.txt",
        "frame=1,quaternion=2-5,position=6-8",
        quaternion_order="wxyz",
        is_inverse=True,
        has_second_lines=True,
    ),
    "quaternion": Format("a quaternion", "quaternion=1-4", width=4),
    "time-quaternion": Format("a time and a quaternion", "time=1,quaternion=2-5", width=5),
    "position-quaternion": Format(
        "a position and a quaternion", "position=1-3,quaternion=4-7", width=7
    ),
    "3x3": Format("a rotation matrix", "matrix=1-9", width=9),
    "time-3x3": Format("a time and a rotation matrix", "time=1,matrix=2-10", width=10),
    "time-3x4": Format("a time and a 3×4 matrix", "time=1,matrix=2-13", width=13),
    "4x4": Format("a 4×4 matrix", "matrix=1-16", width=16),
}
