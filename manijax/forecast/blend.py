"""A method is a weighted mean of the parts' forecasts, with a spread around it.

A baseline is a blend with one part, so it is calibrated and scored by the same code as the model.
"""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Float
from scipy.optimize import nnls

from manijax.data.windows import Moves, Window
from manijax.forecast import spread
from manijax.forecast.arrays import BLOCKS, by_axis, offsets
from manijax.forecast.examples import Examples

# In this order. The last two are the network's, where there is one.
PARTS = ("constant_velocity", "persistence", "linear", "network", "corrected_linear")
Forecasts = Float[Any, "windows parts knots 6"]
Weights = Float[Any, "parts knots 2"]


def gather(
    steady: Moves, linear: Moves, heads: Float[Any, "windows 2 knots 6"] | None
) -> Forecasts:
    learned = [] if heads is None else [heads[:, 0], linear + heads[:, 1]]
    return linear.__array_namespace__().stack([steady, 0 * steady, linear, *learned], axis=1)


def mixed(weights: Weights, parts: Forecasts) -> Moves:
    return (by_axis(weights) * parts).sum(1)


def _farthest(weights: Weights, parts: Forecasts) -> tuple[Any, Any]:
    """The move at the last knot, and how far from it its parts lie."""
    weights, parts = weights[:, -1:], parts[:, :, -1:]
    move = mixed(weights, parts)
    return move[:, 0], mixed(weights, abs(parts - move[:, None]))[:, 0]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Blend:
    weights: Weights
    spread: spread.Spread

    def scale(self, window: Window, parts: Forecasts) -> Float[Any, "windows knots 6 6"]:
        return self.spread.scale(window, *_farthest(self.weights, parts))


def only(name: str, parts: Forecasts) -> Weights:
    weights = np.zeros((*parts.shape[1:3], 2), np.float32)
    weights[PARTS.index(name)] = 1
    return weights


def _nearest_mean(misses: Float[np.ndarray, "parts windows 3"]) -> Float[np.ndarray, " parts"]:
    """The shares with the least mean error, by reweighted least squares."""
    errors = np.linalg.norm(misses, axis=-1).mean(1)
    best = shares = np.eye(len(misses))[errors.argmin()]
    if errors.min() == 0:
        return best
    misses = misses.reshape(len(misses), -1) / errors.min()

    def sizes(shares: np.ndarray) -> np.ndarray:
        miss = (shares @ misses).reshape(-1, 3)
        return np.sqrt(np.einsum("ni,ni->n", miss, miss))

    for _ in range(8):
        trust = np.repeat(1 / (sizes(shares) + 0.02), 3)
        values, vectors = np.linalg.eigh(misses * trust @ misses.T / len(trust))
        # The last row asks for a sum of 1, and scaling the answer makes that exact.
        rows = np.r_[(vectors * np.sqrt(np.maximum(values, 0))).T, np.ones((1, len(values)))]
        shares = nnls(rows, np.eye(len(rows))[-1])[0]
        shares /= shares.sum()
    return shares if sizes(shares).mean() < 1 else best


def best_weights(parts: Forecasts, true: Moves) -> Weights:
    """For each knot and block. They are positive and sum to 1, which leaves little to overfit."""
    misses = (parts - true[:, None]).astype(float).transpose(2, 1, 0, 3)
    shares = [[_nearest_mean(knot[..., block]) for block in BLOCKS] for knot in misses]
    return np.array(shares, np.float32).transpose(2, 0, 1)


def calibrated(weights: Weights, parts: Forecasts, held: Examples) -> Blend:
    """``parts`` are forecasts of ``held`` by the folds that did not learn from it."""
    errors = offsets(mixed(weights, parts), held.moves)
    return Blend(weights, spread.fit(held.window, *_farthest(weights, parts), errors, held.folds))
