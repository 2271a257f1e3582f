"""The options that say how to read a file, which every command that reads one shares."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import tyro

if TYPE_CHECKING:
    from manijax.data import Trajectory
    from manijax.data.schema import Options


@dataclass(frozen=True)
class Reading:
    """How to read the files, where they do not say it themselves."""

    format: str | None = None
    """A pose file's format: tum, euroc, kitti, kitti-360, vins, px4, ros, ros2, motive, vicon or
    colmap."""
    columns: str | None = None
    """Which column is which, such as time=stamp,qw=q0. Without a header, count from 1."""
    time_unit: str | None = None
    """The unit of the time stamps: s, ms, us, ns or days; or a rate of frames, such as 120Hz."""
    length_unit: str | None = None
    """The unit of the positions, such as mm."""
    angle_unit: str | None = None
    """The unit of angles: deg, rad, or a multiple such as 10deg."""
    euler: str | None = None
    """The sequence of Euler angles, as in SciPy: ZYX turns with the body, and xyz stays fixed."""
    quaternion_order: Literal["xyzw", "wxyz"] | None = None
    """For files whose header does not say where w is."""
    matrix_order: Literal["rows", "columns"] | None = None
    """How a matrix's entries are listed."""
    track: str | None = None
    """The column that tells the tracks of one table apart. One named track needs no option."""
    topic: str | None = None
    """A ROS bag's topic, such as /odom, or a pair of frames, such as /tf:map.base_link."""
    missing: tuple[str, ...] = ()
    """What stands for a missing value: in any column, as 99 or M; or in one, as wind=99."""
    thousands: str | None = None
    """The mark between thousands, as the comma in 12,000."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the numbers leave it open."""
    encoding: str = "utf-8"
    """The text's encoding, such as cp1252 or utf-16."""

    def options(self) -> "Options":
        from manijax.data.schema import Options

        return Options(**asdict(self))

    def trajectories(
        self,
        files: Sequence[Path],
        rate: float,
        *,
        signals: Sequence[str] = (),
        announce: bool = False,
    ) -> list["Trajectory"]:
        """Every track of the files. With ``announce``, a line for each file says what was read."""
        from manijax.data.trajectories import read_recordings
        from manijax.data.trajectories.summary import one_line

        tracks: list[Trajectory] = []
        for recording in read_recordings(files, self.options(), rate, signals):
            if announce:
                print(one_line(recording), flush=True)
            tracks += recording.tracks
        return tracks


# A command takes `reading: ReadingFlags = AS_WRITTEN`, and its flags then have no prefix.
ReadingFlags = Annotated[Reading, tyro.conf.arg(name="")]
AS_WRITTEN = Reading()


@dataclass(frozen=True)
class ImageReading(Reading):
    """How to read the images and their labels, where they do not say it themselves."""

    bit_depth: int | None = None
    """The camera's, such as 12, for 16-bit files that do not use their whole range."""
    exif: Literal["apply", "ignore"] | None = None
    """Whether the boxes are for each picture as its EXIF tag turns it, or as it is stored."""
    image_size: tuple[int, int] | None = None
    """The width and height that the boxes and cameras are for, if the files were resized."""


ImageFlags = Annotated[ImageReading, tyro.conf.arg(name="")]
AS_LABELLED = ImageReading()


@dataclass(frozen=True)
class Points:
    """What a table's columns are to a density. A column is a name, or a number from 1."""

    angles: tuple[str, ...] = ()
    """Columns of angles, such as torsions or a wind's direction. In degrees, unless stated."""
    given: tuple[str, ...] = ()
    """Columns of numbers or words that the density depends on."""
    categories: tuple[str, ...] = ()
    """More columns that it depends on, whose numbers are only names."""
    ignore: tuple[str, ...] = ()
    """Columns that are no part of a point, whatever their names."""
    weights: str | None = None
    """The column that says how much each row counts."""
    groups: tuple[str, ...] = ()
    """Columns whose rows are held out together, such as a subject. For a map, its squares."""
    symmetry: str | None = None
    """A rotation's, as cubic, 6/mmm or C4; axis, for an unsigned direction or angle; or none."""
    phase: str | None = None
    """The phase to read from an EBSD map, by name or number."""


PointFlags = Annotated[Points, tyro.conf.arg(name="")]
AS_NAMED = Points()
