"""A table's space, taken apart into the factors that each have a scale of their own."""

import functools
import logging
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from manijax.geometry import SE3, SO3, Euclidean, Power, Product, Sphere, Torus, coordinates_of
from manijax.tables.scoring import in_batches

Values = Float[np.ndarray, "n size"]
# float32 tells no finer angles apart.
FINEST = 3e-7


@dataclass(frozen=True)
class Factor:
    """An angle, a direction, a rotation, a number or a position, for each row.

    Attributes:
        dim: its number of coordinates.
        vectors: half the squared distance of two is the energy of a bell of width 1.
        written: the numbers that a file most likely held, such as a latitude and a longitude.
    """

    dim: int
    vectors: Values
    written: Values
    is_round: bool = True

    @property
    def spread(self) -> float:
        """The usual size of a coordinate between two rows that differ."""
        some = np.random.default_rng(0).permutation(self.vectors[:: len(self.vectors) // 4096 + 1])
        sizes = np.linalg.norm(some - np.roll(some, 1, 0), axis=1) / np.sqrt(self.dim)
        sizes = sizes[sizes > 0]
        return max(float(np.median(sizes)), self._noise) if len(sizes) else 1.0

    @property
    def reach(self) -> float:
        """The width of a bell that covers all the rows."""
        reach = 4 * float(np.linalg.norm(self.vectors - self.vectors.mean(0), axis=1).max())
        return min(reach, 2.0) if self.is_round else reach

    @property
    def _noise(self) -> float:
        return FINEST * (1.0 if self.is_round else float(np.median(np.abs(self.vectors))) + 1e-12)

    @property
    def rounding(self) -> float:
        """The step that the rows were rounded to, if they repeat and lie on a lattice; or 0."""
        steps = []
        for column in self.written.T:
            values = np.sort(column)
            starts = np.flatnonzero(np.diff(values, prepend=-np.inf) > 8 * self._noise)
            counts = np.diff(starts, append=len(values))
            # A few rows off the lattice must not hide it, so the rarest values are left out.
            rising = np.sort(counts)
            rare = rising[np.searchsorted(np.cumsum(rising), 0.05 * len(values))]
            gaps = np.diff(values[starts[counts >= rare]])
            if len(gaps) < 3 or rising[-1] == 1:
                return 0.0
            step = np.quantile(gaps, 0.25, method="lower")
            if np.mean(np.abs(gaps / step - np.maximum(np.round(gaps / step), 1)) < 0.1) < 0.8:
                return 0.0
            steps.append(float(step))
        return min(steps)

    @property
    def floor(self) -> float:
        """The least width of a bell. Bells of half a step leave no ripple between rounded rows."""
        return max(self.rounding / 2, self._noise)


def factors(space: Any, x: Float[np.ndarray, "n *point"]) -> list[Factor]:
    """In the order of the space's coordinates."""
    x = np.asarray(x, float)
    match space:
        case Torus():
            return [Factor(1, np.c_[np.cos(a), np.sin(a)], a[:, None]) for a in x.T]
        case Euclidean():
            return [Factor(1, a[:, None], a[:, None], False) for a in x.T]
        case Sphere():
            angles = [np.arctan2(x[:, 1], x[:, 0])]
            for k in range(2, space.d):
                angles.append(np.arctan2(x[:, k], np.linalg.norm(x[:, :k], axis=1)))
            return [Factor(space.d - 1, x, np.stack(angles, 1))]
        case SO3():
            tilt = np.arctan2(np.hypot(x[:, 0, 2], x[:, 1, 2]), x[:, 2, 2])
            turns = np.arctan2(x[:, 0, 2], x[:, 1, 2]), np.arctan2(x[:, 2, 0], x[:, 2, 1])
            return [Factor(3, x.reshape(-1, 9) / np.sqrt(2), np.c_[tilt, *turns])]
        case SE3():
            return [Factor(3, x[:, :3, 3], x[:, :3, 3], False), *factors(SO3(), x[:, :3, :3])]
        case Power():
            return [one for part in x.swapaxes(0, 1) for one in factors(space.base, part)]
        case Product():
            cuts = np.cumsum([np.prod(factor.shape) for factor in space.factors])[:-1]
            parts = zip(space.factors, np.split(x, cuts, 1))
            return [one for f, part in parts for one in factors(f, part.reshape(-1, *f.shape))]
    coordinates_of(space)
    raise ValueError(f"a table's density cannot be fitted on {space!r}")


def by_coordinate(found: list[Factor], values: Any) -> Float[np.ndarray, "*batch dim"]:
    """One value for each factor, on a last axis, repeated for each of its coordinates."""
    return np.repeat(values, [factor.dim for factor in found], -1)


def embedded(found: list[Factor], widths: Any) -> Values:
    """Vectors whose squared distance is the energy of a bell with one width for each factor."""
    return np.hstack([f.vectors / (np.sqrt(2) * width) for f, width in zip(found, widths)])


def checked(space: Any, points: Any) -> Float[np.ndarray, "n *point"]:
    """In float32, if each finite one is on the set. What is not finite is left to the caller."""
    x = np.asarray(points, np.float32)
    if x.shape[1:] != coordinates_of(space).shape:
        raise ValueError(f"points must have shape (n, *{space.shape}), got {x.shape}")
    faults = in_batches(functools.partial(_violation, space), x, size=4096)
    if (bad := np.isfinite(faults) & (faults > 0.05)).any():
        kind = {Sphere: "a unit vector", SO3: "a rotation"}.get(type(space), f"on {space!r}")
        raise ValueError(f"point {bad.argmax()} is not {kind}")
    some = factors(space, np.nan_to_num(x[:: len(x) // 1000 + 1], posinf=0, neginf=0))
    if any(f.is_round and np.abs(f.written).sum() > 2 * np.pi * f.written.size for f in some):
        message = "the angles were taken as radians, but their mean size is past 2π, like degrees"
        logging.getLogger("manijax").warning(message)
    return x


@functools.partial(jax.jit, static_argnums=0)
def _violation(space: Any, x: Array) -> Array:
    return space.violation(x)
