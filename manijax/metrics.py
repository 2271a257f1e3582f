"""How far predicted rotations are from true ones, in degrees."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from manijax._core.arrays import expect
from manijax.geometry import SO3, so3
from manijax.geometry.protocols import Scalars
from manijax.geometry.symmetry import Symmetry

__all__ = ["accuracy", "error_deg", "spread_deg"]

Rotations = Float[Array, "*batch 3 3"]
Symmetries = Symmetry | Float[Array, "k 3 3"] | None
# How far from orthonormal a rotation may be. Rounding to bfloat16 costs 0.012 at most.
_TOLERANCE = 0.02


def _is_rotation(r: Rotations) -> Bool[Array, "*batch"]:
    return SO3().violation(r.astype(jnp.promote_types(r.dtype, jnp.float32))) < _TOLERANCE


@jax.jit
def error_deg(predicted: Rotations, true: Rotations, symmetries: Symmetries = None) -> Scalars:
    """The geodesic error; or the least to any ``true @ s``, for the body's ``symmetries`` s.

    A prediction that is no rotation gets 180, the worst there is: `so3.project` it first if it is
    only meant to be near one. The error is NaN if the prediction is not finite, or if ``true`` or
    one of the symmetries is no rotation.
    """
    expect((3, 3), predicted=predicted, true=true)
    defined = _is_rotation(true) & jnp.isfinite(predicted).all((-2, -1))
    if symmetries is None:
        angle = so3.distance(predicted, true)
    else:
        symmetry = Symmetry.of(symmetries)
        defined &= _is_rotation(jnp.asarray(symmetry.turns)).all()
        angle = symmetry.distance(true, predicted)
    return jnp.where(defined, jnp.where(_is_rotation(predicted), jnp.degrees(angle), 180), jnp.nan)


@jax.jit
def accuracy(
    predicted: Rotations, true: Rotations, threshold_deg: ArrayLike, symmetries: Symmetries = None
) -> Float[Array, ""]:
    """The share of predictions within the threshold. What is no rotation counts as a miss."""
    near = error_deg(predicted, true, symmetries) <= threshold_deg
    return jnp.mean(near & _is_rotation(predicted))


@jax.jit
def spread_deg(
    samples: Float[Array, "n *batch 3 3"], true: Rotations, symmetries: Symmetries = None
) -> Scalars:
    """A distribution's expected error (Murphy et al. 2021), from its samples on a first axis."""
    return error_deg(samples, true, symmetries).mean(0)
