"""The symmetry of a table's points: which group acts on which factor."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from manijax.density import Density, Symmetrised
from manijax.geometry import SE3, SO3, Product, Sphere, symmetry
from manijax.tables.factors import embedded, factors
from manijax.tables.scoring import in_batches

Points = Float[np.ndarray, "n *point"]
AXIS = "axis"


@functools.cache
def _group(name: str) -> Float[np.ndarray, "k 3 3"]:
    with jax.ensure_compile_time_eval():
        group = [np.eye(3), -np.eye(3)] if name == AXIS else symmetry.group(name)
    return np.asarray(group, np.float32)


@dataclass(frozen=True)
class Symmetry:
    """For each factor of ``space``: a group's name, "axis", or None."""

    space: Any
    names: tuple[str | None, ...] = ()

    @staticmethod
    def named(
        space: Any, names: str | Sequence[str | None] | None, layout: Mapping[str, Any] | None
    ) -> "Symmetry":
        """One name goes to the factors that it suits. ``layout`` tells which of them are axes."""
        parts = space.factors if isinstance(space, Product) else (space,)
        kinds = [factor["kind"] for factor in (layout or {}).get("factors", ())]
        if isinstance(names, str) or names is None:
            turns = [part in (SO3(), SE3()) for part in parts]
            suits = turns if any(turns) and names != AXIS else [p == Sphere(3) for p in parts]
            if names and not any(suits):
                needs = "a direction" if names == AXIS else "a rotation or a direction"
                raise ValueError(f"the symmetry {names!r} needs {needs}, and {space!r} has none")
            names = [None if names == AXIS and AXIS in kinds else names] * len(parts)
            names = [name if ok else None for name, ok in zip(names, suits)]
            if len(kinds) == len(parts):
                names = [AXIS if kind == AXIS else name for kind, name in zip(kinds, names)]
        if len(names) != len(parts):
            raise ValueError(f"give one symmetry, or one for each of {len(parts)} factors")
        for name, part in zip(names, parts):
            if name and part not in ((Sphere(3),) if name == AXIS else (SO3(), SE3(), Sphere(3))):
                raise ValueError(f"the symmetry {name!r} does not act on {part!r}")
        found = Symmetry(space, tuple(names))
        if found.order > 720:
            raise ValueError(f"a symmetry may have 720 rotations at most, got {found.order}")
        return found

    @property
    def _groups(self) -> list[tuple[Any, int]]:
        return [(_group(name), factor) for factor, name in enumerate(self.names) if name]

    @property
    def order(self) -> int:
        return int(np.prod([len(group) for group, _ in self._groups]))

    def of(self, density: Density) -> Density:
        for group, factor in self._groups:
            density = Symmetrised(density, group, factor)
        return density

    @functools.partial(jax.jit, static_argnums=0)
    def _copies(self, x: Any) -> Any:
        shape = x.shape
        for group, factor in self._groups:
            x = jax.vmap(functools.partial(symmetry.act, self.space, x, factor=factor))(group)
        return x.reshape(-1, *shape).swapaxes(0, 1)

    def copies(self, x: Points) -> Float[np.ndarray, "order n *point"]:
        """All the points that look like each."""
        return in_batches(self._copies, x, size=512).swapaxes(0, 1) if self._groups else x[None]

    def folded(self, x: Points, home: Points) -> Points:
        """Of each point's copies, the nearest to ``home``, which is one point."""
        if not self._groups:
            return x
        found, size = [], 2**16 // self.order
        for start in range(0, len(x), size):
            copies = self.copies(x[start : start + size])
            parts = factors(self.space, np.concatenate([home[None], *copies]))
            vectors = embedded(parts, np.ones(len(parts)))
            far = np.square(vectors[1:] - vectors[0]).sum(1).reshape(copies.shape[:2])
            found.append(copies[far.argmin(0), np.arange(copies.shape[1])])
        return np.concatenate(found)
