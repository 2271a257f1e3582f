"""Matplotlib figures. Each function returns a ``Figure``, and none needs a display."""

from manijax.plot.trajectories import forecast

__all__ = ["forecast"]
