"""Choosing between candidates on validation windows."""

import numpy as np
from jaxtyping import Float

from manijax.forecast.twists import Twists, sizes


def safest(errors: Float[np.ndarray, "candidates windows"], past: Twists, part: int) -> int:
    """The candidate that gains most over the first, in the kind of motion where it gains least.

    New recordings are often calmer or wilder than the training data, so a gain on average is not
    enough. The kinds are the windows' halves by speed, and the fastest tenth. ``part`` is 0 for
    position and 1 for rotation.
    """
    order = np.argsort(sizes(past)[..., part].mean(1))
    kinds = [*np.array_split(order, min(2, len(order))), order[-len(order) // 10 :]]
    means = np.array([errors[:, kind].mean(1) for kind in kinds]) + 1e-30
    return int(np.argmin(np.max(means / means[:, :1], 0)))
