"""A method is a weighted mean of the parts' forecasts, with an error model around it.

A baseline is a blend of one part, so it is calibrated and scored by the same code as the model.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float

from manijax.forecast.constant_velocity import ConstantVelocity
from manijax.forecast.error_model import ErrorModel, Sizes, sizes_of
from manijax.forecast.network import Network
from manijax.forecast.relative_poses import BLOCKS, RelativePoses, by_axis
from manijax.forecast.ridge import Ridge
from manijax.forecast.windows import Window

BASELINES = ("persistence", "constant_velocity", "linear")
# In this order. The last two are the network's, where there is one.
PARTS = ("constant_velocity", "persistence", "linear", "network", "corrected_linear")
Forecasts = Float[Any, "windows parts knots 6"]
Weights = Float[Any, "parts knots 2"]


def in_order(
    constant: RelativePoses, linear: RelativePoses, heads: Float[Any, "windows 2 knots 6"] | None
) -> list[RelativePoses]:
    """The forecast of each of `PARTS`."""
    learned = [] if heads is None else [heads[:, 0], linear + heads[:, 1]]
    return [constant, 0 * constant, linear, *learned]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Parts:
    constant_velocity: ConstantVelocity
    ridge: Ridge
    network: Network | None

    @property
    def knots(self) -> Float[Any, " knots"]:
        """The seconds ahead that each part predicts."""
        return self.constant_velocity.knots

    def __call__(self, window: Window) -> Forecasts:
        """Each is the mean over the folds."""
        heads = None if self.network is None else self.network(window).mean(1)
        linear = self.ridge(window).mean(1)
        return jnp.stack(in_order(self.constant_velocity(window), linear, heads), 1)


def mixed(weights: Weights, forecasts: Forecasts) -> RelativePoses:
    return (by_axis(weights) * forecasts).sum(1)


def error_sizes(weights: Weights, window: Window, forecasts: Forecasts) -> Sizes:
    """What a blend's errors grow with."""
    farthest = mixed(weights[:, -1:], forecasts[:, :, -1:])
    disagreement = mixed(weights[:, -1:], jnp.abs(forecasts[:, :, -1:] - farthest[:, None]))
    return sizes_of(window, farthest[:, 0], disagreement[:, 0])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Blend:
    weights: Weights
    errors: ErrorModel

    def scale(self, window: Window, forecasts: Forecasts) -> Float[Array, "windows knots 6 6"]:
        return self.errors.scale(error_sizes(self.weights, window, forecasts))


def only(name: str, forecasts: Forecasts) -> Weights:
    weights = np.zeros((*forecasts.shape[1:3], 2), np.float32)
    weights[PARTS.index(name)] = 1
    return weights


def _least_mean_error(misses: Float[np.ndarray, "parts windows 3"]) -> Float[np.ndarray, " parts"]:
    """The shares with the least mean error, by reweighted least squares."""
    errors = np.linalg.norm(misses, axis=-1).mean(1)
    best_alone = np.eye(len(misses))[errors.argmin()]
    if errors.min() == 0:
        return best_alone
    misses = misses.reshape(len(misses), -1) / errors.min()

    def sizes(shares: Float[np.ndarray, " parts"]) -> Float[np.ndarray, " windows"]:
        miss = (shares @ misses).reshape(-1, 3)
        return np.sqrt(np.einsum("ni,ni->n", miss, miss))

    shares = best_alone
    for _ in range(8):
        weights = np.repeat(1 / (sizes(shares) + 0.02), 3)
        values, vectors = np.linalg.eigh(misses * weights @ misses.T / len(weights))
        # The last row asks for a sum of 1, and scaling the answer makes that exact.
        rows = np.r_[(vectors * np.sqrt(np.maximum(values, 0))).T, np.ones((1, len(values)))]
        shares, _ = scipy.optimize.nnls(rows, np.eye(len(rows))[-1])
        shares /= shares.sum()
    return shares if sizes(shares).mean() < 1 else best_alone


def best_weights(forecasts: Forecasts, targets: RelativePoses) -> Weights:
    """For each knot and block. They are positive and sum to 1, which leaves little to overfit."""
    misses = (forecasts - targets[:, None]).astype(float).transpose(2, 1, 0, 3)
    shares = [[_least_mean_error(knot[..., block]) for block in BLOCKS] for knot in misses]
    return np.array(shares, np.float32).transpose(2, 0, 1)
