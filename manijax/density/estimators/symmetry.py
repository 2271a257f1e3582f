"""The symmetry of a table's points: which group acts on which factor."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from manijax._core.batches import in_batches
from manijax.density.base import Density
from manijax.density.estimators import scales
from manijax.density.symmetrised import Symmetrised
from manijax.geometry import symmetry
from manijax.geometry.coordinates.protocol import HostPoints

AXIS = "axis"
Group = Float[np.ndarray, "k 3 3"]


@functools.cache
def _group(name: str) -> Group:
    with jax.ensure_compile_time_eval():
        group = [np.eye(3), -np.eye(3)] if name == AXIS else symmetry.group(name)
    return np.asarray(group, np.float32)


@dataclass(frozen=True)
class FactorSymmetry:
    """For each factor of ``space``: a name for ``symmetry.group``, "axis" for no sign, or None."""

    space: Any
    names: tuple[str | None, ...] = ()

    @property
    def _groups(self) -> dict[int, Group]:
        return {factor: _group(name) for factor, name in enumerate(self.names) if name}

    @property
    def order(self) -> int:
        """How many points look alike."""
        return math.prod(map(len, self._groups.values()))

    def symmetrised(self, density: Density) -> Density:
        """The same at all the points that look alike."""
        for factor, group in self._groups.items():
            density = Symmetrised(density, group, factor)
        return density

    @functools.partial(jax.jit, static_argnums=0)
    def _copies(self, x: Array) -> Float[Array, "n order *point"]:
        shape = x.shape
        for factor, group in self._groups.items():
            x = jax.vmap(functools.partial(symmetry.act, self.space, x, factor=factor))(group)
        return x.reshape(-1, *shape).swapaxes(0, 1)

    def copies(self, x: HostPoints) -> Float[np.ndarray, "order n *point"]:
        """All the points that look like each."""
        if not self._groups:
            return x[None]
        return np.swapaxes(in_batches(self._copies, x, size=512), 0, 1)

    def folded(self, x: HostPoints, home: HostPoints) -> HostPoints:
        """Of each point's copies, the nearest to ``home``, which is one point."""
        if not self._groups:
            return x
        found = []
        size = 2**16 // self.order
        for start in range(0, len(x), size):
            copies = self.copies(x[start : start + size])
            blocks = scales.blocks_of(self.space, np.concatenate([home[None], *copies]))
            vectors = scales.embedded(blocks, np.ones(len(blocks)))
            squares = np.square(vectors[1:] - vectors[0]).sum(1).reshape(copies.shape[:2])
            found.append(copies[squares.argmin(0), np.arange(copies.shape[1])])
        return np.concatenate(found)
