"""Pose files, resampling, windows, and simulated data. Trajectories are NumPy float64."""

from manijax.data.pose_files import read_trajectory, write_tum
from manijax.data.render import render_cylinder, render_die
from manijax.data.simulate import tumbling_body
from manijax.data.table import DataError
from manijax.data.trajectory import Trajectory, resample

__all__ = [
    "DataError",
    "Trajectory",
    "read_trajectory",
    "render_cylinder",
    "render_die",
    "resample",
    "tumbling_body",
    "write_tum",
]
