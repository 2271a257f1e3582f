"""The baseline's uncertainty: a Student-t on the rotation vector of the linear model's error.

Its log-scale on each axis is linear in the logs of the window's mean speed and mean acceleration.
"""

import numpy as np
from jaxtyping import Bool, Float
from scipy import optimize, special, stats

from manijax.forecast.twists import Twists, sizes

# Nine weights, then the log of the degrees of freedom.
Parameters = Float[np.ndarray, " 10"]
Errors = Float[np.ndarray, "windows 3"]


def _design(past: Twists) -> Float[np.ndarray, "windows 3"]:
    turns = [sizes(part)[..., 1] for part in (past, np.diff(past, axis=1))]
    means = [turn.sum(1, float) / max(turn.shape[1], 1) for turn in turns]
    return np.stack([*np.log(np.add(means, 1e-6)), np.ones(len(past))], -1)


def _standard(parameters: Parameters, design: np.ndarray, error: Errors) -> tuple[np.ndarray, ...]:
    """The log-density of the rotation vector, and its squared length in scales."""
    log_scale, freedom = design @ parameters[:9].reshape(3, 3), np.exp(parameters[9])
    log_scale = np.clip(log_scale, -16, 16)
    square = np.sum((error * np.exp(-log_scale)) ** 2, -1)
    constant = special.gammaln((freedom + 3) / 2) - special.gammaln(freedom / 2)
    constant -= 1.5 * np.log(freedom * np.pi)
    return constant - log_scale.sum(-1) - (freedom + 3) / 2 * np.log1p(square / freedom), square


def fit(past: Twists, error: Errors) -> Parameters:
    """By maximum likelihood."""
    design = _design(past)
    start = np.linalg.lstsq(design, np.log(np.abs(error) + 1e-7), rcond=1e-6)[0]
    found = optimize.minimize(
        lambda parameters: -_standard(parameters, design, error)[0].mean(),
        np.append(start, 1.0),
        bounds=[(None, None)] * 9 + [(-1, 5)],
    )
    return found.x.astype(np.float32)


def score(
    parameters: Parameters, past: Twists, error: Errors
) -> tuple[Float[np.ndarray, " windows"], Bool[np.ndarray, " windows"]]:
    """The log-density on SO(3), of volume π², and whether the 90% ellipsoid holds the truth."""
    log_density, square = _standard(parameters.astype(float), _design(past), error)
    log_volume = 2 * np.log(np.sinc(np.linalg.norm(error, axis=-1) / (2 * np.pi))) - np.log(8)
    return log_density - log_volume, square / 3 <= stats.f.ppf(0.9, 3, np.exp(parameters[9]))
