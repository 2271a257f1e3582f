import numpy as np
from scipy.spatial.transform import Rotation

from manijax.data import tumbling_body
from manijax.data.synthetic.tumbling import INERTIA


def test_a_tumbling_body_keeps_its_angular_momentum():
    r = tumbling_body(0, seconds=5, rate=1000).poses[:, :3, :3]
    spin = Rotation.from_matrix(r[:-2].mT @ r[2:]).as_rotvec() * 500
    momentum = np.einsum("nij,nj->ni", r[1:-1], INERTIA * spin)
    assert np.ptp(momentum, axis=0).max() < 1e-4 < 0.1 < np.ptp(spin, axis=0).max()
