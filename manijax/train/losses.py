"""Losses in the form that `fit` takes."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

Loss = Callable[[Any, Any, Any], Float[Array, ""]]


def mse(
    model: Any, batch: tuple[Array, Array], key: PRNGKeyArray | None = None
) -> Float[Array, ""]:
    """The mean over entries of ``(model(x) - y) ** 2``, for a batch ``(x, y)``.

    A model that takes ``key=`` is given it.
    """
    x, y = batch
    try:
        predicted = model(x, key=key)
    except TypeError as error:
        # The signature does not tell: `nnx.Sequential` takes any keyword, and hands it on.
        if "unexpected keyword argument 'key'" not in str(error):
            raise
        predicted = None
    predicted = model(x) if predicted is None else predicted
    if predicted.shape != y.shape:
        raise ValueError(f"the targets must have shape {predicted.shape}, got {y.shape}")
    return jnp.mean(jnp.square(predicted - y))
