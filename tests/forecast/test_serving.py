import numpy as np
import pytest

from manijax.data import DataError, Trajectory, tumbling_body
from manijax.forecast import Stream, evaluate, forecast
from tests.forecast.bodies import steered, with_wheel


def last_estimate(model, trajectory, ahead):
    stream = Stream(model)
    for k, (time, pose) in enumerate(zip(trajectory.times, trajectory.poses)):
        stream.update(time, pose, {name: s[k] for name, s in trajectory.signals.items()})
    return stream.estimate(ahead)


def test_a_signal_is_used_and_its_absence_is_survived(head_model, caplog):
    head = steered(9)
    heard = evaluate(head_model, head).metrics()
    assert not caplog.text and "model/position_coverage_90" not in heard
    deaf = evaluate(head_model, with_wheel(head, np.full(len(head), np.nan))).metrics()
    assert "lack a signal" in caplog.text
    assert 3 * heard["model/rotation_deg"] < deaf["model/rotation_deg"]
    assert deaf["model/rotation_deg"] < deaf["persistence/rotation_deg"]
    assert 0.8 < heard["model/coverage_90"] < 0.97 and 0.8 < deaf["model/coverage_90"] < 0.97
    assert heard["model/position_m"] == 0
    with pytest.raises(DataError, match="lacks the signal.* wheel"):
        forecast(head_model, Trajectory(head.times, head.poses))


def test_sparser_poses_get_a_simpler_method(head_model, caplog):
    assert 0.8 < evaluate(head_model, steered(9)[::2]).metrics()["model/coverage_90"] < 0.97
    assert "sparser poses" in caplog.text


def test_a_dropout_is_marked_and_an_unseen_position_has_no_radius(head_model):
    head = steered(4, 400)
    keep = np.r_[0:396, 399]
    holed = Trajectory(
        head.times[keep], head.poses[keep], signals={"wheel": head.signals["wheel"][keep]}
    )
    whole, after = (forecast(head_model, one, radius=True) for one in (head[:396], holed))
    assert after.unfamiliar.all() and not whole.unfamiliar.any()
    assert np.isnan(whole.radius_m).all() and np.isnan(whole.covariance[:, :3]).all()
    assert np.isfinite(whole.covariance[:, 3:, 3:]).all()
    assert (after.radius_deg > 1.5 * whole.radius_deg).all()
    live = last_estimate(head_model, holed, 0.01)
    assert live.radius_deg == pytest.approx(after.radius_deg[0], 1e-3)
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
