"""Checks of the points and the weights that a user gives to a fit."""

import functools
import logging
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, ArrayLike, Int

from manijax._core.batches import in_batches
from manijax.density.estimators import scales
from manijax.density.estimators.resampling import Weights
from manijax.geometry import SO3, Sphere, coordinates_of
from manijax.geometry.coordinates.protocol import HostPoints

_POINT_NAMES = {Sphere: "a unit vector", SO3: "a rotation"}


@functools.partial(jax.jit, static_argnums=0)
def _violation(space: Any, x: Array) -> Array:
    return space.violation(x)


def _look_like_degrees(space: Any, x: HostPoints) -> bool:
    some = np.nan_to_num(x[:: len(x) // 1000 + 1], posinf=0, neginf=0)
    angles = [block.written for block in scales.blocks_of(space, some) if block.is_round]
    return any(np.abs(own).sum() > 2 * np.pi * own.size for own in angles)


def points_on(space: Any, points: ArrayLike) -> HostPoints:
    """In float32, if each finite one is on the set."""
    x = np.asarray(points, np.float32)
    if x.shape[1:] != coordinates_of(space).shape:
        raise ValueError(f"points must have shape (n, *{space.shape}), got {x.shape}")
    faults = in_batches(functools.partial(_violation, space), x, size=4096)
    bad = np.isfinite(faults) & (faults > 0.05)
    if bad.any():
        kind = _POINT_NAMES.get(type(space), f"on {space!r}")
        raise ValueError(f"point {bad.argmax()} is not {kind}")
    if _look_like_degrees(space, x):
        message = "the angles were taken as radians, but their mean size is past 2π, like degrees"
        logging.getLogger("manijax").warning(message)
    return x


def finite_points_on(space: Any, points: ArrayLike) -> HostPoints:
    x = points_on(space, points)
    bad = ~np.isfinite(x).all(tuple(range(1, x.ndim)))
    if bad.any():
        raise ValueError(f"point {bad.argmax()} is not finite")
    return x


def row_weights(weights: ArrayLike | None, count: int) -> Weights:
    """With 1 as the largest. Those too small to matter are 0."""
    found = np.ones(count) if weights is None else np.asarray(weights, float)
    if found.shape != (count,):
        raise ValueError(f"give a weight for each of {count} rows, got shape {found.shape}")
    bad = ~(np.isfinite(found) & (found >= 0))
    if bad.any():
        row = bad.argmax()
        raise ValueError(f"a weight must be finite and not negative, got {found[row]} in row {row}")
    found = found / (found.max(initial=0) or 1)
    return np.where(found > 1e-12, found, 0)


def row_groups(groups: ArrayLike, count: int) -> Int[np.ndarray, " n"]:
    """Numbered from 0."""
    found = np.asarray(groups)
    if found.shape != (count,):
        raise ValueError(f"give a group for each of {count} rows, got shape {found.shape}")
    codes, _ = pd.factorize(found)
    if (codes < 0).any():
        raise ValueError(f"row {codes.argmin()} has no group")
    return codes
