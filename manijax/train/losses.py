"""Losses in the form that `fit` takes."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

Loss = Callable[[Any, Any, Any], Float[Array, ""]]
_OPTIONS = ("features", "mask", "times", "known")


def _predict(model: Any, *inputs: Any, key: PRNGKeyArray | None, **options: Any) -> Array:
    try:
        return model(*inputs, key=key, **options)
    except TypeError as error:
        # The signature does not tell: `nnx.Sequential` takes any keyword, and hands it on.
        if "unexpected keyword argument 'key'" not in str(error):
            raise
    return model(*inputs, **options)


def _compare(model: Any, predicted: Array, y: Array, scored: Array) -> None:
    if predicted.shape != y.shape:
        raise ValueError(f"the targets must have shape {predicted.shape}, got {y.shape}")
    if hasattr(model, "observe_errors"):
        model.observe_errors(predicted, y, scored)


def mse(
    model: Any, batch: tuple[Array, Array], key: PRNGKeyArray | None = None
) -> Float[Array, ""]:
    """The mean over entries of ``(model(x) - y) ** 2``, for a batch ``(x, y)``.

    A model that takes ``key=`` is given it.
    """
    x, y = batch
    predicted = _predict(model, x, key=key)
    _compare(model, predicted, y, jnp.array(True))
    return jnp.mean(jnp.square(predicted - y))


def geodesic(space: Any, *, squared: bool = False) -> Loss:
    """A loss: the mean of ``space.distance`` from a model's outputs to their targets.

    A batch is ``(x, y)``, or a dict of ``x``, ``y``, and any of the model's ``features``, ``mask``,
    ``times`` and ``known``. Padding and known tokens are not scored, and their targets may hold
    anything. With ``known``, the targets are ``x`` itself unless ``y`` is given.

    Where a token holds several points of ``space``, as a skeleton's holds rotations, the mean is
    over those too.
    """
    if not hasattr(space, "distance"):
        raise TypeError(f"geodesic needs a set with a distance, such as SO3(), got {space!r}")
    return functools.partial(_geodesic, space, squared)


def _geodesic(
    space: Any, squared: bool, model: Any, batch: Any, key: PRNGKeyArray | None = None
) -> Float[Array, ""]:
    if not isinstance(batch, Mapping) and len(batch) == 2:
        batch = {"x": batch[0], "y": batch[1]}
    names = set(batch) if isinstance(batch, Mapping) else set()
    if not ("x" in names and names & {"y", "known"} and names <= {"x", "y", *_OPTIONS}):
        raise ValueError(
            f"a batch must be (x, y), or a dict of x, y and any of {', '.join(_OPTIONS)}, "
            f"got {sorted(names) or type(batch).__name__}"
        )
    options = {name: batch[name] for name in _OPTIONS if batch.get(name) is not None}
    predicted = _predict(model, batch["x"], key=key, **options)
    y = batch.get("y", batch["x"])

    scored = jnp.asarray(options.get("mask", True)) & ~jnp.asarray(options.get("known", False))
    if scored.shape != y.shape[: scored.ndim] or scored.ndim == 1:
        raise ValueError(f"mask and known must have a row for each sequence, got {scored.shape}")
    _compare(model, predicted, y, scored)
    scored = jnp.expand_dims(scored, range(scored.ndim, y.ndim))
    # A NaN that is only masked afterwards would still reach the gradient.
    blank = space.sample(jax.random.key(0)).astype(y.dtype)
    distances = space.distance(jnp.where(scored, predicted, blank), jnp.where(scored, y, blank))
    weights = jnp.broadcast_to(scored, y.shape)[(..., *[0] * len(space.shape))]
    errors = jnp.square(distances) if squared else distances
    return jnp.where(weights, errors, 0).sum() / jnp.maximum(weights.sum(), 1)
