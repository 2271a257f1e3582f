"""Biovision's BVH: a hierarchy of joints, then a line of channels for each frame."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from os import PathLike

import numpy as np
from jaxtyping import Float

from manijax._core.errors import DataError
from manijax._core.files import replacing
from manijax.data.skeletons import channels
from manijax.data.skeletons.motion import Motion
from manijax.data.tabular.text import UNDECODED, Text


class _Lines:
    """The lines that are not blank. A brace is a line of its own, wherever it stands."""

    def __init__(self, text: Text) -> None:
        self.source = text.source
        self.number = 0
        self._rest = self._each(text)

    def _each(self, text: Text) -> Iterator[str]:
        text.count_lines()
        with text.open() as file:
            for self.number, line in enumerate(file, 1):
                if UNDECODED.search(line):
                    raise text.encoding_error(self.number)
                parts = line.replace("{", "\n{\n").replace("}", "\n}\n").split("\n")
                yield from filter(None, map(str.strip, parts))

    def __iter__(self) -> Iterator[str]:
        return self._rest

    def error(self, cause: str) -> DataError:
        return DataError(self.source, cause, self.number or None)

    def take(self, *starts: str) -> tuple[str, str]:
        """Which of ``starts`` the next line has, and the rest of it."""
        line = " ".join(next(self._rest, "").split())
        for start in starts:
            if line.lower().startswith(start.lower()):
                return start, line[len(start) :].strip()
        found = repr(line[:40]) if line else "the end of the file"
        raise self.error(f"expected {' or '.join(starts)}, as BVH has, and found {found}")

    def numbers(self, text: str, count: int) -> Float[np.ndarray, " count"]:
        try:
            values = np.array(text.split(), float)
        except ValueError as error:
            raise self.error(str(error)) from None
        if len(values) != count or not np.isfinite(values).all():
            finite = np.isfinite(values).sum()
            raise self.error(f"expected {count} finite numbers, and found {finite}")
        return values

    def offset(self) -> Float[np.ndarray, " 3"]:
        self.take("{")
        return self.numbers(self.take("OFFSET")[1], 3)


@dataclass
class _Joint:
    name: str
    parent: int
    offset: Float[np.ndarray, " 3"]
    channels: tuple[str, ...] = ()
    end_sites: list[tuple[float, ...]] = field(default_factory=list)


def _channels(lines: _Lines, text: str) -> tuple[str, ...]:
    count, *names = text.title().split() or [""]
    if count != str(len(names)):
        raise lines.error(f"CHANNELS says {count!r}, and names {len(names)}")
    if len(set(names) & set(channels.NAMES)) != len(names):
        raise lines.error(f"channels must be distinct ones of {', '.join(channels.NAMES)}")
    return tuple(names)


def _hierarchy(lines: _Lines) -> list[_Joint]:
    joints: list[_Joint] = []
    within: list[int] = []
    lines.take("HIERARCHY")
    while True:
        if within:
            first = len(joints) == within[-1] + 1 and not joints[-1].channels
            word, rest = lines.take("JOINT", "End Site", "}", *(["CHANNELS"] if first else []))
        else:
            word, rest = lines.take("ROOT", *(["MOTION"] if joints else []))
        if word in ("ROOT", "JOINT"):
            joints.append(_Joint(rest, within[-1] if within else -1, lines.offset()))
            within.append(len(joints) - 1)
        elif word == "CHANNELS":
            joints[-1].channels = _channels(lines, rest)
        elif word == "End Site":
            joints[within[-1]].end_sites.append(tuple(lines.offset().tolist()))
            lines.take("}")
        elif word == "}":
            within.pop()
        else:
            return joints


def read_bvh(path: str | PathLike[str], *, encoding: str = "utf-8") -> Motion:
    """Read a BVH file, gzipped or not.

    A joint turns about its own axes, in the order of its channels. A position channel stands in
    place of the joint's offset on that axis, and is not added to it.
    """
    lines = _Lines(Text.of(path, encoding))
    joints = _hierarchy(lines)
    frames = lines.numbers(lines.take("Frames:")[1], 1).item()
    frame_time = lines.numbers(lines.take("Frame Time:")[1], 1).item()
    if frame_time <= 0:
        raise lines.error(f"the frame time must be positive, and is {frame_time:g}")
    counts = [len(joint.channels) for joint in joints]
    rows = [lines.numbers(line, sum(counts)) for line in lines]
    if not rows or len(rows) != frames:
        raise DataError(path, f"says that it has {frames:.0f} frames, and has {len(rows)}")

    columns = np.split(np.stack(rows), np.cumsum(counts)[:-1], 1)
    poses = [channels.to_pose(j.channels, own, j.offset) for j, own in zip(joints, columns)]
    return Motion(
        names=tuple(joint.name for joint in joints),
        parents=tuple(joint.parent for joint in joints),
        offsets=np.stack([joint.offset for joint in joints]),
        channels=tuple(joint.channels for joint in joints),
        end_sites=tuple((k, site) for k, joint in enumerate(joints) for site in joint.end_sites),
        rotations=np.stack([rotations for rotations, _ in poses], 1),
        positions=np.stack([positions for _, positions in poses], 1),
        frame_time=frame_time,
    )


def _text(values: np.ndarray | tuple[float, ...]) -> str:
    return " ".join(f"{value:.8f}" for value in values)


def _hierarchy_lines(motion: Motion) -> Iterator[str]:
    within: list[int] = []
    for joint, parent in enumerate([*motion.parents, -1]):
        while within and within[-1] != parent:
            closed = within.pop()
            indent = "\t" * len(within)
            for site in (site for owner, site in motion.end_sites if owner == closed):
                for line in ("End Site", "{", f"\tOFFSET {_text(site)}", "}"):
                    yield f"{indent}\t{line}"
            yield indent + "}"
        if joint == len(motion.parents):
            return
        if parent >= 0 and not within:
            raise ValueError(f"joints must be in depth-first order, and joint {joint} is not")
        indent = "\t" * len(within)
        names = motion.channels[joint]
        yield f"{indent}{'JOINT' if within else 'ROOT'} {motion.names[joint]}"
        yield indent + "{"
        yield f"{indent}\tOFFSET {_text(motion.offsets[joint])}"
        yield f"{indent}\tCHANNELS {' '.join([str(len(names)), *names])}"
        within.append(joint)


def write_bvh(path: str | PathLike[str], motion: Motion) -> None:
    """Write each joint in its own order of channels. A pose that they cannot hold is an error."""
    rotations = np.asarray(motion.rotations, float)
    positions = np.asarray(motion.positions, float)
    leading = (len(rotations), len(motion.names))
    if rotations.shape != (*leading, 3, 3) or positions.shape != (*leading, 3):
        raise ValueError(
            f"rotations and positions must have shapes (frames, {leading[1]}, 3, 3) and "
            f"(frames, {leading[1]}, 3), got {rotations.shape} and {positions.shape}"
        )
    columns = []
    for k, (name, names, offset) in enumerate(zip(motion.names, motion.channels, motion.offsets)):
        try:
            columns.append(channels.from_pose(names, rotations[:, k], positions[:, k], offset))
        except ValueError as error:
            raise ValueError(f"joint {name!r} cannot be written: {error}") from None
    lines = ["HIERARCHY", *_hierarchy_lines(motion), "MOTION", f"Frames: {len(rotations)}"]
    lines.append(f"Frame Time: {motion.frame_time:.8f}")
    lines += map(_text, np.hstack(columns))
    with replacing(path) as file:
        file.write("".join(f"{line}\n" for line in lines).encode())
