import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from manijax.data import DataError, Trajectory, resample
from manijax.data.trajectory import rigid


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


def test_a_huge_result_is_refused():
    with pytest.raises(DataError, match="over the limit"):
        resample(steady([0, 1e9]), 10)
