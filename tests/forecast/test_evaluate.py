from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

from manijax.data import Trajectory, tumbling_body
from manijax.data.trajectory import relative, rigid
from manijax.forecast import Stream, evaluate, fit, forecast
from tests.forecast.bodies import buffeted, resting, screw


@pytest.fixture(scope="module")
def unseen():
    return [tumbling_body(seed) for seed in range(1000, 1030)]


@pytest.fixture(scope="module")
def metrics(model, unseen):
    return evaluate(model, unseen).metrics()


def test_the_demo_beats_the_linear_model(demo, metrics):
    assert metrics["model/rotation_deg"] < 0.8 * metrics["linear/rotation_deg"]
    assert metrics["model/log_likelihood"] > metrics["linear/log_likelihood"] + 1
    assert metrics["model/unfamiliar"] < 0.05
    assert metrics["model/violation"] < 1e-5
    assert (demo / "forecast.png").stat().st_size > 10_000


def test_baselines_on_a_screw_motion(model):
    metrics = evaluate(model, screw(50)).metrics()
    assert metrics["data/windows"] == 21
    assert metrics["persistence/rotation_deg"] == pytest.approx(np.degrees(0.5), 1e-5)
    assert metrics["persistence/rotation_deg@0.2s"] == pytest.approx(np.degrees(0.1), 1e-5)
    assert metrics["persistence/position_m"] == pytest.approx(np.hypot(8 * np.sin(0.25), 1), 1e-5)
    assert metrics["constant_velocity/rotation_deg"] < 1e-4
    assert metrics["constant_velocity/position_m"] < 1e-5


@pytest.fixture(scope="module")
def swinging():
    return fit([buffeted(seed) for seed in range(20)], horizon=0.3, history=0.4, steps=2)[0]


def test_regions_hold_what_they_state(swinging):
    result = evaluate(swinging, [buffeted(seed) for seed in range(100, 120)], adapt=False)
    metrics = result.metrics()
    for method in ("model", "linear", "constant_velocity", "persistence"):
        for region in ("", "radius_", "position_", "pose_"):
            assert 0.87 < metrics[f"{method}/{region}coverage_90"] < 0.94
    for stated, held in result.calibration.items():
        assert held == pytest.approx(stated, abs=0.07)
    # Three pushes lie ahead, and each moves the body by the sum of the swing's first responses.
    deviation = 0.005 * np.linalg.norm(np.cumsum([1, 1.7, 1.7**2 - 0.9]))
    best = stats.chi(3).mean() * deviation
    assert metrics["model/rotation_deg"] == pytest.approx(np.degrees(best), 0.04)
    assert metrics["model/position_m"] == pytest.approx(best, 0.04)
    entropy = 3 * stats.norm(0, deviation).entropy()
    assert metrics["model/log_likelihood"] == pytest.approx(np.log(8) - entropy, abs=0.15)


def jittery(seed, size):
    """Its sensor jitters in a way that the training bodies' did not."""
    body = buffeted(seed, 310)
    turns = Rotation.from_rotvec(np.random.default_rng(seed).normal(0, size, (310, 3)))
    return replace(body, poses=body.poses @ rigid(turns.as_matrix(), np.zeros((310, 3))))


def test_each_recording_holds_its_mass_and_the_worst_is_given(swinging):
    bodies = [jittery(seed, size) for seed, size in enumerate([0, 0.003, 0.03], 100)]
    bodies.append(buffeted(103, 310, push=0.0005))
    fixed, adapted = (evaluate(swinging, bodies, adapt=adapt) for adapt in (False, True))
    for name in ("coverage_90", "radius_coverage_90", "position_coverage_90"):
        held = [row[name] for row in adapted.by_file.values()]
        np.testing.assert_allclose(held, 0.9, atol=0.05)
    lowest = min(row["coverage_90"] for row in fixed.by_file.values())
    assert fixed.metrics()["model/worst_coverage_90"] == lowest < 0.8
    assert adapted.metrics()["model/log_likelihood"] > fixed.metrics()["model/log_likelihood"]
    alone = evaluate(swinging, bodies[3]).metrics()["model/log_likelihood"]
    assert adapted.by_file["body 103"]["log_likelihood"] == pytest.approx(alone)


