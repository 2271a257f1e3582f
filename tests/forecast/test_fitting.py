import numpy as np
import pytest

from manijax import train
from manijax.data import Trajectory, tumbling_body
from manijax.forecast import evaluate, fit, timing
from manijax.forecast.recordings import warn_of_mixtures, without_repeats
from manijax.forecast.training import default_config
from tests.forecast.bodies import buffeted, resting, screw, steered, with_wheel


def test_what_is_shipped_is_what_was_validated(head_model):
    found = evaluate(head_model, steered(3), adapt=False).metrics()
    for method in ("model", "linear", "constant_velocity", "persistence"):
        for name, value in head_model.about["validation"][method].items():
            assert found[f"{method}/{name}"] == pytest.approx(value, 1e-3)


def test_settings_out_of_range():
    with pytest.raises(ValueError, match="history must span 2 to 500"):
        fit(screw(50), history=0.1)
    with pytest.raises(ValueError, match="too short to train"):
        fit(screw(50))


def test_a_large_signal_hides_no_change_of_the_positions_from_a_checkpoint(monkeypatch, tmp_path):
    def train_briefly(*arguments, checkpoint, identity, **options):
        config = train.Config(epochs=1, batch_size=1)
        rows = np.ones(1, "f")
        real(
            rows,
            lambda w, x, key: w @ x,
            rows,
            None,
            config,
            checkpoint=checkpoint,
            identity=identity,
        )
        raise InterruptedError

    def fit_in(unit):
        body = buffeted(0)
        body.poses[:, :3, 3] *= unit
        body = with_wheel(body, 1e6 + np.arange(len(body)))
        fit(body, history=0.2, horizon=0.1, checkpoint=tmp_path)

    real = train.fit
    monkeypatch.setattr(train, "fit", train_briefly)
    for _ in range(2):
        with pytest.raises(InterruptedError):
            fit_in(1)
    with pytest.raises(ValueError, match="the data differ"):
        fit_in(2)


def test_a_checkpoint_of_the_last_release_is_refused(tmp_path):
    (tmp_path / "blend/manijax-checkpoint").mkdir(parents=True)
    with pytest.raises(ValueError, match="another release wrote it"):
        fit(screw(50), checkpoint=tmp_path)


def test_a_repeated_file_is_left_out_and_one_without_positions_is_named(caplog):
    bodies = [screw(50), tumbling_body(0)]
    warn_of_mixtures(without_repeats(bodies))
    assert not caplog.text
    assert [len(one) for one in without_repeats([*bodies, screw(50)])] == [50, 101]
    assert not without_repeats([screw(50)], bodies)
    warn_of_mixtures([*bodies, steered(1)])
    assert "left out" in caplog.text and "head 1: has no positions" in caplog.text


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


def test_a_stub_does_not_set_the_gap_and_half_a_second_keeps_ten_hertz():
    head = steered(1, 4000)
    chosen = timing.choose([head, Trajectory([0, 30], head.poses[:2])], None, None, 0.5)
    assert (chosen.gap, chosen.rate, chosen.history, chosen.horizon) == (0.25, 10, 20, 5)
    assert timing.choose([head], None, 6, 0.1).history <= timing.MAX_STEPS


def test_the_default_steps_take_four_values():
    configs = [default_config(horizons, None, 0) for horizons in range(1, 1000)]
    assert {config.epochs * config.steps_per_epoch for config in configs} == {500, 1000, 2000, 4000}
