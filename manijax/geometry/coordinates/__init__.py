"""Coordinates around any point of a set, in which simple densities are written once for all."""
