"""The two dynamical systems of the paper's Appendix B, as pairs of start and end points."""

import functools
from pathlib import Path
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.integrate import solve_ivp
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from manijax import flow
from manijax.geometry import SO3, Sphere

System = Literal["sphere", "so3"]
MANIFOLDS: dict[str, Sphere | SO3] = {"sphere": Sphere(3), "so3": SO3()}
# The paper gives no horizon. These are the ones in its authors' later code.
HORIZONS = {"sphere": 2.0, "so3": 10.0}

Pairs = tuple[np.ndarray, np.ndarray]


class Splits(NamedTuple):
    """Each point is a sequence of one token."""

    train: Pairs
    valid: Pairs
    test: Pairs


def sphere_field(coefficients: Float[Array, " 4"], p: Float[Array, "n 3"]) -> Float[Array, "n 3"]:
    """The unit field along ``a ∂θ + b ∂φ``, written without angles."""
    a0, a1, b0, b1 = coefficients
    x, y, z = p.T
    radius = jnp.maximum(jnp.hypot(x, y), 1e-12)
    cos = x / radius
    sin = y / radius
    a = a0 * x + a1 * (2 * z * z - 1)
    b = b0 * z * sin + 2 * b1 * sin * cos
    v = jnp.stack([a * z * cos - b * sin, a * z * sin + b * cos, -a * radius], -1)
    return v / jnp.maximum(jnp.hypot(a, b), 1e-12)[:, None]


@functools.partial(jax.jit, static_argnums=2)
def _advect(coefficients: Array, start: Array, horizon: float) -> Array:
    # The field jumps at its sinks, where an adaptive solver stalls. A fixed step ends within
    # one step, 0.001, of them.
    return flow.solve(
        lambda p, _: sphere_field(coefficients, p),
        start,
        Sphere(3),
        t1=horizon,
        steps=round(1000 * horizon),
    )


def sphere_flow(coefficients: np.ndarray, start: np.ndarray, horizon: float) -> np.ndarray:
    with jax.enable_x64():
        return np.asarray(_advect(coefficients, start, horizon))


def so3_angles(start: Float[np.ndarray, "n 3 3"], horizon: float) -> Float[np.ndarray, " n"]:
    """The field always turns about (1, 1, 1), so one scalar equation gives the angle turned."""
    q = Rotation.from_matrix(start).as_quat()
    along = q[:, :3].sum(1) / np.sqrt(3)
    w = q[:, 3]

    def rate(_: float, angle: np.ndarray) -> np.ndarray:
        trace = 4 * (w * np.cos(angle / 2) - along * np.sin(angle / 2)) ** 2 - 1
        return np.sqrt(3) * (trace**2 - 2 * trace + 3)

    return solve_ivp(rate, (0, horizon), 0 * w, "DOP853", [horizon], rtol=1e-11, atol=1e-11).y[:, 0]


def so3_flow(start: Float[np.ndarray, "n 3 3"], horizon: float) -> Float[np.ndarray, "n 3 3"]:
    turn = so3_angles(start, horizon)[:, None] * np.ones(3) / np.sqrt(3)
    return Rotation.from_rotvec(turn).as_matrix() @ start


@functools.cache
def data_set(system: System, number: int, horizon: float, sizes: tuple[int, int, int]) -> Splits:
    """``number`` draws the start points and, on the sphere, the field."""
    random = np.random.default_rng(number)
    if system == "sphere":
        coefficients = random.uniform(-1, 1, 4)
        start = random.normal(size=(sum(sizes), 3))
        start /= np.linalg.norm(start, axis=1, keepdims=True)
        end = sphere_flow(coefficients, start, horizon)
    else:
        start = Rotation.random(sum(sizes), rng=random).as_matrix()
        end = so3_flow(start, horizon)
    x, y = (np.split(a[:, None].astype(np.float32), np.cumsum(sizes)[:2]) for a in (start, end))
    return Splits(*zip(x, y))


def authors_pairs(data: Path, system: System, exact: bool = False) -> Splits:
    """The pairs of the paper's follow-up (arXiv 2602.03082), or with ``exact`` labels on SO(3)."""
    arrays = np.load(data / "pairs" / f"{system}_pairs.npz")
    shape = MANIFOLDS[system].shape
    x, y = (
        [arrays[f"{side}_{split}"].reshape(-1, 1, *shape) for split in ("train", "val", "test")]
        for side in "xy"
    )
    if exact and system == "so3":
        y = [so3_flow(a[:, 0].astype(float), HORIZONS[system])[:, None].astype(a.dtype) for a in x]
    return Splits(*zip(x, y))


def nearest_test_mse(splits: Splits) -> float:
    """The simple method: the end point of the training pair that starts nearest."""
    starts, ends = splits.train
    x, y = splits.test
    neighbour = KDTree(starts.reshape(len(starts), -1)).query(x.reshape(len(x), -1))[1]
    return float(np.mean((ends[neighbour] - y) ** 2))


def shuffled(pairs: Pairs, seed: int) -> Pairs:
    """Gives a seed batches of its own. Another ``Config.seed`` would be compiled again."""
    order = np.random.default_rng(seed).permutation(len(pairs[0]))
    return pairs[0][order], pairs[1][order]
