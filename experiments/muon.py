"""The optimiser of the transformers in the experiments. It needs far fewer steps than Adam does."""

import math

import jax
import optax


def muon(
    steps: int, rate: float, decay: float, widest: float = math.inf
) -> optax.GradientTransformation:
    """Muon (Jordan et al. 2024) for matrices and Adam for the rest, at a rate that falls to 0.

    A matrix with a side over ``widest``, such as a density's output layer, is left to Adam.
    """
    rise = steps // 30 + 1
    ramps = [optax.linear_schedule(0, rate, rise), optax.linear_schedule(rate, 0, steps - rise)]

    def axes(weights: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
        is_served = weights.ndim == 2 and max(weights.shape) <= widest
        return optax.contrib.MuonDimensionNumbers() if is_served else None

    inner = optax.contrib.muon(
        optax.join_schedules(ramps, [rise]),
        weight_decay=decay,
        consistent_rms=0.2,
        muon_weight_dimension_numbers=lambda params: jax.tree.map(axes, params),
    )
    return optax.chain(optax.clip_by_global_norm(1.0), inner)
