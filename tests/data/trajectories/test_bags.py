import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from manijax.data import DataError, read_trajectories, read_trajectory, resample, tumbling_body

rosbags = pytest.importorskip("rosbags")
from rosbags import rosbag1, rosbag2  # noqa: E402
from rosbags.typesys import Stores, get_types_from_msg, get_typestore  # noqa: E402

BODY, DRIFT = tumbling_body(0, seconds=1), tumbling_body(1, seconds=1)
START = 1_700_000_000
TOPICS = ("/pose", "/covariance", "/odom", "/transform")


class Messages:
    def __init__(self, ros1):
        self.ros1 = ros1
        self.store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)
        if "tf2_msgs/msg/TFMessage" not in self.store.types:
            definition = "geometry_msgs/TransformStamped[] transforms"
            self.store.register(get_types_from_msg(definition, "tf2_msgs/msg/TFMessage"))

    def new(self, kind, *fields, package="geometry_msgs"):
        return self.store.types[f"{package}/msg/{kind}"](*fields)

    def header(self, k, frame):
        stamp = self.new("Time", START + k // 10, k % 10 * 10**8, package="builtin_interfaces")
        return self.new("Header", *[k] * self.ros1, stamp, frame, package="std_msgs")

    def turn(self, pose):
        return self.new("Quaternion", *Rotation.from_matrix(pose[:3, :3]).as_quat())

    def transform(self, k, pose, parent, child):
        moved = self.new("Transform", self.new("Vector3", *pose[:3, 3]), self.turn(pose))
        return self.new("TransformStamped", self.header(k, parent), child, moved)

    def tf(self, *transforms):
        return self.new("TFMessage", list(transforms), package="tf2_msgs")

    def at(self, k):
        """A message for each topic."""
        header, matrix = self.header(k, "odom"), BODY.poses[k]
        pose = self.new("Pose", self.new("Point", *matrix[:3, 3]), self.turn(matrix))
        unsure = self.new("PoseWithCovariance", pose, np.zeros(36))
        still = self.new("Twist", *[self.new("Vector3", 0, 0, 0)] * 2)
        twist = self.new("TwistWithCovariance", still, np.zeros(36))
        moved = self.transform(k, matrix, "odom", "base")
        drift = [self.transform(k, DRIFT.poses[0], "map", "odom")] * (k in (2, 8))
        return {
            "/pose": self.new("PoseStamped", header, pose),
            "/covariance": self.new("PoseWithCovarianceStamped", header, unsure),
            "/odom": self.new("Odometry", header, "base", unsure, twist, package="nav_msgs"),
            "/transform": moved,
            "/tf": self.tf(moved, *drift),
            "/tf_static": self.tf(self.transform(0, DRIFT.poses[5], "base", "camera")),
            "/note": self.new("String", "hello", package="std_msgs"),
        }


def write(folder, kind, topics=None, order=range(11)):
    messages, connections = Messages(kind == "ros1"), {}
    path = folder / ("run.bag" if kind == "ros1" else "run")
    plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
    writer = (
        rosbag1.Writer(path)
        if kind == "ros1"
        else rosbag2.Writer(path, version=9, storage_plugin=plugin)
    )
    store = messages.store
    serialise = store.serialize_ros1 if kind == "ros1" else store.serialize_cdr
    with writer:
        for count, k in enumerate(order):
            for topic, message in messages.at(k).items():
                if topics is None or topic in topics:
                    if topic not in connections:
                        connections[topic] = writer.add_connection(
                            topic, message.__msgtype__, typestore=store
                        )
                    recorded = START * 10**9 + count * 130_000_000
                    writer.write(
                        connections[topic], recorded, serialise(message, message.__msgtype__)
                    )
    return path


@pytest.fixture(scope="module", params=["ros1", "sqlite", "mcap"])
def bag(request, tmp_path_factory):
    return write(tmp_path_factory.mktemp("bag"), request.param)


def test_each_type_of_message_reads_as_in_evo(bag):
    evo = pytest.importorskip("evo.tools.file_interface")
    for topic in TOPICS:
        ours = read_trajectory(bag, topic=topic)
        with (rosbag1 if bag.is_file() else rosbag2).Reader(bag) as reader:
            theirs = evo.read_bag_trajectory(reader, topic)
        for poses, times in (
            (theirs.poses_se3, theirs.timestamps),
            (BODY.poses, START + BODY.times),
        ):
            np.testing.assert_allclose(ours.poses, poses, atol=1e-12)
            np.testing.assert_allclose(ours.times, times, atol=1e-6, rtol=0)


def test_frames_are_chained_along_the_tree(bag):
    direct = read_trajectory(bag, topic="/tf:odom.base")
    np.testing.assert_allclose(direct.poses, BODY.poses, atol=1e-12)
    wanted = DRIFT.poses[0] @ BODY.poses[2:9] @ DRIFT.poses[5]
    np.testing.assert_allclose(read_trajectory(bag, topic="tf:map.camera").poses, wanted, atol=1e-9)
    back = read_trajectory(bag, topic="/tf:camera.map")
    np.testing.assert_allclose(back.poses, np.linalg.inv(wanted), atol=1e-9)
    np.testing.assert_allclose(back.times, START + BODY.times[2:9], atol=1e-6, rtol=0)


def test_several_topics_are_listed(bag):
    with pytest.raises(DataError, match="6 topics.*--topic /odom.*--topic /tf:odom.base") as error:
        read_trajectory(bag)
    assert "/note" not in str(error.value)
    with pytest.raises(DataError, match="no poses on '/note'.*--topic /pose"):
        read_trajectory(bag, topic="/note")
    with pytest.raises(DataError, match=r"name two of \['base', 'camera', 'map', 'odom'\]"):
        read_trajectory(bag, topic="/tf:map.wheel")


def test_a_lone_topic_needs_no_option(tmp_path, caplog):
    folder = write(tmp_path, "mcap", ["/pose", "/note"], [0, 2, 1, *range(3, 11)])
    for path in (tmp_path, folder, *folder.glob("*.mcap")):
        (found,) = read_trajectories(path)
        np.testing.assert_allclose(found.poses, BODY.poses, atol=1e-12)
    assert "sorted 1 message" in caplog.text


def test_faulty_bags(tmp_path, monkeypatch):
    path = write(tmp_path, "ros1", ["/note"])
    with pytest.raises(DataError, match=r"no topic of PoseStamped.*\['/note'\]"):
        read_trajectory(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(DataError, match="cannot be read as a ROS bag"):
        read_trajectory(path)
    monkeypatch.setitem(sys.modules, "rosbags.highlevel", None)
    with pytest.raises(DataError, match=r"manijax\[ros\]"):
        read_trajectory(path)


def write_tree(folder, drift_at, static_at=(0,), count=400):
    """A body at 10 Hz, under a link that moves it by 1 m in each second that it is published."""
    messages = Messages(ros1=True)
    store = messages.store
    with rosbag1.Writer(folder / "tree.bag") as writer:
        moving, static = (
            writer.add_connection(topic, "tf2_msgs/msg/TFMessage", typestore=store)
            for topic in ("/tf", "/tf_static")
        )
        for k in range(count):
            moved = np.eye(4)
            moved[0, 3] = k / 10
            sent = [(moving, messages.transform(k, np.eye(4), "odom", "base"))]
            if k in drift_at:
                sent.append((moving, messages.transform(k, moved, "map", "odom")))
            if k in static_at:
                sent.append((static, messages.transform(0, moved, "base", "camera")))
            for connection, transform in sent:
                raw = store.serialize_ros1(messages.tf(transform), "tf2_msgs/msg/TFMessage")
                writer.write(connection, START * 10**9 + k * 10**8, raw)
    return folder / "tree.bag"


@pytest.mark.parametrize("resumed", [350, 80])
def test_no_pose_is_made_up_across_a_links_gap(tmp_path, resumed, caplog):
    path = write_tree(tmp_path, [*range(0, 51, 5), *range(resumed, 400, 5)])
    found = read_trajectory(path, topic="/tf:map.base")
    wanted = np.r_[0:51, resumed:396] / 10
    np.testing.assert_allclose(found.times - START, wanted, atol=1e-6)
    np.testing.assert_allclose(found.poses[:, 0, 3], wanted, atol=1e-5)
    assert f"left out {400 - len(wanted)} pose(s)" in caplog.text
    assert len(resample(found, 10)) == 2


def test_a_link_that_is_published_twice_in_half_a_minute_is_all_gap(tmp_path):
    with pytest.raises(DataError, match="share no time, gaps aside"):
        read_trajectory(write_tree(tmp_path, [0, 300]), topic="/tf:map.base")


def test_a_static_link_holds_until_it_is_published_anew(tmp_path):
    found = read_trajectory(write_tree(tmp_path, [], [0, 20], 40), topic="/tf:odom.camera")
    np.testing.assert_allclose(found.poses[:, 0, 3], [0] * 20 + [2] * 20)


def test_one_compressed_file_of_a_bag_is_named(tmp_path):
    (tmp_path / "run_0.db3.zstd").write_bytes(b"\x28\xb5\x2f\xfd")
    with pytest.raises(DataError, match="one compressed file of a ROS 2 bag: give its folder"):
        read_trajectory(tmp_path / "run_0.db3.zstd")
