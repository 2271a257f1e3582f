"""Tumbling rigid bodies, for the demo."""

import numpy as np
from jaxtyping import Float
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

from manijax.data.trajectory import Trajectory, rigid

INERTIA = np.array([1.0, 2.0, 2.8])
# The tracked marker sits away from the centre of mass, so its path loops.
_MARKER = np.array([0.3, 0.2, 0.1])


def _euler(_: float, state: Float[np.ndarray, " 7"]) -> list[float]:
    x, y, z, w, p, q, r = state
    a, b, c = INERTIA
    turn = [w * p + y * r - z * q, w * q + z * p - x * r, w * r + x * q - y * p]
    spin = [(b - c) * q * r / a, (c - a) * r * p / b, (a - b) * p * q / c]
    return [*(v / 2 for v in turn), -(x * p + y * q + z * r) / 2, *spin]


def tumbling_body(seed: int, *, seconds: float = 10.0, rate: float = 10.0) -> Trajectory:
    """A free rigid body with three unequal moments of inertia, by Euler's equations.

    The seed draws its orientation, its drift, and a spin of 1 to 3 rad/s.
    """
    random = np.random.default_rng(seed)
    spin = random.normal(size=3)
    spin *= random.uniform(1, 3) / np.linalg.norm(spin)
    start = np.concatenate([Rotation.random(rng=random).as_quat(), spin])
    times = np.arange(round(seconds * rate) + 1) / rate
    path = solve_ivp(_euler, (0, times[-1]), start, "DOP853", times, rtol=1e-9, atol=1e-9)
    rotation = Rotation.from_quat(path.y[:4].T).as_matrix()
    position = times[:, None] * random.normal(size=3) * 0.3 + rotation @ _MARKER
    return Trajectory(times, rigid(rotation, position), f"body {seed}")
