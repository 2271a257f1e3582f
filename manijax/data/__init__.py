"""Readers, resampling, windows, and simulated data. What is read is NumPy float64."""

from manijax._core.errors import DataError
from manijax.data.images import ImageFiles, read_image_poses
from manijax.data.observations import Observations, read_locations, read_orientations
from manijax.data.pose_files import read_trajectories, read_trajectory, write_tum
from manijax.data.render import render_cylinder, render_die
from manijax.data.simulate import tumbling_body
from manijax.data.trajectory import Trajectory, resample

__all__ = [
    "DataError",
    "ImageFiles",
    "Observations",
    "Trajectory",
    "read_image_poses",
    "read_locations",
    "read_orientations",
    "read_trajectories",
    "read_trajectory",
    "render_cylinder",
    "render_die",
    "resample",
    "tumbling_body",
    "write_tum",
]
