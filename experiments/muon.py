"""The optimiser of the sequence experiments. It needs far fewer steps than Adam does."""

import optax


def muon(steps: int, rate: float, decay: float) -> optax.GradientTransformation:
    """Muon (Jordan et al. 2024) for matrices and Adam for the rest, at a rate that falls to 0."""
    rise = steps // 30 + 1
    ramps = [optax.linear_schedule(0, rate, rise), optax.linear_schedule(rate, 0, steps - rise)]
    schedule = optax.join_schedules(ramps, [rise])
    inner = optax.contrib.muon(schedule, weight_decay=decay, consistent_rms=0.2)
    return optax.chain(optax.clip_by_global_norm(1.0), inner)
