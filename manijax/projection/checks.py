"""Judging a learned projection by its samples, which are all that is known of its set."""

import dataclasses
import warnings

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from manijax.flow import LearnedProjection
from manijax.projection.guide import Rows

# Landing this far beyond the samples, as a share of their radius, is worth a warning.
_STRAY = 0.003
# A sample should stay. It is lost if it moves by this share of the radius, and so is a coordinate
# that moves by this share of its own deviation.
_LOST = 0.3
# A coordinate that varies by less than this share of the scale is constant but for rounding.
_CONSTANT = 1e-5


@jax.jit
def _landing(
    p: LearnedProjection, y: Float[Array, "n d"]
) -> tuple[Float[Array, "n d"], Float[Array, " n"]]:
    landed = p._land(y)
    return landed - y, p._beyond(landed)


def checked(p: LearnedProjection, held_out: Rows, samples: Rows) -> LearnedProjection:
    """``p``, with an ``error`` that covers what it misses. The worst flaw gives a warning."""
    count, size = held_out.shape
    random = np.random.default_rng(0)
    other = samples[random.integers(len(samples), size=count)]
    shares = np.maximum(random.uniform(-0.5, 0.5, (count, 1)), 0).astype(np.float32)
    stray = np.asarray(_landing(p, held_out + shares * (other - held_out))[1]).mean()
    rounding = np.linalg.norm(np.spacing(np.asarray(p.centre))) / 4 / float(p.scale)

    chunks = np.resize(samples, (-(-len(samples) // count), count, size))
    moves = np.concatenate([_landing(p, chunk)[0] for chunk in chunks])[: len(samples)]
    lost = np.sum(np.mean(moves**2, 1) > _LOST**2)
    deviations = samples.std(0, dtype=float)
    blurred = (np.mean(moves**2, 0) > (_LOST * deviations) ** 2) & (deviations > _CONSTANT)

    flaw = None
    if rounding > _STRAY * size**0.5:
        flaw = (
            f"is rounded by about {rounding * p.scale:.2g}, as its samples lie far from the origin "
            "for their size: subtract their mean first"
        )
    elif stray > _STRAY * size**0.5:
        flaw = (
            f"lands off its samples, by {stray / size**0.5:.2g} of their radius or more on "
            f"average. If the set has fine parts, give a noise below {p.noise:.2g}; or else train "
            "for longer"
        )
    elif lost:
        flaw = (
            f"moves {lost} of its own samples far away. Unless they are outliers, their part of "
            "the set is too rare to learn: give more samples of it, or repeat them"
        )
    elif blurred.any():
        flaw = (
            f"loses the detail of coordinates {np.flatnonzero(blurred).tolist()}, which vary far "
            "less than the others: scale all coordinates alike"
        )
    if flaw:
        warnings.warn(f"the learned projection {flaw}", stacklevel=3)
    return dataclasses.replace(p, error=jnp.maximum(p.error, p.scale * max(stray, rounding)))
