"""Forecast cones: a density on the sphere around each forecast, and the radius that holds 90%."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Float

from experiments.storms.tracks import HOURS, RADIUS_KM, flatten, frames
from manijax import density, nn, train
from manijax.geometry import Sphere, sphere

# For each window: its features, and at both horizons the forecast and the truth.
Outcomes = tuple[np.ndarray, np.ndarray, np.ndarray]


def _inputs(features: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    offset = flatten(predicted)
    hours = np.broadcast_to(HOURS[:, None], (*offset.shape[:2], 1))
    speed = RADIUS_KM * np.linalg.norm(offset, axis=-1, keepdims=True) / hours
    columns = np.repeat(features[:, None], len(HOURS), 1), np.log(hours), np.log(speed + 5)
    return np.concatenate(columns, -1), frames(offset)


def _rows(outcomes: Outcomes) -> tuple[np.ndarray, ...]:
    features, predicted, true = outcomes
    return tuple(a[np.isfinite(true[..., 0])] for a in (*_inputs(features, predicted), true))


def _misses_km(outcomes: Outcomes) -> Float[np.ndarray, "windows 2"]:
    return RADIUS_KM * np.asarray(sphere.distance(*map(jnp.asarray, outcomes[1:])))


def cones(
    known: Outcomes, valid: Outcomes, test: Outcomes, training: train.Config, samples: int
) -> tuple[Float[np.ndarray, "windows 2"], dict[str, float]]:
    """The test windows' radii in km, and how they do beside one fixed radius for each horizon."""
    rows = _rows(known)
    model = nn.LocalDensity(Sphere(3), nn.Features.of(rows[0]), 0.03, rngs=nnx.Rngs(training.seed))
    config = replace(training, batch_size=256, learning_rate=5e-3)
    model, _ = train.fit(model, nn.LocalDensity.loss, rows, _rows(valid), config)
    around = model(*_inputs(*test[:2]))
    angle = density.credible_radius_deg(around, jax.random.key(0), 0.9, test[1], samples)
    radii = {
        "model": RADIUS_KM * np.radians(np.asarray(angle)),
        "fixed_radius": np.nanquantile(_misses_km(valid), 0.9, 0, keepdims=True),
    }
    misses = _misses_km(test)
    metrics: dict[str, float] = {}
    for name, radius in radii.items():
        inside = np.mean(misses <= radius, 0, where=np.isfinite(misses))
        for hours, share, size in zip(HOURS, inside, radius.mean(0)):
            metrics |= {f"{name}/coverage_90_{hours}h": share, f"{name}/radius_{hours}h_km": size}
    return radii["model"], metrics
