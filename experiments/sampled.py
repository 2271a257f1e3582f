"""Three sets that a projection is learned for, from samples, and what is known of each exactly."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray
from scipy.spatial.transform import Rotation

import manijax
from experiments.report import Preset
from manijax import train
from manijax.flow import LearnedProjection
from manijax.geometry import SO3, Sphere

CONFIGS = {
    "smoke": train.Config(epochs=2, steps_per_epoch=10),
    "cpu": train.Config(epochs=40, steps_per_epoch=500, batch_size=256, learning_rate=4e-3),
    "paper": train.Config(epochs=1000, steps_per_epoch=31, batch_size=256, learning_rate=4e-3),
}
_TURN = Rotation.from_rotvec([0, 0, 150], degrees=True).as_matrix().astype(np.float32)


def _knot(t: ArrayLike) -> Float[Array, "*batch 3"]:
    x = jnp.sin(t) + 2 * jnp.sin(2 * t)
    y = jnp.cos(t) - 2 * jnp.cos(2 * t)
    return jnp.stack([x, y, -jnp.sin(3 * t)], -1) / 3


@dataclass(frozen=True)
class Trefoil:
    shape: tuple[int, ...] = (3,)

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "*batch 3"]:
        return _knot(2 * np.pi * jax.random.uniform(key, shape))

    def project(self, u: Float[Array, "*batch 3"]) -> Float[Array, "*batch 3"]:
        return _knot(_nearest_parameter(u))


@jax.jit
def _nearest_parameter(u: Float[Array, "*batch 3"]) -> Float[Array, "*batch"]:
    """The best of a grid, then a step of Newton's method, which gives the exact derivative."""
    grid = jnp.linspace(0, 2 * np.pi, 1024, endpoint=False)
    t = grid[jnp.argmin(jnp.sum(_knot(grid) ** 2, -1) - 2 * u @ _knot(grid).T, -1)]
    slope = jax.grad(lambda t: jnp.sum((_knot(t) - u) ** 2))
    first, second = jax.jvp(slope, (t,), (jnp.ones_like(t),))
    return t - first / jnp.maximum(second, 1e-3)


@dataclass(frozen=True)
class Target:
    """``exact`` has ``sample`` and ``project``. ``far`` is a smooth map to distant points of it."""

    exact: Any
    far: Callable[[Any], Any]


TARGETS = {
    "sphere": Target(Sphere(3), lambda x: x @ _TURN.T),
    "so3": Target(SO3(), lambda x: _TURN @ x),
    "trefoil": Target(Trefoil(), lambda x: _knot(_nearest_parameter(x) + np.pi)),
}


def stored(
    name: str, samples: ArrayLike, preset: Preset, seed: int, out: Path, **options: Any
) -> LearnedProjection:
    """``learn_projection`` with these options. It is saved in ``out``, for a rerun."""
    folder = out / "jobs" / "projections" / f"{name}-{preset}-{seed}"
    if not (folder / "config.json").exists():
        config = replace(CONFIGS[preset], seed=seed)
        projection, _ = manijax.learn_projection(samples, config=config, **options)
        manijax.save(folder, projection, overwrite=True)
    return manijax.load(folder)


def learned(name: str, preset: Preset, seed: int, out: Path) -> LearnedProjection:
    """The default projection, from 20,000 uniform samples."""
    samples = TARGETS[name].exact.sample(jax.random.key(seed), (20_000,))
    return stored(name, samples, preset, seed, out)
