"""Coordinates around any point of a set, in which simple densities are written once for all."""

from manijax.density.local.protocol import Local
from manijax.density.local.spaces import has_local, local_for

__all__ = ["Local", "has_local", "local_for"]
