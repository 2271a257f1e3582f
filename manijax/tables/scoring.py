"""Rows through a compiled function, in batches of one size, so that no length compiles anew."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

BATCH = 128


def in_batches(function: Callable[..., Any], *arrays: Any, size: int = BATCH) -> np.ndarray:
    """``function`` of each batch of the arrays' rows, joined. The last batch is padded."""
    count = len(arrays[0])
    batches = (np.arange(start, start + size) % count for start in range(0, count, size))
    found = [
        np.asarray(function(*(a if a is None else a[rows] for a in arrays))) for rows in batches
    ]
    return np.concatenate(found)[:count] if found else np.zeros(0)


@jax.jit
def row_scores(model: Any, x: Array, context: Array | None) -> Float[Array, " n"]:
    return model(context).log_prob(x)
