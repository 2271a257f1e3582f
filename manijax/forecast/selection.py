"""What validation chooses: the world's axes to read, the mirror, and whether a gain is real."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from manijax._core.batches import take
from manijax.evaluation import consecutive_blocks
from manijax.forecast import ridge
from manijax.forecast.relative_poses import block_norms
from manijax.forecast.ridge import WorldAxes
from manijax.forecast.splitting import Examples, evenly

# An input must lower the error by this share to be worth depending on.
_WORTH = 0.005
NO_AXES = np.zeros(3, np.float32)
_ALL_AXES = np.ones(3, np.float32)
_EACH_AXIS = np.eye(3, dtype=np.float32)
# A mirror negates one axis of a position, and the other two of a rotation vector.
_MIRRORS = np.c_[1 - 2 * _EACH_AXIS, 2 * _EACH_AXIS - 1]
Errors = Float[np.ndarray, " 2"]


def _score(errors: Errors) -> float:
    """The mean of the logs of the position's error and the rotation's, where each has one."""
    return float(np.log(errors + 1e-6).sum() / max(np.count_nonzero(errors), 1))


def beats(
    errors: Float[np.ndarray, "windows 2"],
    simpler: Float[np.ndarray, "windows 2"],
    folds: Bool[np.ndarray, "windows folds"],
) -> Bool[np.ndarray, " 2"]:
    """For each block, whether ``errors`` are lower by more than chance, in a one-sided 90% test.

    Windows of one recording are alike, so each fold counts once. A lone fold is cut into five.
    """
    if folds.shape[1] == 1:
        pieces = consecutive_blocks(np.arange(len(folds)), 5)
        folds = pieces[:, None] == np.unique(pieces)
    # Rounding is no gain.
    gains = np.log((folds.T @ (simpler + 1e-5)) / (folds.T @ (errors + 1e-5)))
    standard_error = gains.std(0) / np.sqrt(max(len(gains) - 1, 1))
    return gains.mean(0) > 1.28 * standard_error


def best_option(options: Sequence[WorldAxes], errors: Sequence[Errors]) -> int:
    """One axis must be worth it, and all three twice over."""
    costs = [_score(own) + _WORTH * min(axes.sum(), 2) for axes, own in zip(options, errors)]
    return int(np.argmin(costs))


def axis_options(train: Examples, across: bool, least: WorldAxes = NO_AXES) -> list[WorldAxes]:
    """``least``; the steadiest axis, which mostly points up; and all three.

    Unless validation is ``across`` recordings, it cannot tell whether they share a heading.
    """
    steadiest = _EACH_AXIS[np.linalg.norm(train.window.orientation.mean(0), axis=-1).argmax()]
    more = [steadiest, _ALL_AXES] if across else [steadiest]
    return [least, *(axes for axes in more if axes.sum() > least.sum())]


def _few(examples: Examples) -> Examples:
    """Enough for a quick trial, at the horizon alone."""
    some = take(examples, evenly(np.arange(len(examples.targets)), 4096))
    return some._replace(targets=some.targets[:, -1:])


def _errors(linear: ridge.Ridge, valid: Examples) -> Errors:
    return block_norms(linear.out_of_fold(valid) - valid.targets)[:, -1].mean(0)


def axes_for_ridge(train: Examples, valid: Examples, across: bool) -> WorldAxes:
    options = [NO_AXES, *_EACH_AXIS, _ALL_AXES] if across else axis_options(train, across)
    train = _few(train)
    valid = _few(valid)
    errors = [_errors(ridge.fit(train, valid, axes)[0], valid) for axes in options]
    return options[best_option(options, errors)]


def _without_signals(examples: Examples) -> Examples:
    window = examples.window
    return examples._replace(window=window._replace(signals=window.signals[..., :0]))


def mirror(train: Examples, valid: Examples, axes: WorldAxes) -> Float[np.ndarray, " 6"]:
    """The signs of the mirror in which the motion looks most like itself."""
    valid = _without_signals(_few(valid))
    linear, _ = ridge.fit(_without_signals(_few(train)), valid, axes, rounds=1)

    def score(signs: Float[np.ndarray, " 6"]) -> float:
        mirrored = Examples(valid.window.mirrored(signs), valid.targets * signs, valid.folds)
        return _score(_errors(linear, mirrored))

    return min(_MIRRORS, key=score)
