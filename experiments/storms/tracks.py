"""Windows of storm tracks, each in the frame of its latest fix."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from manijax.geometry import so3

RADIUS_KM = 6371.0
PAST = 5
AHEAD = np.array([4, 8])
HOURS = 6 * AHEAD
POLE = np.array([0.0, 0.0, 1.0])


class Windows(NamedTuple):
    """Tracks in the frame (east, north, up) of their latest fix."""

    frame: np.ndarray  # (n, 3, 3)
    past: np.ndarray  # (n, PAST, 3)
    future: np.ndarray  # (n, 2, 3); NaN where the storm ends first.
    context: np.ndarray  # (n, 7)
    year: np.ndarray
    storm: np.ndarray

    def where(self, keep: np.ndarray) -> "Windows":
        return Windows(*(a[keep] for a in self))

    def steps(self) -> np.ndarray:
        return np.diff(flatten(self.past), axis=1).reshape(len(self.past), -1)


def flatten(p: np.ndarray) -> np.ndarray:
    """East and north of the pole, in radians along great circles."""
    return p[..., :2] / np.sinc(np.arccos(np.clip(p[..., 2:], -1, 1)) / np.pi)


def frames(offset: np.ndarray) -> np.ndarray:
    """The rotations that carry the pole to these offsets, along great circles."""
    return np.asarray(so3.exp(offset @ np.array([[0, 1, 0], [-1, 0, 0]])))


def lift(offset: np.ndarray) -> np.ndarray:
    """The inverse of `flatten`."""
    return frames(offset)[..., 2]


def read(path: Path) -> Windows:
    """Every run of fixes that are exactly 6 h apart within one storm."""
    fixes = pd.read_csv(path).query("hour % 6 == 0")
    fixes["time"] = pd.to_datetime(fixes[["year", "month", "day", "hour"]])
    fixes = fixes.drop_duplicates(["name", "time"]).sort_values(["name", "year", "time"])
    storm = (fixes["name"] + " " + fixes["year"].astype(str)).to_numpy(str)
    rows = np.arange(len(fixes))[:, None] + np.arange(PAST + AHEAD[-1])
    rows = np.minimum(rows, len(fixes) - 1)
    regular = np.diff(fixes["time"].to_numpy()[rows]) == np.timedelta64(6, "h")
    reaches = np.cumprod(regular & (storm[rows[:, 1:]] == storm[rows[:, :1]]), 1) > 0
    reaches = reaches[:, PAST - 2 + AHEAD]
    rows = rows[reaches[:, 0]]
    reaches = reaches[reaches[:, 0]]
    now = rows[:, PAST - 1]

    lat, lon = np.radians(fixes[["lat", "long"]].to_numpy().T)
    up = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)
    east = np.stack([-np.sin(lon), np.cos(lon), 0 * lon], -1)
    frame = np.stack([east, np.cross(up, east), up], 1)[now]
    track = up[rows] @ frame.mT
    season = 2 * np.pi * fixes["time"].dt.day_of_year.to_numpy() / 365
    wind = fixes["wind"].to_numpy()
    columns = lat, lon, np.sin(season), np.cos(season), wind
    context = np.c_[np.stack(columns, -1)[now], wind[now, None] - wind[rows[:, [0, PAST - 2]]]]
    year = fixes["year"].to_numpy()[now]
    future = np.where(reaches[..., None], track[:, PAST - 1 + AHEAD], np.nan)
    return Windows(frame, track[:, :PAST], future, context, year, storm[now])


def degrees(windows: Windows, local: np.ndarray) -> np.ndarray:
    """Longitude and latitude, on a first axis."""
    x, y, z = np.moveaxis(local @ windows.frame, -1, 0)
    return np.degrees([np.arctan2(y, x), np.arcsin(z)])
