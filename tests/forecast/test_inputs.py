"""Signals, short horizons, defaults, folds, and the parts against closed forms."""

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

from manijax.data import DataError, Trajectory
from manijax.data.trajectory import rigid
from manijax.data.windows import Motion, Window
from manijax.density import StudentT
from manijax.forecast import evaluate, forecast, selection, spread, timing
from manijax.forecast.arrays import offsets
from manijax.forecast.blend import best_weights
from manijax.forecast.examples import Examples, split
from manijax.forecast.predictor import poses_of
from manijax.geometry import SE3
from tests.forecast.bodies import steered, with_wheel


def resting(seconds, rate):
    times = np.arange(round(seconds * rate) + 1) / rate
    return Trajectory(times, np.tile(np.eye(4), (len(times), 1, 1)))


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


def test_what_is_shipped_is_what_was_validated(head_model):
    found = evaluate(head_model, steered(3)).metrics()
    for method in ("model", "linear", "constant_velocity", "persistence"):
        for name, value in head_model.about["validation"][method].items():
            assert found[f"{method}/{name}"] == pytest.approx(value, 1e-3)


def test_nothing_later_is_read(head_model):
    head, other = steered(9), steered(10)
    poses, wheel = head.poses.copy(), head.signals["wheel"].copy()
    wheel[395:400] = np.nan
    before = with_wheel(head, wheel.copy())
    poses[400:], wheel[400:] = other.poses[400:], 100
    after = with_wheel(Trajectory(head.times, poses), wheel)
    a, b = (forecast(head_model, t, rolling=True, radius=True, adapt=True) for t in (before, after))
    early = a.times - 0.02 < head.times[400] - 1e-9
    np.testing.assert_allclose(a.poses[early], b.poses[early], atol=1e-7)
    np.testing.assert_allclose(a.radius_deg[early], b.radius_deg[early], 1e-5)
    assert np.abs(a.poses - b.poses)[early.sum()].max() > 1e-3


@pytest.mark.parametrize(
    ("seconds", "file_rate", "horizon", "wanted"),
    [
        (60, 200, 1, (10, 20, 10)),
        (60, 5, 1, (5, 10, 5)),
        (60, 500, 0.02, (500, 100, 10)),
        (60, 30, 2, (10, 20, 20)),
        (3, 100, 1, (10, 10, 10)),
    ],
)
def test_defaults_follow_the_files_and_the_horizon(seconds, file_rate, horizon, wanted):
    times = timing.choose([resting(seconds, file_rate)], None, None, horizon)
    assert (times.rate, times.history, times.horizon) == wanted
    assert times.lags(True)[1] < 2.1 / file_rate and np.all(np.diff(times.lags(True)) > 0)


@pytest.mark.parametrize(
    ("seconds", "across"), [([100], False), ([8], False), ([4] * 12, True), ([100, 9], False)]
)
def test_held_out_poses_never_train(seconds, across):
    # The signal is the row's number, so that a window tells where it is from.
    recordings, row = [], 0
    for still in (resting(s, 10) for s in seconds):
        rows = {"row": row + np.arange(len(still))}
        recordings.append([Trajectory(still.times, still.poses, signals=rows)])
        row += len(still)
    times = timing.choose([recordings[0][0]], 10, 2, 1)
    data = split(times, Motion.of(sum(recordings, []), ["row"], 0.25), recordings, [])
    assert data.across == across

    def rows_used(examples, fold):
        now = np.round(examples.window.signals[examples.folds[:, fold], 0, 0]).astype(int)
        return set((now[:, None] + np.arange(-19, 11)).flat)

    known, held = (
        data.training(times.lags(True), True, 9999),
        data.validation(times.lags(True), True),
    )
    for fold in range(known.folds.shape[1]):
        learned, validated = rows_used(known, fold), rows_used(held, fold)
        assert learned and validated and not learned & validated


