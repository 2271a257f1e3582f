"""What the guide learns from: points at every distance from the set, and where each should land.

All points here have zero mean and unit scale.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.spatial import KDTree

from manijax.flow.matching import Layers, perceptron

Rows = Float[np.ndarray, "n d"]
# The least and the most noise, as deviations in each coordinate.
_NOISE = 0.03, 4.0
# The nearest sample is sought among this many.
_CANDIDATES = 4096
# Errors count relative to the step's length, down to a step of this size in each coordinate.
_SHORT = 0.2


def _within(y: Rows, radius: float) -> Rows:
    return y * (radius / np.maximum(np.linalg.norm(y, axis=1, keepdims=True), radius))


def examples(
    samples: Rows,
    flow: Callable[[Rows], Rows],
    tube: float,
    bound: float,
    count: int,
    random: np.random.Generator,
) -> tuple[Rows, Rows]:
    """Points up to ``bound`` from the origin, and the step from each to the set.

    ``flow`` projects points that lie up to ``tube`` from the set.
    """
    x, other = samples[random.integers(len(samples), size=(2, count))]
    # A model that is unsure aims between points of the set, so half of the inputs lie on chords.
    y = x + np.maximum(random.uniform(-0.5, 0.5, (count, 1)), 0) * (other - x)
    noise = np.exp(random.uniform(np.log(_NOISE[0]), np.log(_NOISE[1]), (count, 1)))
    y = _within(y + noise * random.normal(size=x.shape), bound).astype(np.float32)
    known = samples[:_CANDIDATES]
    half_squares = np.sum(known**2, 1) / 2
    found = known[[np.argmax(known @ row - half_squares) for row in y]]
    closer = np.linalg.norm(x - y, axis=1) < np.linalg.norm(found - y, axis=1)
    nearest = np.where(closer[:, None], x, found)
    # The flow fills the gaps between samples, so the guide does not learn to snap to them.
    landed = flow(nearest + _within(y - nearest, tube))
    # It also drifts along the set, which every pass of the guide would repeat. Take that out.
    landed = landed - (flow(landed) - landed)
    # Where parts of the set lie closer together than the tube is wide, it lands between them.
    tree = KDTree(known)
    gaps, which = tree.query(landed)
    astray = gaps > 2 * tree.query(known[which], [min(5, len(known))])[0][:, 0]
    return y, np.where(astray[:, None], nearest, landed) - y


def loss(layers: Layers, batch: tuple[Array, Array], _: PRNGKeyArray | None) -> Float[Array, ""]:
    y, step = batch
    error = jnp.mean(jnp.square(perceptron(layers, y) - step), -1)
    return jnp.mean(error / (jnp.mean(jnp.square(step), -1) + _SHORT**2))
