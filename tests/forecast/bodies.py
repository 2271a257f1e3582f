import itertools

import numpy as np
from scipy.linalg import expm
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from manijax.data import Trajectory
from manijax.data.trajectory import rigid


def screw(n, twist=(0.2, 0, 0.1, 0.05)):
    x, y, z, w = twist
    a = np.array([[0, -w, 0, x], [w, 0, 0, y], [0, 0, 0, z], [0, 0, 0, 0]])
    return Trajectory(np.arange(n) / 10, expm(np.arange(n)[:, None, None] * a))


def steered(seed, n=800):
    """A head with no position, at about 200 Hz, which obeys the signal `wheel` 20 ms late."""
    random = np.random.default_rng(seed)
    times = (np.arange(n) + random.uniform(-0.1, 0.1, n)) / 200
    wheel, nod = lfilter([0.5], [1, -0.8], random.normal(size=(2, n + 4)))
    angles = np.c_[wheel[:-4].cumsum(), 0.1 * nod[:-4].cumsum()] / 200
    poses = rigid(Rotation.from_euler("ZY", angles).as_matrix(), np.zeros((n, 3)))
    return Trajectory(times, poses, f"head {seed}", signals={"wheel": wheel[4:]})


def with_wheel(trajectory, wheel):
    return Trajectory(trajectory.times, trajectory.poses, signals={"wheel": wheel})


def resting(seconds, rate):
    times = np.arange(round(seconds * rate) + 1) / rate
    return Trajectory(times, np.tile(np.eye(4), (len(times), 1, 1)))


def buffeted(seed, n=300, push=0.005):
    """A body at 10 Hz whose twist swings, and is pushed at random, so no forecast is exact."""
    pushes = np.random.default_rng(seed).normal(0, push, (n + 50, 6))
    twists = lfilter([1], [1, -1.7, 0.9], pushes, axis=0)[50:]
    steps = rigid(Rotation.from_rotvec(twists[:, 3:]).as_matrix(), twists[:, :3])
    poses = list(itertools.accumulate(steps, np.matmul))
    return Trajectory(np.arange(n) / 10, np.array(poses), f"body {seed}")