def test_windows_follow_a_body_through_whole_turns():
    times = np.cumsum(np.random.default_rng(0).uniform(0.01, 0.03, 200))
    spin, velocity = np.array([3.0, 6, 6]), np.array([1.0, 0, 2])
    rotations = Rotation.from_rotvec(times[:, None] * spin).as_matrix()
    motion = Motion.of([Trajectory(times, rigid(rotations, times[:, None] * velocity))], [], 1)
    wanted, row = np.r_[velocity @ rotations[100], spin], np.array([100])
    np.testing.assert_allclose(motion.past(row, np.r_[0, 0.1, 1.5]).velocity[0], [wanted] * 2, 1e-5)
    ahead = np.r_[0.005, 0.5, 1.2]
    np.testing.assert_allclose(motion.future(row, ahead)[0], ahead[:, None] * wanted, 1e-5)


@pytest.mark.parametrize("pull", [0, 1])
def test_the_up_axis_is_read_only_where_it_helps(pull):
    random = np.random.default_rng(0)
    orientation = Rotation.random(2000, rng=0).as_matrix()
    window = Window(random.normal(size=(2000, 2, 6)), np.zeros((2000, 2, 0)), orientation)
    moves = random.normal(size=(2000, 1, 6)) + pull * np.tile(orientation[:, None, 1], 2)
    folds = np.arange(2000)[:, None] % 2 == np.arange(2)
    train, held = Examples(window, moves, folds), Examples(window, moves, ~folds)
    assert selection.world_for_ridge(train, held, True).tolist() == [0, pull, 0]


def test_independent_errors_are_blended_by_their_precision():
    parts = np.random.default_rng(0).normal(size=(5000, 2, 1, 6)) * np.array([1, 2])[:, None, None]
    weights = best_weights(parts, np.zeros((5000, 1, 6)))
    np.testing.assert_allclose(weights[:, 0], [[0.8, 0.8], [0.2, 0.2]], atol=0.02)


def test_the_spread_recovers_a_student_t_that_grows_with_speed():
    random, n = np.random.default_rng(0), 6000
    speed = random.lognormal(0, 0.7, (n, 1, 1))
    window = Window(speed * random.normal(1, 0.1, (n, 4, 6)), np.zeros((n, 4, 0)), None)
    root = 0.02 * (np.eye(6) + np.triu(random.normal(size=(6, 6)), 1) / 2)
    errors = speed * stats.multivariate_t(shape=root @ root.T, df=5).rvs(n, random)[:, None]
    given = window, np.zeros((n, 6)), np.zeros((n, 6))
    law = spread.fit(*given, errors, np.ones((n, 1), bool))
    scale = law.scale(*given)[:, 0]
    assert 4 <= law.freedom <= 6
    found = np.median(scale @ scale.mT / speed**2, 0)
    np.testing.assert_allclose(found, root @ root.T, atol=0.1 * np.abs(root @ root.T).max())
    inside = np.linalg.norm(errors.reshape(n, 2, 3), axis=-1) < law.reach(scale)
    for part in np.array_split(speed.ravel().argsort(), 3):
        np.testing.assert_allclose(inside[part].mean(0), 0.9, atol=0.03)


def test_recordings_that_differ_widen_the_spread():
    random, folds = np.random.default_rng(0), np.arange(4000)[:, None] % 4 == np.arange(4)
    window = Window(random.normal(1, 0.1, (4000, 4, 6)), np.zeros((4000, 4, 0)), None)
    given = window, np.zeros((4000, 6)), np.zeros((4000, 6))
    errors = random.normal(size=(4000, 1, 6)) * (folds @ [1, 1.2, 1.4, 1.6])[:, None, None]
    law = spread.fit(*given, errors, folds)
    inside = np.linalg.norm(errors.reshape(-1, 2, 3), axis=-1) < law.reach(law.scale(*given)[:, 0])
    assert 0.85 < inside[folds[:, 3]].mean() < 0.95 < inside[folds[:, 0]].mean()


def test_scores_are_those_of_the_density():
    random = np.random.default_rng(0)
    (predicted, true), scale = random.normal(size=(2, 5, 6)), random.normal(size=(5, 6, 6))
    centres, poses = jax.jit(poses_of)(np.stack([predicted, true]))
    wanted = StudentT(centres, scale, 4.0, SE3()).log_prob(poses)
    np.testing.assert_allclose(spread.judged(offsets(predicted, true), scale, 4)[0], wanted, 1e-3)
