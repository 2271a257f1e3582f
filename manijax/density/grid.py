"""Grids of equal-volume cells on S² and SO(3), for integrals and for IPDF."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from manijax.geometry import quaternion


def _healpix(level: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Heights and longitudes of the HEALPix centres (Górski et al. 2005), ring by ring."""
    if level not in range(most + 1):
        raise ValueError(f"level must be an integer from 0 to {most}, got {level!r}")
    n = 2**level
    ring = np.arange(1, 4 * n)
    quarter = np.minimum(np.minimum(ring, 4 * n - ring), n)
    cap = np.sign(2 * n - ring) * (1 - quarter**2 / (3 * n * n))
    height = np.where(quarter < n, cap, (4 * n - 2 * ring) / (3 * n))
    shift = np.where(quarter < n, 0.5, (ring - n + 1) % 2 / 2)
    longitude = [(np.arange(4 * m) + s) * np.pi / (2 * m) for m, s in zip(quarter, shift)]
    return np.repeat(height, 4 * quarter), np.concatenate(longitude)


def sphere_grid(level: int) -> Float[Array, "n 3"]:
    """The centres of ``12 * 4**level`` cells of equal area."""
    z, longitude = _healpix(level, 10)
    radius = np.sqrt(1 - z * z)
    return jnp.asarray(np.stack([radius * np.cos(longitude), radius * np.sin(longitude), z], -1))


@functools.partial(jax.jit, static_argnames="level")
def rotation_grid(level: int) -> Float[Array, "n 3 3"]:
    """``72 * 8**level`` rotations: HEALPix times a circle (Yershova et al. 2010)."""
    z, longitude = (jnp.asarray(a)[:, None] for a in _healpix(level, 6))
    half = (jnp.arange(6 * 2**level) + 0.5) * (jnp.pi / (6 * 2**level))
    cos = jnp.sqrt((1 + z) / 2)
    sin = jnp.sqrt((1 - z) / 2)
    tilt = sin * jnp.cos(longitude - half), sin * jnp.sin(longitude - half)
    q = jnp.stack([*tilt, cos * jnp.sin(half), cos * jnp.cos(half)], -1)
    return quaternion.to_matrix(q.reshape(-1, 4))
