"""Ridge regression, with the penalty that does best on validation data."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

Inputs = Float[np.ndarray, "n inputs"]
Outputs = Float[np.ndarray, "n outputs"]


def fit_ridge(
    x: Inputs,
    y: Outputs,
    valid_x: Inputs,
    valid_y: Outputs,
    weights: Float[np.ndarray, " n"] | None = None,
) -> Callable[[Inputs], Outputs]:
    """The inputs are standardised, and the penalty is chosen by the mean absolute error."""
    shares = np.full(len(x), 1 / len(x)) if weights is None else weights / weights.sum()
    mean = shares @ x
    # A column that holds only rounding must not be magnified.
    scale = np.maximum(x.std(0, dtype=float), 1e-4)
    z = (x - mean) / scale
    weighted = z.T * shares
    variances, axes = np.linalg.eigh(weighted @ z)
    overlaps = axes.T @ (weighted @ y)
    middle = shares @ y

    def solved(penalty: float) -> Callable[[Inputs], Outputs]:
        slopes = axes @ (overlaps / (variances[:, None] + penalty))
        return lambda x: middle + (x - mean) / scale @ slopes

    fits = map(solved, np.geomspace(1e-6, 1, 7))
    return min(fits, key=lambda fit: np.abs(fit(valid_x) - valid_y).mean())
