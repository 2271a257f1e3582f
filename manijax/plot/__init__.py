"""Matplotlib figures. Each function returns a ``Figure``, and none needs a display."""

from manijax.plot.distributions import mollweide, rotation_ball, sphere_density
from manijax.plot.trajectories import forecast

__all__ = ["forecast", "mollweide", "rotation_ball", "sphere_density"]
