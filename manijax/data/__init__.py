"""Pose files, resampling, windows, and a simulator. All on the host, in float64."""

from manijax.data.pose_files import read_trajectory, write_tum
from manijax.data.simulate import tumbling_body
from manijax.data.table import DataError
from manijax.data.trajectory import Trajectory, resample

__all__ = ["DataError", "Trajectory", "read_trajectory", "resample", "tumbling_body", "write_tum"]