def test_a_start_at_rest_leaves_the_regions_of_motion_about_as_they_were(swinging):
    poses = np.r_[resting(30, 10).poses, buffeted(100, 20).poses]
    body = Trajectory(np.arange(len(poses)) / 10, poses)
    fixed, adapted = (
        forecast(swinging, body, rolling=True, radius=True, adapt=adapt).radius_deg
        for adapt in (False, True)
    )
    assert (adapted / fixed)[250] < 0.1
    assert (adapted / fixed)[-15:].min() > 0.5


def test_the_demos_regions_hold_about_their_mass(metrics):
    for method in ("model", "linear", "constant_velocity"):
        for region in ("", "radius_", "position_", "pose_"):
            assert metrics[f"{method}/{region}coverage_90"] > 0.85
    assert metrics["model/coverage_90"] < 0.96


def test_scores_are_those_of_the_streams_belief(model):
    body = tumbling_body(1000)[:30]
    stream = Stream(model)
    for time, pose in zip(body.times[:20], body.poses):
        stream.update(time, pose)
    belief = stream.belief(1)
    error = relative(np.asarray(belief.centre, float), body.poses[-1])
    q = Rotation.from_matrix(error[:3, :3]).as_quat()
    v = np.r_[error[:3, 3], 2 * q[:3] / q[3]]
    matrix = np.asarray(belief.scale, float) @ np.asarray(belief.scale, float).T
    stretch = np.log(8) + 2 * np.log1p(v[3:] @ v[3:] / 4)
    scores = evaluate(model, body).uncertainty["model"]
    for name, axes in (("log_likelihood", slice(3, 6)), ("pose_log_likelihood", slice(6))):
        law = stats.multivariate_t(shape=matrix[axes, axes], df=float(belief.freedom))
        assert scores[name] == pytest.approx(law.logpdf(v[axes]) + stretch, abs=0.02)


def test_errors_are_split_by_file_and_by_speed(model, unseen, metrics):
    alone = evaluate(model, unseen[3]).metrics()
    for name in ("rotation_deg", "coverage_90"):
        assert metrics[f"file:body 1003/{name}"] == pytest.approx(alone[f"model/{name}"], 1e-3)
    assert metrics["speed:fast/rotation_deg"] > 1.5 * metrics["speed:slow/rotation_deg"]


def test_wilder_motion_is_flagged_and_adapted_to(model, caplog):
    body = tumbling_body(0, seconds=100)
    noise = Rotation.from_rotvec(np.random.default_rng(0).normal(0, 0.2, (len(body), 3)))
    shaky = Trajectory(body.times, body.poses @ rigid(noise.as_matrix(), np.zeros((len(body), 3))))
    fixed, adapted = (evaluate(model, shaky, adapt=adapt).metrics() for adapt in (False, True))
    assert fixed["model/unfamiliar"] > 0.9 and "unlike the training data" in caplog.text
    assert fixed["model/position_coverage_90"] < 0.3 < 0.7 < adapted["model/position_coverage_90"]
    rolled = forecast(model, shaky, rolling=True, radius=True)
    misses = np.linalg.norm((rolled.poses[:-10] - shaky.poses[29:])[:, :3, 3], axis=-1)
    is_inside = misses < rolled.radius_m[:-10]
    assert is_inside.mean() == pytest.approx(0.9, abs=0.03)
    # The first misses are made up for, with radii that stay near the errors' own quantile.
    assert np.median(rolled.radius_m[300:]) < 1.5 * np.quantile(misses, 0.9)
