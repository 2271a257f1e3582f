"""A crystal's directions: the poles worth plotting, the fundamental sector, and their names."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from manijax.geometry import symmetry
from manijax.plot.maps import Vectors, vectors

_X, _Y, _Z = np.eye(3)
_GOLDEN = (1 + 5**0.5) / 2


def _unit(v: Vectors) -> Vectors:
    return v / np.linalg.norm(v, axis=-1, keepdims=True)


def _indices(numbers: Sequence[int], brackets: str) -> str:
    """As mathtext, with a bar over a negative index."""
    digits = "".join(rf"\bar{{{-n}}}" if n < 0 else str(n) for n in numbers)
    left, right = (f"\\{b}" if b in "{}" else b for b in brackets)
    return f"${left}{digits}{right}$"


def _basis(lattice: Sequence[float]) -> Float[np.ndarray, "3 3"]:
    """The rows a, b and c, with a along x and b in the xy plane."""
    constants = np.asarray(lattice, float)
    if constants.shape == (6,):
        cos_a, cos_b, cos_c = np.cos(np.radians(constants[3:]))
        cosines = np.array([[1, cos_c, cos_b], [cos_c, 1, cos_a], [cos_b, cos_a, 1]])
        if (constants > 0).all() and np.linalg.det(cosines) > 1e-3 and constants[3:].min() > 10:
            return constants[:3, None] * np.linalg.cholesky(cosines)
    raise ValueError(f"lattice must be a cell's a, b, c and its angles in degrees, got {lattice}")


class Lattice:
    """A Laue class, with the cell's constants where its axes are oblique."""

    def __init__(self, name: str, constants: Sequence[float] | None = None) -> None:
        self.turns = np.asarray(symmetry.group(name), float)
        self.fold = self._fold(_Z)
        self.polyhedral = bool((abs(self.turns[:, 2, 2]) < 0.99).any())
        self.hexagonal = self.fold in (3, 6)
        self.basis = np.eye(3) if constants is None else _basis(constants)
        if self.hexagonal:
            self.basis = _basis([1, 1, 1, 90, 90, 120])
        elif len(self.turns) > 2:
            self.basis = np.eye(3)
        else:
            images = _unit(self.basis) @ self.turns[-1] @ np.linalg.inv(_unit(self.basis))
            if not np.allclose(abs(images), np.eye(3), atol=0.02):
                raise ValueError(
                    f"the lattice {constants} lacks the symmetry {name!r}: a monoclinic cell is "
                    "'12/m1' if β is its oblique angle, and '112/m' if γ is"
                )

    def _fold(self, axis: Vectors) -> int:
        return int(np.sum(np.linalg.norm(self.turns @ axis - axis, axis=-1) < 1e-4))

    def family(self, pole: Vectors) -> Vectors:
        """The distinct directions that look like ``pole``, with their opposites."""
        images = np.concatenate([self.turns @ pole, -self.turns @ pole])
        return images[np.unique(images.round(4) + 0.0, axis=0, return_index=True)[1]]

    @property
    def poles(self) -> dict[str, Vectors]:
        """One direction of each of the three usual families, by the family's name."""
        if self.hexagonal:
            planes = {
                (0, 0, 0, 1): _Z,
                (1, 0, -1, 0): vectors(30, 0),
                (1, 1, -2, 0): vectors(60, 0),
            }
            return {_indices(hkl, "{}"): pole for hkl, pole in planes.items()}
        if self.polyhedral or self.fold == 4:
            last = (1, 1, 1) if self.polyhedral else (0, 0, 1)
            return {_indices(k, "{}"): _unit(np.array(k)) for k in [(1, 0, 0), (1, 1, 0), last]}
        return {_indices(k, "[]"): _unit(k @ self.basis) for k in np.eye(3, dtype=int).tolist()}

    @functools.cached_property
    def sector(self) -> Vectors:
        """Anticlockwise around the fundamental sector, which holds one of each family."""
        if self.polyhedral:
            corners = {
                12: [_Z, _X + _Z, np.ones(3), _Y + _Z],
                24: [_Z, _X + _Z, np.ones(3)],
                60: [_Z, _X + _GOLDEN**2 * _Z, _Y + _GOLDEN * _Z],
            }
            return _unit(np.array(corners[len(self.turns)]))
        width = 360 / len(self.turns)
        # A half turn about x, with the inversion, is a mirror through y.
        start = -width / 2 if self.fold % 2 and self._fold(_X) == 2 else 0
        rim = vectors(np.linspace(start, start + width, int(np.ceil(width / 120)) + 1), 0)
        return rim[:-1] if width == 360 else np.vstack([_Z, rim])

    def in_sector(self, v: Vectors) -> np.ndarray:
        walls = _unit(np.cross(self.sector, np.roll(self.sector, -1, 0)))
        return (v @ walls.T > -1e-5).all(-1)

    @property
    def landmarks(self) -> dict[str, Vectors]:
        """The sector's corners, and the cell's axes within it, by their names."""
        axes = _unit(np.vstack([self.basis, -self.basis]))
        marks = np.vstack([self.sector, axes[self.in_sector(axes)]])
        return {name: v for v in marks if (name := self._name(v))}

    def _name(self, direction: Vectors) -> str:
        """Its indices; or where it has no small ones, the symmetry about it."""
        for uvw in sorted(itertools.product(range(-2, 3), repeat=3), key=np.linalg.norm)[1:]:
            if np.linalg.norm(_unit(uvw @ self.basis) - direction) < 1e-4:
                u, v, w = uvw
                four = np.array([2 * u - v, 2 * v - u, -u - v, 3 * w])
                return _indices(four // np.gcd.reduce(four) if self.hexagonal else uvw, "[]")
        return f"{fold}-fold" if (fold := self._fold(direction)) > 1 else ""
