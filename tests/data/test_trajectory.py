import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from manijax.data import DataError, Trajectory, resample, tumbling_body
from manijax.data.simulate import INERTIA
from manijax.data.trajectory import rigid
from manijax.data.windows import hold_out, window_starts


def steady(times):
    """Turning and moving at constant rates, which interpolation must follow exactly."""
    t = np.asarray(times)[:, None]
    return Trajectory(
        t[:, 0], rigid(Rotation.from_rotvec(t * [1, 2, 2]).as_matrix(), t * [1, 0, 2])
    )


def test_resampling_follows_geodesics_and_stops_at_gaps():
    random = np.random.default_rng(0)
    times = np.r_[0, np.sort(random.uniform(0, 3, 200)), 3, np.linspace(3.57, 5, 30), 1e6]
    stretches = resample(steady(times), 10)
    assert [len(stretch) for stretch in stretches] == [31, 15, 1]
    for stretch in stretches:
        np.testing.assert_allclose(np.diff(stretch.times), 0.1)
        np.testing.assert_allclose(stretch.poses, steady(stretch.times).poses, atol=1e-9)
    assert window_starts(stretches, 14).tolist() == [*range(18), 31, 32]


def test_a_huge_result_is_refused():
    with pytest.raises(DataError, match="over the limit"):
        resample(steady([0, 1e9]), 10)


@pytest.mark.parametrize("lengths", [[1000], [70], [40] * 12, [1000, 35]])
def test_held_out_poses_never_train(lengths):
    stretches = [steady(1000 * k + np.arange(n) / 10) for k, n in enumerate(lengths)]
    train, valid = hold_out(stretches, 10, 30)
    assert len(window_starts(train, 30)) and len(window_starts(valid, 30))
    times = np.sort(np.concatenate([stretch.times for stretch in train + valid]))
    np.testing.assert_array_equal(times, np.concatenate([stretch.times for stretch in stretches]))


def test_a_tumbling_body_keeps_its_angular_momentum():
    r = tumbling_body(0, seconds=5, rate=1000).poses[:, :3, :3]
    spin = Rotation.from_matrix(r[:-2].mT @ r[2:]).as_rotvec() * 500
    momentum = np.einsum("nij,nj->ni", r[1:-1], INERTIA * spin)
    assert np.ptp(momentum, axis=0).max() < 1e-4 < 0.1 < np.ptp(spin, axis=0).max()
