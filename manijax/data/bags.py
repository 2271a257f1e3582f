"""ROS 1 bags, ROS 2 bags and MCAP files, through rosbags. A topic's messages become a table."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from manijax._core.errors import DataError
from manijax.data import tf
from manijax.data.names import parse, printable
from manijax.data.options import Stated, flag
from manijax.data.table import Table
from manijax.data.text import MAX_LINES

# For each type of message, the attributes that lead to its pose.
_POSES = {
    "geometry_msgs/msg/PoseStamped": ("pose",),
    "geometry_msgs/msg/PoseWithCovarianceStamped": ("pose", "pose"),
    "nav_msgs/msg/Odometry": ("pose", "pose"),
    "geometry_msgs/msg/TransformStamped": ("transform",),
}
_TF = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
_NAMES = ("header.stamp (s)", "time_recorded (s)", "x", "y", "z", "qx", "qy", "qz", "qw")
# Seconds by which a message may come late. A longer step back is a clock that was reset.
_LATE = 1.0


def is_bag(path: str | PathLike[str]) -> bool:
    if Path(path).is_dir():
        return (Path(path) / "metadata.yaml").is_file() and any(map(is_bag, Path(path).glob("*.*")))
    return Path(path).name.lower().endswith((".bag", ".mcap", ".db3", ".mcap.zstd", ".db3.zstd"))


def _row(message: Any, recorded: int, route: Sequence[str]) -> tuple[float, ...]:
    pose, stamp = message, message.header.stamp
    for attribute in route:
        pose = getattr(pose, attribute)
    is_transform = route == ("transform",)
    p, q = (pose.translation, pose.rotation) if is_transform else (pose.position, pose.orientation)
    return stamp.sec + stamp.nanosec * 1e-9, recorded / 1e9, p.x, p.y, p.z, q.x, q.y, q.z, q.w


def _messages(source: str, reader: Any, connections: Sequence[Any]) -> Any:
    if sum(connection.msgcount for connection in connections) > MAX_LINES:
        raise DataError(source, f"is over the limit of {MAX_LINES:,} messages: split it")
    for connection, recorded, raw in reader.messages(connections) if connections else ():
        yield connection, recorded, reader.deserialize(raw, connection.msgtype)


def _links(source: str, reader: Any, topic: str) -> dict[tuple[str, str], tf.Link]:
    """The transforms of a tf topic and of its static twin, by their parent and child frames."""
    rows: dict[tuple[str, str], array[float]] = defaultdict(lambda: array("d"))
    moving = set()
    connections = [c for c in reader.connections if c.topic in (topic, f"{topic}_static")]
    for connection, recorded, message in _messages(source, reader, connections):
        for transform in message.transforms:
            frames = transform.header.frame_id.lstrip("/"), transform.child_frame_id.lstrip("/")
            rows[frames].extend(_row(transform, recorded, ("transform",)))
            if connection.topic == topic:
                moving.add(frames)
    return {f: tf.Link(np.reshape(r, (-1, len(_NAMES))), f in moving) for f, r in rows.items()}


def _choose(source: str, reader: Any, wanted: str | None) -> str:
    """The topic to read, as ``/name`` or ``/tf:parent.child``."""
    kinds = {c.topic: c.msgtype for c in reader.connections if c.msgcount}
    by_name = {topic.lstrip("/"): topic for topic in kinds}
    name, colon, frames = (wanted or "").partition(":")
    topic = by_name.get(name.lstrip("/"), "")
    if kinds.get(topic) in (_TF if colon else _POSES):
        return topic + colon + frames
    choices = sorted(topic for topic, kind in kinds.items() if kind in _POSES)
    for tree in sorted(t for t, kind in kinds.items() if kind in _TF and not t.endswith("_static")):
        links = _links(source, reader, tree)
        choices += [f"{tree}:{a}.{b}" for (a, b), link in sorted(links.items()) if link.moves]
    if len(choices) == 1 and not wanted:
        return choices[0]
    if not choices:
        types = ", ".join(kind.rpartition("/")[2] for kind in _POSES)
        raise DataError(source, printable(f"has no topic of {types} or tf. It has {sorted(kinds)}"))
    cause = f"has no poses on {wanted!r}" if wanted else f"has {len(choices)} topics of poses"
    options = ", or ".join(flag("topic", printable(choice)) for choice in choices)
    raise DataError(source, f"{cause}: choose with {options}")


def _read_topic(source: str, reader: Any, topic: str) -> tuple[Float[np.ndarray, "n 9"], list[str]]:
    """A row for each message, and each message's pair of frames."""
    name, colon, frames = topic.partition(":")
    if colon:
        rows = tf.between(source, _links(source, reader, name), name, frames)
        return rows, [frames] * len(rows)
    values, pairs, known = array("d"), [], dict[str, str]()
    connections = [c for c in reader.connections if c.topic == topic and c.msgtype in _POSES]
    for connection, recorded, message in _messages(source, reader, connections):
        values.extend(_row(message, recorded, _POSES[connection.msgtype]))
        pair = f"{message.header.frame_id}.{getattr(message, 'child_frame_id', '')}".strip(".")
        pairs.append(known.setdefault(pair, pair))
    return np.reshape(values, (-1, len(_NAMES))), pairs


def read_bag(source: str, stated: Stated) -> Table:
    """The topic that is stated, or the bag's only one with poses."""
    try:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore
    except ImportError:
        raise DataError(source, "is a ROS bag, which needs: pip install 'manijax[ros]'") from None
    if not Path(source).exists():
        raise DataError(source, "cannot be read: No such file or directory")
    # Bags from ROS 2 Humble and before do not carry their messages' definitions.
    types = None if source.endswith(".bag") else get_typestore(Stores.LATEST)
    try:
        with AnyReader([Path(source)], default_typestore=types) as reader:
            topic = _choose(source, reader, stated.topic)
            values, pairs = _read_topic(source, reader, topic)
    except DataError:
        raise
    # A bag that is cut short or damaged fails wherever its parser happens to be.
    except Exception as error:
        raise DataError(source, printable(f"cannot be read as a ROS bag: {error}")) from None

    names = [*map(parse, _NAMES), parse("child_frame_id")]
    cells = [*values.T, np.array(pairs, object)]
    rows = np.arange(len(values))
    table = Table(source, stated, names, cells, rows + 1, rows)
    table.explain(
        "topic",
        [],
        printable(topic if ":" in topic else f"{topic}, in the frames {pairs[0] or None}"),
    )
    late = np.maximum.accumulate(values[:, 0]) - values[:, 0]
    if 0 < late.max() < _LATE and len(set(pairs)) == 1:
        table.warn(f"sorted {np.count_nonzero(late)} message(s) that were recorded out of order")
        return table.take(np.argsort(values[:, 0], kind="stable"))
    return table
