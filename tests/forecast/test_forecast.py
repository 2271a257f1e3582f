import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from manijax.data import Trajectory, tumbling_body
from manijax.data.trajectory import relative, rigid
from manijax.forecast import forecast
from tests.forecast.bodies import steered, with_wheel


def test_the_world_frame_and_the_clock_do_not_matter(model):
    body = tumbling_body(0)
    frame = rigid(Rotation.random(rng=0).as_matrix(), np.array([5e6, -4e6, 100]))
    far = forecast(model, Trajectory(body.times + 1.7e9, frame @ body.poses))
    np.testing.assert_allclose(far.poses, frame @ forecast(model, body).poses, atol=2e-3, rtol=0)
    np.testing.assert_allclose(far.times - 1.7e9, 10 + np.arange(1, 11) / 10, atol=1e-6)


def test_a_rolling_forecast_uses_the_past_alone_and_skips_gaps(model):
    body = tumbling_body(0)
    keep = np.r_[0:40, 60:101]
    rolling = forecast(model, Trajectory(body.times[keep], body.poses[keep]), rolling=True)
    np.testing.assert_allclose(rolling.times, np.r_[29:50, 89:111] / 10)
    np.testing.assert_allclose(rolling.poses[5], forecast(model, body[:25]).poses[-1], atol=2e-3)


def test_times_between_steps_are_as_good_as_the_steps(model):
    fine = tumbling_body(1000, rate=100)
    errors = []
    for ahead in (0.3, 0.35, 0.4):
        poses = forecast(model, fine[::10][:90], rolling=True, ahead=ahead)
        true = fine.poses[np.round(poses.times * 100).astype(int), :3, :3]
        errors.append(Rotation.from_matrix(poses.poses[:, :3, :3].mT @ true).magnitude().mean())
    assert errors == sorted(errors)


def test_a_lone_forecast_is_the_last_rolling_one(model):
    whole = tumbling_body(0)
    # The errors before a gap count too.
    keep = np.r_[0:70, 80:101]
    body = Trajectory(whole.times[keep], whole.poses[keep])
    lone, rolled = (forecast(model, body, rolling=r, radius=True) for r in (0, 1))
    fixed = forecast(model, body, radius=True, adapt=False)
    assert lone.radius_deg[-1] != pytest.approx(fixed.radius_deg[-1], 0.05)
    np.testing.assert_allclose(lone.poses[-1], rolled.poses[-1], atol=1e-4)
    np.testing.assert_allclose(np.diag(lone.covariance[-1]), np.diag(rolled.covariance[-1]), 1e-2)
    assert lone.radius_deg[-1] == pytest.approx(rolled.radius_deg[-1], 1e-2)


@pytest.mark.filterwarnings("error")
def test_until_an_error_is_known_the_regions_are_as_calibrated(model):
    body = tumbling_body(0)[:29]
    fixed, adapted = (forecast(model, body, radius=True, adapt=adapt) for adapt in (False, True))
    np.testing.assert_array_equal(adapted.covariance, fixed.covariance)


def test_paths_hang_together_and_fill_the_radii(model):
    found = forecast(model, tumbling_body(0), radius=True, samples=4000, adapt=False)
    errors = relative(found.poses, found.paths)
    shifts = errors[..., :3, 3]
    angles = Rotation.from_matrix(errors[..., :3, :3]).magnitude()
    np.testing.assert_allclose(np.mean(np.degrees(angles) < found.radius_deg, 0), 0.9, atol=0.02)
    inside = np.linalg.norm(shifts, axis=-1) < found.radius_m
    np.testing.assert_allclose(inside.mean(0), 0.9, atol=0.02)
    assert np.mean(np.sign(shifts[:, -1]) == np.sign(shifts[:, -2])) > 0.8


def test_nothing_later_is_read(head_model):
    head = steered(9)
    other = steered(10)
    poses = head.poses.copy()
    wheel = head.signals["wheel"].copy()
    wheel[395:400] = np.nan
    before = with_wheel(head, wheel.copy())
    poses[400:] = other.poses[400:]
    wheel[400:] = 100
    after = with_wheel(Trajectory(head.times, poses), wheel)
    a, b = (forecast(head_model, t, rolling=True, radius=True) for t in (before, after))
    early = a.times - 0.02 < head.times[400] - 1e-9
    np.testing.assert_allclose(a.poses[early], b.poses[early], atol=1e-7)
    np.testing.assert_allclose(a.radius_deg[early], b.radius_deg[early], 1e-5)
    assert np.abs(a.poses - b.poses)[early.sum()].max() > 1e-3
