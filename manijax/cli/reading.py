"""The options that say how to read a file, which every command that reads one shares."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import tyro

if TYPE_CHECKING:
    from manijax.data import Trajectory


@dataclass(frozen=True)
class Reading:
    """How to read the files, where they do not say it themselves."""

    columns: str | None = None
    """Which column is which, such as time=stamp,qw=q0. Without a header, count from 1."""
    time_unit: str | None = None
    """The unit of the time stamps, such as s, ms, us or ns."""
    encoding: str = "utf-8"
    """The text's encoding, such as cp1252 or utf-16."""
    track: str | None = None
    """The column that tells the tracks of one table apart. One named track needs no option."""
    quaternion_order: Literal["xyzw", "wxyz"] | None = None
    """For files whose header does not say where w is."""

    def trajectories(
        self,
        files: Sequence[Path],
        rate: float,
        *,
        signals: Sequence[str] = (),
        announce: bool = False,
    ) -> list["Trajectory"]:
        """Every track of the files. With ``announce``, a line for each file says what was read."""
        from manijax.data import read_trajectories

        tracks = []
        for file in files:
            found = read_trajectories(file, rate=rate, signals=signals, **asdict(self))
            if announce:
                poses = sum(map(len, found))
                print(f"{file}: {poses:,} poses in {len(found)} track(s)")
            tracks += found
        return tracks


# A command takes `reading: ReadingFlags = AS_WRITTEN`, and its flags then have no prefix.
ReadingFlags = Annotated[Reading, tyro.conf.arg(name="")]
AS_WRITTEN = Reading()
