"""Inputs that a model's calibration does not cover are marked, never answered as if it did."""

import numpy as np
import pytest

from manijax.data import DataError, Trajectory, tumbling_body
from manijax.forecast import Stream, evaluate, forecast, timing
from manijax.forecast.recordings import warn_of_mixtures
from tests.forecast.bodies import screw, steered


def last_estimate(model, trajectory, ahead):
    stream = Stream(model)
    for k, (time, pose) in enumerate(zip(trajectory.times, trajectory.poses)):
        stream.update(time, pose, {name: s[k] for name, s in trajectory.signals.items()})
    return stream.estimate(ahead)


def test_a_dropout_is_marked_and_an_unseen_position_has_no_radius(head_model):
    head, keep = steered(4, 400), np.r_[0:396, 399]
    holed = Trajectory(
        head.times[keep], head.poses[keep], signals={"wheel": head.signals["wheel"][keep]}
    )
    whole, after = (forecast(head_model, one, radius=True) for one in (head[:396], holed))
    assert after.unfamiliar.all() and not whole.unfamiliar.any()
    assert np.isnan(whole.radius_m).all() and np.isnan(whole.covariance[:, :3]).all()
    assert np.isfinite(whole.covariance[:, 3:, 3:]).all()
    live = last_estimate(head_model, holed, 0.01)
    assert live.unfamiliar and np.isnan(live.radius_m)


def test_sparse_poses_and_absent_positions_are_marked(model):
    body = tumbling_body(0)
    unplaced = body.poses.copy()
    unplaced[:, :3, 3] = 0
    assert forecast(model, body, rolling=True).unfamiliar.mean() < 0.5
    for lacking in (body[::2], Trajectory(body.times, unplaced)):
        assert forecast(model, lacking, rolling=True).unfamiliar.all()
    assert evaluate(model, body[::2]).uncertainty["model"]["unfamiliar"] == 1
    with pytest.raises(DataError, match="pose 0 is not a rigid motion"):
        forecast(model, Trajectory(body.times, 1.2 * body.poses))


def test_a_stub_does_not_set_the_gap_and_half_a_second_keeps_ten_hertz():
    head = steered(1, 4000)
    chosen = timing.choose([head, Trajectory([0, 30], head.poses[:2])], None, None, 0.5)
    assert (chosen.gap, chosen.rate, chosen.history, chosen.horizon) == (0.25, 10, 20, 5)
    assert timing.choose([head], None, 6, 0.1).history <= timing.MAX_STEPS


def test_a_repeated_file_is_named(caplog):
    warn_of_mixtures([screw(50), tumbling_body(0)])
    assert not caplog.text
    warn_of_mixtures([screw(50), steered(1), screw(50)])
    assert "validation flatters" in caplog.text and "head 1: has no positions" in caplog.text
