"""From trajectories to a forecaster. Every choice is made on windows that were held out."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np

from manijax import train
from manijax._core.arrays import at_least
from manijax._core.progress import doing
from manijax.data.trajectory import Trajectory
from manijax.data.windows import Motion
from manijax.forecast import network, selection, timing
from manijax.forecast.blend import PARTS
from manijax.forecast.examples import Split, split
from manijax.forecast.model import Forecaster
from manijax.forecast.predictor import Blended
from manijax.forecast.recordings import (
    Trajectories,
    duration,
    file_of,
    listed,
    usable,
    warn_of_mixtures,
)
from manijax.forecast.ridge import World
from manijax.forecast.trials import BASELINES, Trial, cut


@doing("fitting the simple methods")
def _simple(data: Split, fine: bool, use_signals: bool, world: World | None = None) -> Trial:
    lags = data.timing.lags(fine)
    signals, known, held = cut(data, lags, use_signals)
    if world is None:
        world = selection.world_for_ridge(known, held, data.across)
    return Trial.of_simple_methods(lags, data.timing.knots, world, signals, known, held)


def _backward(data: Split, stretches: Sequence[Trajectory], signals: Sequence[str]) -> Split:
    turned = [
        Trajectory(-s.times[::-1], s.poses[::-1], signals={k: s.signals[k][::-1] for k in signals})
        for s in stretches[::-1]
    ]
    return replace(data, motion=Motion.of(turned, signals, data.timing.gap), fold=data.fold[::-1])


@doing("the network")
def _learned(
    simple: Trial,
    data: Split,
    backward: Split,
    config: train.Config,
    checkpoint: str | PathLike[str] | None,
    identity: Any,
) -> tuple[Trial, train.History]:
    """One network learns with and without the world's axes, and validation then picks."""
    worlds = selection.worlds(simple.known, data.across, simple.world)
    mirror = selection.mirror(simple.known, simple.held, simple.world)
    copies = simple.copies(data, backward)
    trained, record = network.fit(copies, simple.held, mirror, worlds, config, checkpoint, identity)
    trials = {w.sum(): simple.with_network(replace(trained, world=w)) for w in worlds}
    return trials[selection.best_world(worlds, lambda w: trials[w.sum()].errors()).sum()], record


def _steps(horizons: float) -> int:
    """About 20 for each horizon's worth of data. Each count is a program to compile, so few are."""
    return 500 * 2 ** int(np.clip(np.round(np.log2(20 * horizons / 500)), 0, 3))


def _config(steps: int, seed: int) -> train.Config:
    epochs = min(steps, 10)
    config = train.Config(learning_rate=3e-3, weight_decay=0.3, seed=seed)
    return replace(config, epochs=epochs, steps_per_epoch=steps // epochs)


def _results(full: Trial, shipped: Trial, best: Blended, positions: bool) -> dict[str, Any]:
    """For a person to read: the comparison, and each part's share at the horizon."""
    rows = {}
    for name in (*BASELINES, "network", "model"):
        method = best.blends.get(name)
        position, angle = (
            shipped.errors(method.weights) if method else full.network_errors()
        ).tolist()
        rows[name] = {"rotation_deg": angle} | ({"position_m": position} if positions else {})
        rows[name] |= {"log_likelihood": shipped.log_likelihood(method)} if method else {}
    position, rotation = (dict(zip(PARTS, w)) for w in shipped.weights[:, -1].T.tolist())
    shares = {"rotation": rotation} | ({"position": position} if positions else {})
    return {"validation": rows, "blend": shares}


def _inputs(
    times: timing.Timing, world: World, signals: Sequence[str], positions: bool
) -> list[str]:
    what = "poses" if positions else "orientations"
    words = [f"{times.before:.3g} s of {what}, the latest {1000 * times.step:.3g} ms apart"]
    if world.all():
        words.append("the orientation in the world, whose frame later files must share")
    elif world.any():
        words.append(f"the world's {'xyz'[world.argmax()]} axis, which later files must share")
    return words + ([f"the signals {', '.join(signals)}"] if signals else [])


def fit(
    trajectories: Trajectories,
    valid: Trajectories = (),
    *,
    rate: float | None = None,
    history: float | None = None,
    horizon: float = 1.0,
    steps: int | None = None,
    seed: int = 0,
    checkpoint: str | PathLike[str] | None = None,
) -> tuple[Forecaster, train.History]:
    """Learn to forecast up to ``horizon`` seconds ahead, from the poses and their signals.

    It fits persistence, constant velocity, a ridge and a network, and returns the blend that
    validates best. Without ``valid``, each recording is held out in turn.

    Args:
        rate: the steps a second that forecasts are reported in. By default 10 Hz, or more for a
            short horizon; no more than the files have. Finer detail is read all the same.
        history: the seconds that a forecast looks back. By default ten horizons, up to 2 s.
        steps: the network's training steps, which by default grow with the data, up to 4,000.
        checkpoint: a folder with which the same call resumes where it stopped.
    """
    at_least(0, seed=seed)
    at_least(1, steps=1 if steps is None else steps)
    trajectories, valid = listed(trajectories), listed(valid)
    if not trajectories:
        raise ValueError("give one trajectory or more")
    warn_of_mixtures([*trajectories, *valid])
    times = timing.choose(trajectories, rate, history, horizon)
    signals = tuple(dict.fromkeys(name for one in trajectories for name in one.signals))
    needs = times.before + times.after, times.rate, times.gap, signals
    recordings, given = usable(trajectories, *needs), usable(valid, *needs) if valid else []
    stretches = [stretch for recording in (*recordings, *given) for stretch in recording]
    data = split(times, Motion.of(stretches, signals, times.gap), recordings, given)

    seconds = sum(duration(stretch) for recording in recordings for stretch in recording)
    config = _config(steps or _steps(seconds / times.after), seed)
    simple = _simple(data, True, bool(signals))
    # What the user gave, and nothing that was fitted to it, tells this run from another.
    motion, backward = data.motion, _backward(data, stretches, signals)
    counted = len(recordings), len(given), times.history, times.horizon, times.rate
    identity = counted, motion.times, motion.rotations, np.diff(motion.totals, axis=0)
    full, record = _learned(simple, data, backward, config, checkpoint, identity)
    gain = np.max(1 - (full.errors() + 1e-5) / (simple.errors() + 1e-5))
    if gain >= selection.WORTH:
        shipped, verdict = (
            full,
            f"The network lowers the simple methods' error by up to {gain:.1%}.",
        )
    else:
        shipped, verdict = simple, "The network adds nothing here, so the model leaves it out."

    trials = [shipped]
    if signals and (times.fine or simple.world.any()):
        trials.append(_simple(data, True, False, simple.world))
    if signals or times.fine or shipped.world.any():
        trials.append(_simple(data, False, False, selection.NO_AXES))
    with doing("calibrating"):
        predictors = tuple(trial.calibrated(times.slowest) for trial in trials)

    positions = bool(simple.known.moves[..., :3].any())
    about = {
        "horizon_s": times.after,
        "inputs": _inputs(times, shipped.world, signals, positions),
        "trained_on": list(
            dict.fromkeys(Path(file_of(recording[0])).name for recording in recordings)
        ),
        "validated_on": data.method,
        **_results(full, shipped, predictors[0], positions),
        "verdict": verdict,
    }
    counts = times.rate, times.history, times.horizon, float(rate or timing.ROW_RATE), times.gap
    return Forecaster(jax.device_put(predictors), *counts, signals, positions, about), record
