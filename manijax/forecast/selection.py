"""Which of the world's axes to read, and which mirror to train with, by validation."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from manijax.forecast import ridge
from manijax.forecast.arrays import evenly, lengths, take
from manijax.forecast.examples import Examples
from manijax.forecast.network import mirrored
from manijax.forecast.ridge import World

# An input or a part must lower the error by this share to be worth depending on.
WORTH = 0.005
_AXES = np.eye(3, dtype=np.float32)
NO_AXES: World = 0 * _AXES[0]


def _score(errors: Float[np.ndarray, " 2"]) -> float:
    """The mean of the logs of the position's error and the rotation's, where each has one."""
    return float(np.log(errors + 1e-6).sum() / max(np.count_nonzero(errors), 1))


def best_world(options: Sequence[World], errors: Callable[[World], np.ndarray]) -> World:
    """One axis must be `WORTH` it, and all three twice over."""
    return min(options, key=lambda world: _score(errors(world)) + WORTH * min(world.sum(), 2))


def worlds(known: Examples, across: bool, least: World = NO_AXES) -> list[World]:
    """``least``; the steadiest axis, which mostly points up; and all three.

    Unless validation is ``across`` recordings, it cannot tell whether they share a heading.
    """
    steadiest = _AXES[np.linalg.norm(known.window.orientation.mean(0), axis=-1).argmax()]
    more = [steadiest, _AXES.sum(0)] if across else [steadiest]
    return [least, *(world for world in more if world.sum() > least.sum())]


def _few(examples: Examples) -> Examples:
    """Enough for a quick trial, at the horizon alone."""
    some = take(examples, evenly(np.arange(len(examples.moves)), 4096))
    return some._replace(moves=some.moves[:, -1:])


def _errors(linear: ridge.Ridge, held: Examples) -> Float[np.ndarray, " 2"]:
    return lengths(linear.held_out(held) - held.moves)[:, -1].mean(0)


def world_for_ridge(known: Examples, held: Examples, across: bool) -> World:
    options = [NO_AXES, *_AXES, _AXES.sum(0)] if across else worlds(known, across)
    known, held = _few(known), _few(held)
    return best_world(options, lambda world: _errors(ridge.fit(known, held, world)[0], held))


def mirror(known: Examples, held: Examples, world: World) -> Float[np.ndarray, " 3"]:
    """-1 for the body axis across which the motion looks most like its own mirror image."""
    known, held = (
        some._replace(window=some.window._replace(signals=some.window.signals[..., :0]))
        for some in (_few(known), _few(held))
    )
    linear = ridge.fit(known, held, world, rounds=1)[0]

    def score(signs: np.ndarray) -> float:
        window, both = mirrored(held.window, signs)
        return _score(_errors(linear, Examples(window, held.moves * both, held.folds)))

    return min(1 - 2 * _AXES, key=score)
