import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from manijax.data import Trajectory, tumbling_body
from manijax.data.trajectory import rigid
from manijax.forecast import timing
from manijax.forecast.splitting import split
from manijax.forecast.windows import Motion
from tests.forecast.bodies import resting


def test_windows_follow_a_body_through_whole_turns():
    times = np.cumsum(np.random.default_rng(0).uniform(0.01, 0.03, 200))
    spin = np.array([3.0, 6, 6])
    velocity = np.array([1.0, 0, 2])
    rotations = Rotation.from_rotvec(times[:, None] * spin).as_matrix()
    motion = Motion.of([[Trajectory(times, rigid(rotations, times[:, None] * velocity))]], [], 1)
    wanted = np.r_[velocity @ rotations[100], spin]
    row = np.array([100])
    np.testing.assert_allclose(motion.past(row, np.r_[0, 0.1, 1.5]).velocity[0], [wanted] * 2, 1e-5)
    ahead = np.r_[0.005, 0.5, 1.2]
    np.testing.assert_allclose(motion.future(row, ahead)[0], ahead[:, None] * wanted, 1e-5)


def test_a_negative_speed_plays_the_recording_backward():
    body = tumbling_body(0)
    motion = Motion.of([[body]], [], 1)
    backward = Motion.of([[Trajectory(-body.times[::-1], body.poses[::-1])]], [], 1)
    rows = np.array([30, 55])
    same_rows = len(body) - 1 - rows
    times = np.r_[0, 0.1, 0.75]
    found = motion.past(rows, times, -1.35).velocity
    np.testing.assert_allclose(found, backward.past(same_rows, times, 1.35).velocity, atol=1e-9)
    found = motion.future(rows, -times)
    np.testing.assert_allclose(found, backward.future(same_rows, times), atol=1e-6)


@pytest.mark.parametrize(
    ("seconds", "across"), [([100], False), ([8], False), ([4] * 12, True), ([100, 9], False)]
)
def test_held_out_poses_never_train(seconds, across):
    # The signal is the row's number, so that a window tells where it is from.
    recordings = []
    row = 0
    for still in (resting(s, 10) for s in seconds):
        rows = {"row": row + np.arange(len(still))}
        recordings.append([Trajectory(still.times, still.poses, signals=rows)])
        row += len(still)
    times = timing.choose([recordings[0][0]], 10, 2, 1)
    data = split(times, recordings, [], ["row"])
    assert data.across == across

    inputs = data.inputs(fine=True, signals=True)

    def rows_used(examples, fold, offsets):
        newest = examples.window.signals[examples.folds[:, fold], 0, 0] + inputs.signal_means[0]
        return set((np.round(newest).astype(int)[:, None] + offsets).flat)

    valid = data.validation(inputs)
    # Backward, the newest interval is the one that ends a row later.
    for speed, offsets in ((1, np.arange(-19, 11)), (-1, np.arange(-11, 19))):
        train = data.training(inputs, speed=speed)
        for fold in range(valid.folds.shape[1]):
            learned = rows_used(train, fold, offsets)
            validated = rows_used(valid, fold, np.arange(-19, 11))
            assert learned and validated and not learned & validated
