"""One pose, as files spell it, and the check that it was read."""

import numpy as np
from scipy.spatial.transform import Rotation

POSE = "1,2,3,0,0,0.6,0.8"
NAMES = "x,y,z,qx,qy,qz,qw"
TURN = Rotation.from_quat([0, 0, 0.6, 0.8]).as_matrix()
MATRIX = "0.28 -0.96 0 1 0.96 0.28 0 2 0 0 1 3"
WANTED = np.r_[np.c_[TURN, [1, 2, 3]], [[0, 0, 0, 1]]]


def timed(header, *stamps):
    top = f"{header},{NAMES}" if header else ""
    return "\n".join([top, *(f"{stamp},{POSE}" for stamp in stamps)])


def check(trajectory, step=None, wanted=WANTED):
    np.testing.assert_allclose(trajectory.poses, [wanted] * len(trajectory), atol=1e-6)
    if step:
        assert len(trajectory) > 1
        np.testing.assert_allclose(np.diff(trajectory.times), step, atol=1e-6)
