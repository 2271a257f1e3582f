"""Tables and bags of poses as trajectories: conversion, repairs and checks."""

from manijax.data.trajectories.files import (
    read_recordings,
    read_trajectories,
    read_trajectory,
    write_tum,
)
from manijax.data.trajectories.paths import expand
from manijax.data.trajectories.recording import Recording, read_recording

__all__ = [
    "Recording",
    "expand",
    "read_recording",
    "read_recordings",
    "read_trajectories",
    "read_trajectory",
    "write_tum",
]
