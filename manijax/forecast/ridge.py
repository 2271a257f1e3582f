"""A ridge regression from a window to the poses that follow, fitted for the least mean error.

It shrinks toward one filter that all axes share, not toward zero. So what one axis shows in
training serves the others. Its equations are ill conditioned, and are solved in float64.
"""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from manijax.forecast.relative_poses import BLOCKS, RelativePoses, block_norms, by_axis, flat
from manijax.forecast.splitting import Examples
from manijax.forecast.windows import Window

_PENALTIES = 10.0 ** np.arange(2, -11, -1)
Penalties = Float[np.ndarray, "knots 2"]
Weights = Float[np.ndarray, " windows"]
# 1 for each of the world's axes whose direction in the body frame is read, and 0 for the others.
WorldAxes = Float[Any, " 3"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Ridge:
    """One linear map for each fold, from a window's columns and then a constant."""

    weights: Float[Any, "folds columns+1 knots outputs"]

    def __call__(self, window: Window) -> Float[Any, "windows folds knots outputs"]:
        folds, _, knots, outputs = self.weights.shape
        weights = self.weights.reshape(folds, -1, knots * outputs)
        forecasts = window.columns() @ weights[:, :-1] + weights[:, -1:]
        return forecasts.reshape(folds, -1, knots, outputs).swapaxes(0, 1)

    def out_of_fold(self, valid: Examples) -> RelativePoses:
        """Each window's forecast by the fold that did not learn from it."""
        return self(valid.window)[valid.folds]


def _inverse_weights(errors: Float[np.ndarray, " windows"]) -> Weights:
    """Least squares under the inverse of each window's error minimises the mean error."""
    weights = 1 / (errors + 0.2 * errors.mean() + 1e-30)
    return weights / weights.sum()


def _shared_filter(
    past: Float[np.ndarray, "windows intervals 3"],
    future: Float[np.ndarray, "windows knots 3"],
    weights: Weights,
) -> Float[np.ndarray, "intervals knots"]:
    """Each axis from its own past, by one filter for all three."""
    root = np.sqrt(weights)[:, None, None]
    x = (past * root).mT.reshape(3 * len(past), -1)
    y = (future * root).mT.reshape(3 * len(past), -1)
    gram = x.T @ x
    # The second term serves windows that are too few to fix every weight.
    penalty = (1e-11 + 1 / len(x) ** 3) * np.trace(gram) + 1e-30
    return np.linalg.solve(gram + penalty * np.eye(len(gram)), x.T @ y)


def _ridge_path(
    x: Float[np.ndarray, "windows columns"],
    y: Float[np.ndarray, "windows knots 3"],
    weights: Weights,
    penalties: Float[np.ndarray, "options #knots"],
) -> Float[np.ndarray, "options columns knots 3"]:
    root = np.sqrt(weights)[:, None]
    x = x * root
    values, vectors = np.linalg.eigh(x.T @ x)
    moments = (vectors.T @ (x.T @ (flat(y) * root))).reshape(-1, *y.shape[1:])
    shrunk = moments / (np.maximum(values, 0)[:, None] + penalties[:, None])[..., None]
    return (vectors @ shrunk.reshape(*shrunk.shape[:2], -1)).reshape(shrunk.shape)


def _units(window: Window, axes: WorldAxes) -> Float[np.ndarray, " columns+1"]:
    """Each column's size times its age in intervals, so that older ones are penalised more."""
    age = np.arange(1.0, window.velocity.shape[1] + 1)[:, None]
    speed = np.sqrt(np.mean(block_norms(window.velocity.astype(float)) ** 2, (0, 1)) / 3)
    signals = np.sqrt(np.mean(window.signals.astype(float) ** 2, (0, 1)))
    return np.r_[(age * by_axis(speed)).ravel(), (age * signals).ravel(), 5 * axes.repeat(3), 5]


def _solve_block(
    train: Examples,
    block: slice,
    units: Float[np.ndarray, " columns+1"],
    penalties: Float[np.ndarray, "options #knots"],
    errors: Float[np.ndarray, "windows folds"],
) -> Float[np.ndarray, "folds options columns+1 knots 3"]:
    """One round of reweighted least squares, from the last round's ``errors``."""
    read = units > 0
    scaled = np.c_[train.window.columns(), np.ones(len(errors))][:, read] / units[read]
    intervals = train.window.velocity.shape[1]
    knots = train.targets.shape[1]
    solutions = np.zeros((train.folds.shape[1], len(penalties), len(units), knots, 3))
    for solution, rows, own_errors in zip(solutions, train.folds.T, errors.T):
        weights = _inverse_weights(own_errors[rows].astype(float))
        past = train.window.velocity[rows, :, block]
        future = train.targets[rows, :, block].astype(float)
        shared = _shared_filter(past, future, weights)
        rest = future - (past.mT @ shared).mT
        path = _ridge_path(scaled[rows], rest, weights, penalties)
        solution[:, read] = path / units[read, None, None]
        for axis in range(3):
            solution[:, block.start + axis : 6 * intervals : 6, :, axis] += shared
    return solutions


def _validation_errors(
    solutions: Float[np.ndarray, "folds options columns+1 knots 3"], valid: Examples, block: slice
) -> Float[np.ndarray, "options knots"]:
    total = np.zeros(())
    columns = np.c_[valid.window.columns(), np.ones(len(valid.folds), np.float32)]
    for solution, rows in zip(solutions.astype(np.float32), valid.folds.T):
        miss = np.tensordot(columns[rows], solution, (1, 1)) - valid.targets[rows, None, :, block]
        total = total + np.sqrt(np.einsum("...i,...i", miss, miss)).sum(0, float)
    return total


def fit(
    train: Examples, valid: Examples | Penalties, axes: WorldAxes, rounds: int = 3
) -> tuple[Ridge, Penalties]:
    """The penalties are chosen on ``valid``, or given in its place."""
    units = _units(train.window, axes)
    knots = train.targets.shape[1]
    weights = np.zeros((train.folds.shape[1], len(units), knots, 6), np.float32)
    chosen = np.ones((knots, 2)) if isinstance(valid, Examples) else valid
    for b, block in enumerate(BLOCKS):
        if not train.targets[..., block].any():
            continue
        # At first, a window's speed stands in for its error.
        errors = np.broadcast_to(train.window.speeds()[:, b, None], train.folds.shape)
        for _ in range(rounds):
            if isinstance(valid, Examples):
                solutions = _solve_block(train, block, units, _PENALTIES[:, None], errors)
                best = _validation_errors(solutions, valid, block).argmin(0)
                chosen[:, b] = _PENALTIES[best]
            else:
                solutions = _solve_block(train, block, units, chosen[None, :, b], errors)
                best = np.zeros(knots, int)
            for knot, option in enumerate(best):
                weights[:, :, knot, block] = solutions[:, option, :, knot]
            farthest = Ridge(weights[:, :, -1:, block])(train.window)[:, :, 0]
            errors = np.linalg.norm(farthest - train.targets[:, -1:, block], axis=-1)
    return Ridge(weights), chosen
