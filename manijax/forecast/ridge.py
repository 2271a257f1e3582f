"""A linear map from a window to the moves that follow, fitted for the least mean error."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float

from manijax.data.windows import Moves, Window
from manijax.forecast.arrays import BLOCKS, flat, lengths, root_mean_square
from manijax.forecast.examples import Examples

_PENALTIES = 10.0 ** np.arange(2, -11, -1)
Penalties = Float[np.ndarray, "knots 2"]
# 1 for each of the world's axes whose direction in the body frame is read, and 0 for the others.
World = Float[Any, " 3"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Signals:
    """Takes each signal's mean, ``centre``, from a window. Those not ``read`` become 0."""

    centre: Float[Any, " signals"]
    read: Float[Any, " signals"]

    def __call__(self, window: Window) -> Window:
        return window._replace(signals=(window.signals - self.centre) * self.read)


def _columns(window: Window) -> Float[Any, "windows columns"]:
    xp = window.velocity.__array_namespace__()
    return xp.concat([*map(flat, window), xp.ones_like(window.velocity[:, 0, :1])], axis=-1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Ridge:
    """One map for each fold. Their mean is the forecast."""

    weights: Float[Any, "folds columns knots 6"]

    def each(self, window: Window) -> Float[Any, "windows folds knots 6"]:
        folds, columns, knots, _ = self.weights.shape
        moves = _columns(window) @ self.weights.reshape(folds, columns, -1)
        return moves.reshape(folds, -1, knots, 6).swapaxes(0, 1)

    def held_out(self, held: Examples) -> Moves:
        """Each window's forecast by the fold that did not learn from it."""
        return self.each(held.window)[held.folds]


def _trust(sizes: Float[np.ndarray, " windows"]) -> Float[np.ndarray, " windows"]:
    """Least squares under the inverse of each window's error minimises the mean error."""
    trust = 1 / (sizes + 0.2 * sizes.mean() + 1e-30)
    return trust / trust.sum()


def _shared_filter(past: np.ndarray, future: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Each axis from its own past, by one filter for all three: (intervals, knots)."""
    root = np.sqrt(trust)[:, None, None]
    x, y = ((a * root).mT.reshape(3 * len(a), -1) for a in (past, future))
    gram = x.T @ x
    # The second term serves windows that are too few to fix every weight.
    penalty = (1e-11 + 1 / len(x) ** 3) * np.trace(gram) + 1e-30
    return np.linalg.solve(gram + penalty * np.eye(len(gram)), x.T @ y)


def _solutions(
    x: np.ndarray, y: np.ndarray, trust: np.ndarray, penalties: Float[np.ndarray, "options knots"]
) -> Float[np.ndarray, "options columns knots 3"]:
    root = np.sqrt(trust)[:, None]
    x = x * root
    values, vectors = np.linalg.eigh(x.T @ x)
    moments = (vectors.T @ (x.T @ (flat(y) * root))).reshape(-1, *y.shape[1:])
    shrunk = moments / (np.maximum(values, 0)[:, None] + penalties[:, None])[..., None]
    return (vectors @ shrunk.reshape(*shrunk.shape[:2], -1)).reshape(shrunk.shape)


def _units(window: Window, world: World) -> Float[np.ndarray, " columns"]:
    """Each column's size times its age in intervals, so that older ones are penalised more."""
    age = np.arange(1.0, window.velocity.shape[1] + 1)[:, None]
    speed = np.sqrt(np.mean(lengths(window.velocity.astype(float)) ** 2, (0, 1)) / 3).repeat(3)
    signals = np.sqrt(np.mean(window.signals.astype(float) ** 2, (0, 1)))
    return np.concatenate(
        [(age * speed).ravel(), (age * signals).ravel(), 5 * world.repeat(3), [5]]
    )


def fit(
    train: Examples, held: Examples | Penalties, world: World, rounds: int = 3
) -> tuple[Ridge, Penalties]:
    """The penalties are chosen on ``held``, or given in its place.

    The map shrinks toward one filter that all axes share, not toward zero. So what one axis shows
    in training serves the others.
    """
    units = _units(train.window, world)
    read: Bool[np.ndarray, " columns"] = units > 0
    columns, (_, knots, _) = _columns(train.window).astype(float), train.moves.shape
    scaled, intervals = columns[:, read] / units[read], train.window.velocity.shape[1]
    weights, chosen = np.zeros((train.folds.shape[1], len(units), knots, 6)), np.ones((knots, 2))
    speeds = lengths(root_mean_square(train.window.velocity))
    for b, block in enumerate(BLOCKS):
        past, future = train.window.velocity[..., block], train.moves[..., block].astype(float)
        sizes = [speeds[rows, b].astype(float) for rows in train.folds.T]
        for _ in range(rounds if future.any() else 0):
            penalties = _PENALTIES[:, None] if isinstance(held, Examples) else held[None, :, b]
            options = np.zeros((len(weights), len(penalties), len(units), knots, 3))
            for option, rows, trust in zip(options, train.folds.T, map(_trust, sizes)):
                shared = _shared_filter(past[rows], future[rows], trust)
                rest = future[rows] - (past[rows].mT @ shared).mT
                option[:, read] = _solutions(scaled[rows], rest, trust, penalties)
                option[:, read] /= units[read, None, None]
                for axis in range(3):
                    option[:, block.start + axis : 6 * intervals : 6, :, axis] += shared
            best = np.zeros(knots, int)
            if isinstance(held, Examples):
                best = _errors(options, held, block).argmin(0)
                chosen[:, b] = _PENALTIES[best]
            weights[..., block] = np.stack([options[:, o, :, k] for k, o in enumerate(best)], 2)
            misses = columns @ weights[:, :, -1, block] - future[:, -1]
            sizes = [np.linalg.norm(m[rows], axis=-1) for m, rows in zip(misses, train.folds.T)]
    return Ridge(weights.astype(np.float32)), chosen


def _errors(
    options: np.ndarray, held: Examples, block: slice
) -> Float[np.ndarray, "options knots"]:
    columns, total = _columns(held.window), np.zeros(())
    for option, rows in zip(options.astype(np.float32), held.folds.T):
        miss = np.tensordot(columns[rows], option, (1, 1)) - held.moves[rows, None, :, block]
        total = total + np.sqrt(np.einsum("...i,...i", miss, miss)).sum(0, float)
    return total
