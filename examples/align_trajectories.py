"""Align an estimated trajectory with a reference, and print the error of its positions.

python examples/align_trajectories.py REFERENCE ESTIMATE [--scale]
"""

import sys

import numpy as np

from manijax.data import read_trajectory
from manijax.geometry import se3

reference = read_trajectory(sys.argv[1])
estimate = read_trajectory(sys.argv[2])

# Pair each estimated pose with the reference pose nearest in time, if that is within 10 ms.
nearest = np.searchsorted((reference.times[:-1] + reference.times[1:]) / 2, estimate.times)
paired = np.abs(reference.times[nearest] - estimate.times) <= 0.01
if paired.sum() < 3:
    sys.exit("the two files have fewer than three time stamps in common")
a = reference.poses[nearest[paired], :3, 3]
b = estimate.poses[paired, :3, 3]

# JAX computes in float32, so a far origin is taken off first, in float64.
a = a - a[0]
b = b - b[0]
pose, scale = se3.align(a, b, scale=True) if "--scale" in sys.argv else (se3.align(a, b), 1.0)
errors = np.linalg.norm(se3.apply(pose, scale * b) - a, axis=-1)
print(f"pairs {len(errors)}\nscale {scale:.6f}\nrmse {np.sqrt(np.mean(errors**2)):.6f}")
