"""Linear maps from past twists to future ones: the baseline, and the model's linear path."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from manijax.forecast.twists import Twists, mirror, sizes

Weights = Float[np.ndarray, "past 6 future 6"]
PENALTIES = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)


def predict(weights: Weights, past: Twists) -> Twists:
    return np.tensordot(past, weights, 2)


def ridge(
    past: Twists, future: Twists, penalty: float, trust: Float[np.ndarray, " windows"] | None = None
) -> Weights:
    """Ridge regression, with translations and rotations each scaled to unit mean square."""
    scale = np.repeat(np.sqrt(np.mean(sizes(past.astype(float)) ** 2, (0, 1)) / 3) + 1e-9, 3)
    x = (past / scale).reshape(len(past), -1)
    weighted = x.T / len(x) if trust is None else x.T * (trust / trust.sum())
    gram = weighted @ x + penalty * np.eye(x.shape[1])
    solution = np.linalg.solve(gram, weighted @ future.reshape(len(x), -1))
    solution = solution.reshape(*past.shape[1:], *future.shape[1:]) / scale[:, None, None]
    return solution.astype(np.float32)


def misses(weights: Weights, past: Twists, future: Twists) -> Float[np.ndarray, "windows 2"]:
    """Position and rotation error, to first order, averaged over the horizon."""
    return sizes(np.cumsum(predict(weights, past) - future, 1)).mean(1)


def robust_ridge(past: Twists, future: Twists, penalty: float) -> Weights:
    """Reweighted toward the least mean error, which is what is scored, from the least squared."""
    weights = ridge(past, future, penalty)
    for _ in range(3):
        miss = misses(weights, past, future)
        trust = 1 / (miss + 0.1 * miss.mean(0) + 1e-30)
        weights = join([ridge(past, future, penalty, column) for column in trust.T])
    return weights


def join(pair: Sequence[Weights]) -> Weights:
    """Translations from the first map, and rotations from the second."""
    return np.concatenate([pair[0][..., :3], pair[1][..., 3:]], -1)


def mirror_axis(weights: Weights, past: Twists, future: Twists) -> int:
    """The body axis across which the motion looks most like its own mirror image."""
    scores = [misses(weights, mirror(past, k), mirror(future, k)).mean(0) for k in range(3)]
    return int(np.argmin(np.log(np.add(scores, 1e-30)).sum(1)))
