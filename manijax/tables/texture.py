"""How far a density of orientations is from uniform."""

import math

import jax
import numpy as np

from manijax.density import Density, KernelEstimate
from manijax.geometry import SO3

_SAMPLES = 4096


def texture_index(density: Density, *, halfwidth_deg: float = 0.0, seed: int = 0) -> float:
    """The mean square of a density on SO(3) in multiples of uniform: 1 for no texture at all.

    It is estimated from 4,096 samples. The narrow peaks of single grains dominate it on a small
    map, so ``halfwidth_deg`` first blurs the density by a kernel that falls to half at that angle.
    """
    if density.manifold != SO3() or density.batch_shape:
        got = f"batch axes {density.batch_shape} on {density.manifold!r}"
        raise ValueError(f"expected one density on SO3(), got {got}")
    if not 0 <= halfwidth_deg <= 30:
        raise ValueError(f"halfwidth_deg must be from 0 to 30, got {halfwidth_deg}")
    key, other_key = jax.random.split(jax.random.key(seed))
    x = density.sample(key, (_SAMPLES,))
    if halfwidth_deg:
        # The blur acts on both factors of the square, so two variances add.
        width = math.radians(halfwidth_deg) / math.sqrt(math.log(2))
        density = KernelEstimate(density.sample(other_key, (_SAMPLES,)), width, SO3())
    return float(np.pi**2 * np.exp(np.asarray(density.log_prob(x), float)).mean())
