"""Readers, resampling, windows, and simulated data. What is read is NumPy float64."""

import importlib
from typing import TYPE_CHECKING, Any

from manijax._core.errors import DataError
from manijax.data.points import PointTable, read_points, write_points
from manijax.data.trajectories import read_trajectories, read_trajectory, write_tum
from manijax.data.trajectory import Trajectory, resample

if TYPE_CHECKING:
    from manijax.data.images.arrays import ImageFiles
    from manijax.data.images.photographs import Photographs
    from manijax.data.images.reading import read_photographs
    from manijax.data.skeletons.bvh import read_bvh, write_bvh
    from manijax.data.skeletons.motion import Motion
    from manijax.data.synthetic.render import render_cylinder, render_die
    from manijax.data.synthetic.tumbling import tumbling_body

__all__ = [
    "DataError",
    "ImageFiles",
    "Motion",
    "Photographs",
    "PointTable",
    "Trajectory",
    "read_bvh",
    "read_photographs",
    "read_points",
    "read_trajectories",
    "read_trajectory",
    "render_cylinder",
    "render_die",
    "resample",
    "tumbling_body",
    "write_bvh",
    "write_points",
    "write_tum",
]

_HOMES = {
    "ImageFiles": "images.arrays",
    "Motion": "skeletons.motion",
    "Photographs": "images.photographs",
    "read_bvh": "skeletons.bvh",
    "read_photographs": "images.reading",
    "render_cylinder": "synthetic.render",
    "render_die": "synthetic.render",
    "tumbling_body": "synthetic.tumbling",
    "write_bvh": "skeletons.bvh",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that reading a table does not load JAX.
    if name in _HOMES:
        return getattr(importlib.import_module(f"manijax.data.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'manijax.data' has no attribute {name!r}")
