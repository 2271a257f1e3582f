"""How far a density of orientations is from uniform."""

import jax
import numpy as np

from manijax.density import Density
from manijax.geometry import SO3


def texture_index(density: Density, *, samples: int = 4096, seed: int = 0) -> float:
    """The mean square of a density on SO(3) in multiples of uniform: 1 for no texture at all.

    It is the mean, over the density's own ``samples``, of π² times the density.
    """
    if density.manifold != SO3() or density.batch_shape:
        raise ValueError(
            f"expected one density on SO3(), got {density.batch_shape} on {density.manifold!r}"
        )
    scores = density.log_prob(density.sample(jax.random.key(seed), (samples,)))
    return float(np.pi**2 * np.exp(np.asarray(scores, float)).mean())
