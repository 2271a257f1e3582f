"""Fewer rows that stand for many weighted ones."""

import numpy as np
from jaxtyping import Float, Int

Weights = Float[np.ndarray, " n"]
Rows = Int[np.ndarray, " m"]


def nearest_power_of_2(count: float) -> int:
    """By ratio. Programs that are sized by this serve tables of many lengths."""
    return 2 ** round(np.log2(count))


def effective_counts(weights: Weights) -> Weights:
    """The weights, scaled to add up to the number of equal rows that they are worth (Kish)."""
    return weights * (weights.sum() / np.square(weights).sum())


def thinned(
    weights: Weights, count: int, rng: np.random.Generator, claims: Weights | None = None
) -> tuple[Rows, Float[np.ndarray, " m"]]:
    """``count`` rows at most, with weights that keep every sum's expectation.

    A row's chance follows its claim, by default its weight, and the largest are certain
    (Fearnhead and Clifford 2003).
    """
    claims = weights if claims is None else claims
    rows = np.flatnonzero(claims > 0)
    if len(rows) <= count:
        return rows, weights[rows]
    rising = np.sort(claims[rows])
    # If the k largest are certain, the rest share what is left.
    factor = np.max((count - np.arange(count)) / np.cumsum(rising)[::-1][:count])
    chances = np.minimum(factor * claims, 1)
    # In a table's own order, even steps could fall in step with a period of its rows.
    order = rng.permutation(len(chances))
    ends = np.floor(np.cumsum(chances[order]) + rng.random())
    rows = np.sort(order[np.diff(ends, prepend=0) > 0])[:count]
    return rows, weights[rows] / chances[rows]


def by_weight(weights: Weights, count: int, rng: np.random.Generator) -> Rows:
    """``count`` rows in a random order, each as often as its weight says, to the nearest one."""
    order = rng.permutation(len(weights))
    ends = np.cumsum(weights[order], dtype=float)
    return order[np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count)]
