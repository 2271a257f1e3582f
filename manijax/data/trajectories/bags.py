"""ROS 1 bags, ROS 2 bags and MCAP files, through rosbags. A topic's messages become a table."""

import sys
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from manijax._core.errors import DataError, option
from manijax._core.text import printable
from manijax.data.schema import Options
from manijax.data.tabular import MAX_LINES, Table
from manijax.data.trajectories import tf

# For each type of message, the attributes that lead to its pose.
_POSES = {
    "geometry_msgs/msg/PoseStamped": ("pose",),
    "geometry_msgs/msg/PoseWithCovarianceStamped": ("pose", "pose"),
    "nav_msgs/msg/Odometry": ("pose", "pose"),
    "geometry_msgs/msg/TransformStamped": ("transform",),
}
_TF = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
_COLUMNS = ("time (s)", "recorded (s)", "x (m)", "y (m)", "z (m)", "qx", "qy", "qz", "qw")
_COMPRESSED = (".mcap.zstd", ".db3.zstd")


def is_bag(path: str | PathLike[str]) -> bool:
    if Path(path).is_dir():
        return (Path(path) / "metadata.yaml").is_file() and any(map(is_bag, Path(path).glob("*.*")))
    return Path(path).name.lower().endswith((".bag", ".mcap", ".db3", *_COMPRESSED))


def _row(message: Any, recorded: int, route: Sequence[str]) -> tuple[float, ...]:
    pose = message
    for attribute in route:
        pose = getattr(pose, attribute)
    is_transform = route == ("transform",)
    p = pose.translation if is_transform else pose.position
    q = pose.rotation if is_transform else pose.orientation
    stamp = message.header.stamp
    return stamp.sec + stamp.nanosec * 1e-9, recorded / 1e9, p.x, p.y, p.z, q.x, q.y, q.z, q.w


def _timed(values: Sequence[float]) -> tf.Rows:
    """Rows whose time is that of their recording, if the publisher never set the stamp."""
    rows = np.array(values).reshape(-1, len(_COLUMNS))
    is_unset = not rows[:, 0].any() or len(rows) > 1 and not np.ptp(rows[:, 0])
    if is_unset:
        rows[:, 0] = rows[:, 1]
    return rows


def _messages(source: str, reader: Any, connections: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    if sum(connection.msgcount for connection in connections) > MAX_LINES:
        raise DataError(source, f"is over the limit of {MAX_LINES:,} messages: split it")
    for connection, recorded, raw in reader.messages(connections) if connections else ():
        yield connection, recorded, reader.deserialize(raw, connection.msgtype)


def _links(source: str, reader: Any, topic: str) -> list[tf.Link]:
    """The transforms of a tf topic and of its static twin."""
    values: dict[tuple[str, str], array[float]] = defaultdict(lambda: array("d"))
    moving = set()
    connections = [c for c in reader.connections if c.topic in (topic, f"{topic}_static")]
    for connection, recorded, message in _messages(source, reader, connections):
        for transform in message.transforms:
            frames = transform.header.frame_id.lstrip("/"), transform.child_frame_id.lstrip("/")
            values[frames].extend(_row(transform, recorded, ("transform",)))
            if connection.topic == topic:
                moving.add(frames)
    return [tf.Link(*frames, _timed(values[frames]), frames in moving) for frames in sorted(values)]


def _choose_topic(source: str, reader: Any, wanted: str | None) -> str:
    """The topic to read, as ``/name`` or ``/tf:parent.child``."""
    types = {c.topic: c.msgtype for c in reader.connections if c.msgcount}
    name, colon, frames = (wanted or "").partition(":")
    topic = next((topic for topic in types if topic.lstrip("/") == name.lstrip("/")), "")
    if types.get(topic) in (_TF if colon else _POSES):
        return topic + colon + frames
    choices = sorted(topic for topic, kind in types.items() if kind in _POSES)
    for tree in sorted(t for t, kind in types.items() if kind in _TF and not t.endswith("_static")):
        links = _links(source, reader, tree)
        choices += [f"{tree}:{link.parent}.{link.child}" for link in links if link.moves]
    if len(choices) == 1 and not wanted:
        return choices[0]
    if not choices:
        read = ", ".join(kind.rpartition("/")[2] for kind in _POSES)
        raise DataError(source, printable(f"has no topic of {read} or tf. It has {sorted(types)}"))
    cause = f"has no poses on {wanted!r}" if wanted else f"has {len(choices)} topics of poses"
    if topic and not colon:
        cause += printable(f", whose messages are {types[topic]}")
    options = ", or ".join(option("topic", printable(choice)) for choice in choices)
    raise DataError(source, f"{cause}: choose with {options}")


def _read_topic(source: str, reader: Any, topic: str) -> tuple[tf.Rows, list[str], int]:
    """A row for each message, each one's pair of frames, and how many tf could not place."""
    name, colon, frames = topic.partition(":")
    if colon:
        rows, unplaced = tf.between(source, _links(source, reader, name), name, frames)
        return rows, [frames] * len(rows), unplaced
    values = array("d")
    pairs = []
    connections = [c for c in reader.connections if c.topic == topic and c.msgtype in _POSES]
    for connection, recorded, message in _messages(source, reader, connections):
        values.extend(_row(message, recorded, _POSES[connection.msgtype]))
        child = getattr(message, "child_frame_id", "")
        pairs.append(sys.intern(f"{message.header.frame_id}.{child}".strip(".")))
    return _timed(values), pairs, 0


def read_bag(source: str, options: Options) -> Table:
    """The topic that is stated, or the bag's only one with poses."""
    try:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore
    except ImportError:
        raise DataError(source, "is a ROS bag, which needs: pip install 'manijax[ros]'") from None
    if not Path(source).exists():
        raise DataError(source, "cannot be read: No such file or directory")
    if source.lower().endswith(_COMPRESSED):
        advice = "give its folder, with the metadata.yaml; or unpack it with zstd -d"
        raise DataError(source, f"is one compressed file of a ROS 2 bag: {advice}")
    # Bags from ROS 2 Humble and before do not carry their messages' definitions.
    types = None if source.endswith(".bag") else get_typestore(Stores.LATEST)
    try:
        with AnyReader([Path(source)], default_typestore=types) as reader:
            topic = _choose_topic(source, reader, options.topic)
            rows, pairs, unplaced = _read_topic(source, reader, topic)
    except DataError:
        raise
    # A bag that is cut short or damaged fails wherever its parser happens to be.
    except Exception as error:
        raise DataError(source, printable(f"cannot be read as a ROS bag: {error}")) from None

    columns = dict(zip(_COLUMNS, rows.T)) | {"child_frame_id": np.array(pairs, object)}
    table = Table.of_columns(source, options, columns)
    frames = "" if ":" in topic else f", in the frames {pairs[0] or None}"
    table.note("topic", printable(topic + frames))
    if unplaced:
        table.repair(f"left out {unplaced} pose(s) at times when a link of the chain was silent")
    late = np.maximum.accumulate(rows[:, 0]) - rows[:, 0]
    if 0 < late.max() < tf.LATE and len(set(pairs)) == 1:
        table.repair(f"sorted {np.count_nonzero(late)} message(s) that were recorded out of order")
        return table.take(np.argsort(rows[:, 0], kind="stable"))
    return table
