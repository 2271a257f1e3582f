"""How far predicted rotations are from true ones, in degrees."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from manijax._core.arrays import expect, matmul
from manijax.geometry import so3
from manijax.geometry.protocols import Scalars

__all__ = ["accuracy", "error_deg", "spread_deg"]

Rotations = Float[Array, "*batch 3 3"]
Symmetries = Float[Array, "k 3 3"] | None


@jax.jit
def error_deg(predicted: Rotations, true: Rotations, symmetries: Symmetries = None) -> Scalars:
    """The geodesic error; or the least to any ``true @ s``, for the body's ``symmetries`` s."""
    expect((3, 3), predicted=predicted, true=true)
    if symmetries is None:
        return jnp.degrees(so3.distance(predicted, true))
    expect(("k", 3, 3), symmetries=symmetries)
    alike = matmul(true[..., None, :, :], symmetries)
    return jnp.degrees(so3.distance(predicted[..., None, :, :], alike).min(-1))


@jax.jit
def accuracy(
    predicted: Rotations, true: Rotations, threshold_deg: ArrayLike, symmetries: Symmetries = None
) -> Float[Array, ""]:
    """The share of predictions within the threshold. A NaN counts as a miss."""
    return jnp.mean(error_deg(predicted, true, symmetries) <= threshold_deg)


@jax.jit
def spread_deg(
    samples: Float[Array, "n *batch 3 3"], true: Rotations, symmetries: Symmetries = None
) -> Scalars:
    """A distribution's expected error (Murphy et al. 2021), from its samples on a first axis."""
    return error_deg(samples, true, symmetries).mean(0)
