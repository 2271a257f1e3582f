"""Matplotlib figures. Each function returns a ``Figure``, and none needs a display.

Pass a figure or a subfigure as ``figure=`` to draw on it.
"""

from manijax.plot.distributions import mollweide, rotation_ball, sphere_density
from manijax.plot.tables import density_map, pole_figures, ramachandran, rose, table_density
from manijax.plot.trajectories import calibration, errors, forecast

__all__ = [
    "calibration",
    "density_map",
    "errors",
    "forecast",
    "mollweide",
    "pole_figures",
    "ramachandran",
    "rose",
    "rotation_ball",
    "sphere_density",
    "table_density",
]
