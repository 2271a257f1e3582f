"""Tables and maps whose rows are points of a space: conversion, repairs and checks."""

from manijax.data.points.files import PointTable, points_of, read_points
from manijax.data.points.writing import write_points, write_scores
from manijax.data.schema.layout import AXIAL

__all__ = ["AXIAL", "PointTable", "points_of", "read_points", "write_points", "write_scores"]
