"""Ridge regression, with the penalty that does best on validation data."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

Inputs = Float[np.ndarray, "n inputs"]
Outputs = Float[np.ndarray, "n outputs"]


def fit_ridge(
    x: Inputs, y: Outputs, valid_x: Inputs, valid_y: Outputs
) -> Callable[[Inputs], Outputs]:
    """The inputs are standardised, and the penalty is chosen by the mean absolute error."""
    mean = x.mean(0, dtype=float)
    # A column that holds only rounding must not be magnified.
    scale = np.maximum(x.std(0, dtype=float), 1e-4)
    z = (x - mean) / scale
    variances, axes = np.linalg.eigh(z.T @ z / len(z))
    overlaps = axes.T @ (z.T @ y) / len(z)
    middle = y.mean(0)

    def solved(penalty: float) -> Callable[[Inputs], Outputs]:
        weights = axes @ (overlaps / (variances[:, None] + penalty))
        return lambda x: middle + (x - mean) / scale @ weights

    fits = map(solved, np.geomspace(1e-6, 1, 7))
    return min(fits, key=lambda fit: np.abs(fit(valid_x) - valid_y).mean())
