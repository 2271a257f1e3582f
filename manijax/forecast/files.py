"""A forecast's uncertainty of the whole pose, as CSV tables."""

from os import PathLike

import numpy as np
from scipy.spatial.transform import Rotation

from manijax._core.files import replacing
from manijax.forecast.forecasting import Forecast

_AXES = ("x", "y", "z", "rx", "ry", "rz")


def _write(path: str | PathLike[str], names: list[str], columns: list, formats: list[str]) -> None:
    with replacing(path) as file:
        np.savetxt(
            file, np.column_stack(columns), formats, ",", header=",".join(names), comments=""
        )


def write_covariance(path: str | PathLike[str], forecast: Forecast) -> None:
    """A row for each time: both radii, whether it is unfamiliar, and the covariance by rows."""
    assert forecast.covariance is not None
    names = ["time", "radius_90_deg", "radius_90_m", "unfamiliar"]
    names += [f"cov_{a}_{b}" for a in _AXES for b in _AXES]
    columns = [forecast.times, forecast.radius_deg, forecast.radius_m, forecast.unfamiliar]
    _write(path, names, [*columns, forecast.covariance.reshape(-1, 36)], ["%.9f"] + ["%.8g"] * 39)


def write_paths(path: str | PathLike[str], forecast: Forecast) -> None:
    """A track for each sample, which `data.read_trajectories` reads back."""
    assert forecast.paths is not None
    count = len(forecast.paths)
    poses = forecast.paths.reshape(-1, 4, 4)
    q = Rotation.from_matrix(poses[:, :3, :3]).as_quat(canonical=True)
    columns = [np.arange(count).repeat(len(forecast)), np.tile(forecast.times, count)]
    names = ["track", "time", "x", "y", "z", "qx", "qy", "qz", "qw"]
    _write(path, names, [*columns, poses[:, :3, 3], q], ["%d"] + ["%.9f"] * 8)
