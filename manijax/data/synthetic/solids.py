"""Five plain solids with many symmetries, after the SYMSOL benchmark (Murphy et al. 2021).

A pose takes the body to a camera whose x is right, y down and z forward, as for photographs.
"""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from manijax.data.synthetic.render import Images, Lane, Rotations, Vector, cast, slab

Solid = Literal["tetrahedron", "cube", "icosahedron", "cone", "cylinder"]
# As `manijax pose fit --symmetry` names them.
SYMMETRIES: dict[Solid, str] = {
    "tetrahedron": "T",
    "cube": "O",
    "icosahedron": "I",
    "cone": "Cinf",
    "cylinder": "Dinf",
}
_GOLDEN = (1 + 5**0.5) / 2
_CORNERS = [(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)]
_BETWEEN = [np.roll([0, _GOLDEN, s / _GOLDEN], k) for k in range(3) for s in (1, -1)]
# The faces' normals, and how far each face and its opposite lie from the centre.
_FACES = {
    "tetrahedron": (np.array(_CORNERS) / 3**0.5, 0.577, 2.0),
    "cube": (np.eye(3), 1.0, 1.0),
    "icosahedron": (np.array([*_CORNERS, *_BETWEEN]) / 3**0.5, 1.376, 1.376),
}
_LIGHT = np.array([-0.48, -0.6, -0.64], np.float32)


def _dot(a: Vector | Float[np.ndarray, " 3"], b: Vector) -> Lane:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _polyhedron(name: str, light: Vector, origin: Vector, direction: Vector) -> Lane:
    normals, front, back = _FACES[name]
    enter = second = jnp.full_like(direction[0], -jnp.inf)
    leave = -enter
    lit = jnp.zeros_like(enter)
    for normal in normals.tolist():
        speed = _dot(normal, direction)
        near, far = slab(_dot(normal, origin) - (front - back) / 2, speed, (front + back) / 2)
        lit = jnp.where(near > enter, -jnp.sign(speed) * _dot(normal, light), lit)
        second = jnp.maximum(second, jnp.minimum(enter, near))
        enter = jnp.maximum(enter, near)
        leave = jnp.minimum(leave, far)
    # A ray that crosses two faces' planes almost at once is at an edge.
    grey = (0.6 + 0.4 * lit) * jnp.clip(0.3 + 5 * (enter - second), 0, 1)
    return jnp.where(enter < leave, grey, 0)


def _round(slope: float, light: Vector, origin: Vector, direction: Vector) -> Lane:
    """Between z = ±1.2, with the radius ``1 - slope * (z + 0.8)``."""
    ox, oy, oz = origin
    dx, dy, dz = direction
    radius = 1 - slope * (oz + 0.8)
    growth = -slope * dz
    a = dx * dx + dy * dy - growth**2
    b = ox * dx + oy * dy - radius * growth
    gap = b * b - a * (ox * ox + oy * oy - radius**2)
    side = (-b - jnp.sqrt(jnp.maximum(gap, 0))) / jnp.where(jnp.abs(a) < 1e-9, 1e-9, a)
    x, y, z = (o + side * d for o, d in zip(origin, direction))
    outward = (x, y, slope * (radius + side * growth))
    lit = _dot(outward, light) * jax.lax.rsqrt(_dot(outward, outward) + 1e-12)
    cap = slab(oz, dz, 1.2)[0]
    on_cap = jnp.hypot(ox + cap * dx, oy + cap * dy) < radius + cap * growth
    on_cap &= jnp.abs(oz) > 1.2
    lit = jnp.where(on_cap, jnp.sign(oz) * light[2], lit)
    return jnp.where(on_cap | (gap > 0) & (jnp.abs(z) < 1.2), 0.6 + 0.4 * lit, 0)


@functools.partial(jax.jit, static_argnames=("name", "size", "rays"))
def render_solid(name: Solid, r: Rotations, size: int = 32, rays: int = 2) -> Images:
    """A grey solid on black, lit from the upper left."""
    light = [_dot(_LIGHT, [r[..., i, j, None, None] for i in range(3)]) for j in range(3)]
    if name in _FACES:
        shade = functools.partial(_polyhedron, name, light)
    else:
        shade = functools.partial(_round, {"cone": 0.5, "cylinder": 0.0}[name], light)
    # Fused with the mean, the rays would be cast one at a time, and ten times as slowly.
    fine = cast(shade, r * jnp.array([[1], [-1], [-1]], r.dtype), size * rays, 1)
    fine = jax.lax.optimization_barrier(fine)
    return sum(fine[..., i::rays, j::rays, :] for i, j in np.ndindex(rays, rays)) / rays**2  # type: ignore[return-value]
