"""Matplotlib figures. Each function returns a ``Figure``, and none needs a display.

Pass a figure or a subfigure as ``figure=`` to draw on it.
"""

from manijax.plot.distributions import mollweide, rotation_ball, sphere_density
from manijax.plot.trajectories import calibration, errors, forecast

__all__ = ["calibration", "errors", "forecast", "mollweide", "rotation_ball", "sphere_density"]
