"""Losses in the form that `fit` takes."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray


def mse(
    model: Any, batch: tuple[Array, Array], key: PRNGKeyArray | None = None
) -> Float[Array, ""]:
    """The mean over entries of ``(model(x, key=key) - y) ** 2``, for a batch ``(x, y)``."""
    x, y = batch
    predicted = model(x, key=key)
    if predicted.shape != y.shape:
        raise ValueError(f"the targets must have shape {predicted.shape}, got {y.shape}")
    return jnp.mean(jnp.square(predicted - y))
