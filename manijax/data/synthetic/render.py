"""A die and a cylinder, ray-cast in JAX: images of known poses, with no download and no OpenGL.

The camera is on the z axis, 8 units from the body, with x to the right and y up. Images are grey
levels in [0, 1] on black, of shape (size, size, 1). Each pixel is the mean of ``rays²`` rays.
"""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from manijax._core.arrays import at_least, expect

# One number for each ray, and three of those.
Lane = Float[Array, "*batch rows columns"]
Vector = Sequence[Lane]
Rotations = Float[Array, "*batch 3 3"]
Images = Float[Array, "*batch size size 1"]

_DISTANCE = 8.0
# Wide enough for the die's corners, at √3 from its centre.
_HALF_VIEW = 0.225


def cast(shade: Callable[[Vector, Vector], Lane], r: Rotations, size: int, rays: int) -> Images:
    """``shade(origin, direction)`` gives the grey that each ray meets, in the body's frame."""
    expect((3, 3), r=r)
    at_least(1, size=size, rays=rays)
    r = jnp.asarray(r)
    r = r.astype(jnp.promote_types(r.dtype, jnp.float32))[..., None, None]
    n = size * rays
    across = (2 * jnp.arange(n, dtype=r.dtype) + 1 - n) * (_HALF_VIEW / n)
    right, up, back = ([r[..., i, j, :, :] for j in range(3)] for i in range(3))
    direction = [a * across - b * across[:, None] - c for a, b, c in zip(right, up, back)]
    fine = shade([_DISTANCE * c for c in back], direction)
    fine = jnp.where(jnp.isfinite(r).all((-4, -3)), fine, jnp.nan)
    lines = functools.reduce(jnp.add, (fine[..., k::rays, :] for k in range(rays)))
    total = functools.reduce(jnp.add, (lines[..., k::rays] for k in range(rays)))
    return total[..., None] / rays**2


def slab(origin: Lane, direction: Lane, half: float) -> tuple[Lane, Lane]:
    """When a ray enters and leaves ``|x| < half``."""
    inverse = 1 / jnp.where(jnp.abs(direction) < 1e-9, 1e-9, direction)
    return -origin * inverse - half * jnp.abs(inverse), -origin * inverse + half * jnp.abs(inverse)


def _die(origin: Vector, direction: Vector) -> Lane:
    (ex, ey, ez), leaves = zip(*(slab(o, d, 1.0) for o, d in zip(origin, direction)))
    enter = jnp.maximum(jnp.maximum(ex, ey), ez)
    x, y, z = (o + enter * d for o, d in zip(origin, direction))
    on_x = (ex >= ey) & (ex >= ez)
    on_y = ey >= ez

    def by_face(first: Lane, second: Lane, third: Lane) -> Lane:
        return jnp.where(on_x, first, jnp.where(on_y, second, third))

    u = by_face(y, z, x)
    v = by_face(z, x, y)
    # Faces +x, +y and +z show 3, 1 and 5, and opposite faces add up to 7.
    pips = by_face(*(jnp.where(p > 0, n, 7 - n) for p, n in ((x, 3), (y, 1), (z, 5))))
    a = jnp.abs(u)
    b = jnp.abs(v)
    outer_u = jnp.abs(a - 0.52) < 0.18
    outer_v = jnp.abs(b - 0.52) < 0.18
    dark = (a < 0.18) & (b < 0.18) & (pips % 2 == 1)
    dark |= outer_u & outer_v & ((pips >= 4) | (pips >= 2) & (u * v > 0))
    dark |= outer_u & (b < 0.18) & (pips == 6)
    grey = jnp.where(dark, 0.1, jnp.where(jnp.maximum(a, b) > 0.9, 0.5, jnp.ones_like(a)))
    return jnp.where(enter < functools.reduce(jnp.minimum, leaves), grey, 0)


def _cylinder(origin: Vector, direction: Vector) -> Lane:
    ox, oy, oz = origin
    dx, dy, dz = direction
    speed = jnp.maximum(dx * dx + dy * dy, 1e-12)
    gap = speed - jnp.square(ox * dy - oy * dx)
    middle = -(ox * dx + oy * dy) / speed
    half = jnp.sqrt(jnp.maximum(gap, 0)) / speed
    cap_in, cap_out = slab(oz, dz, 1.3)
    hit = (gap > 0) & (jnp.maximum(middle - half, cap_in) < jnp.minimum(middle + half, cap_out))
    return jnp.where(hit, jnp.where(cap_in > middle - half, 1, jnp.full_like(gap, 0.5)), 0)


@functools.partial(jax.jit, static_argnames=("size", "rays"))
def render_die(r: Rotations, size: int = 32, rays: int = 3) -> Images:
    """A white die of side 2, with dark square pips and grey edges. The identity shows the five."""
    return cast(_die, r, size, rays)


@functools.partial(jax.jit, static_argnames=("size", "rays"))
def render_cylinder(r: Rotations, size: int = 32, rays: int = 3) -> Images:
    """A grey cylinder with white ends, of radius 1 and length 2.6, along the body's z axis."""
    return cast(_cylinder, r, size, rays)
