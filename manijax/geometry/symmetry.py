"""Symmetry groups of rotations. A symmetry acts on the body: ``r @ s`` looks like ``r``."""

import itertools
import re
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from manijax._core.arrays import AnyArray, expect, expect_real, matmul
from manijax.geometry import so3
from manijax.geometry.product import Product
from manijax.geometry.protocols import Points, PointsLike, Scalars
from manijax.geometry.so3 import Rotations, RotationsLike

__all__ = ["Symmetry", "act", "group"]

Matrices = Float[np.ndarray, "k 3 3"]

# Each Laue class, and each crystal's point group that holds rotations alone.
_CRYSTALS = {
    "C1": ("-1", "1"),
    "C2": ("2/m", "112/m", "2"),
    "C3": ("-3", "3"),
    "C4": ("4/m", "4"),
    "C6": ("6/m", "6"),
    "D2": ("mmm", "222"),
    "D3": ("-3m", "-3m1", "32", "321"),
    "D4": ("4/mmm", "422"),
    "D6": ("6/mmm", "622"),
    "T": ("m-3", "m3", "23"),
    "O": ("m-3m", "m3m", "432"),
}
_PLAIN = {alias: name for name, aliases in _CRYSTALS.items() for alias in aliases}
_MOST = 3600
_X, _Y, _Z = np.eye(3)
# For each named axis, a rotation that takes z to it.
_FRAMES = {"x": np.array([_Z, _X, _Y]), "y": np.array([_Y, _Z, _X]), "z": np.eye(3)}


def _about(axis: Float[np.ndarray, " 3"], fold: int) -> Matrices:
    """The ``fold`` equal turns about an axis, from the identity."""
    skew = np.cross(np.eye(3), axis / np.linalg.norm(axis))
    angle = np.arange(fold)[:, None, None] * (2 * np.pi / fold)
    return np.eye(3) + np.sin(angle) * skew + (1 - np.cos(angle)) * skew @ skew


def _factors(name: str) -> list[Matrices]:
    """Cyclic groups whose products give each of the group's rotations once."""
    tetrahedron = [_about(_Z, 2), _about(_X, 2), _about(np.ones(3), 3)]
    named = {
        "T": tetrahedron,
        "O": [_about(_Z, 4), *tetrahedron[1:]],
        "I": [*tetrahedron, _about(_Y + _Z * (1 + 5**0.5) / 2, 5)],
        "12/m1": [_about(_Y, 2)],
        "-31m": [_about(_Z, 3), _about(_Y, 2)],
    }
    if name in named:
        return named[name]
    if (match := re.fullmatch(r"([CD])([1-9]\d{0,3})", name)) and int(match[2]) <= _MOST:
        return [_about(_Z, int(match[2])), _about(_X, 2 if match[1] == "D" else 1)]
    classes = ", ".join(aliases[0] for aliases in _CRYSTALS.values())
    raise ValueError(
        f"unknown symmetry {name!r}: give Cn or Dn with n up to {_MOST} (such as C4), T, O, I, "
        f"or a Laue class ({classes})"
    )


def _matrices(name: str) -> Matrices:
    factors = _factors(_PLAIN.get(name, name))
    products = [np.linalg.multi_dot([np.eye(3), *one]) for one in itertools.product(*factors)]
    return np.round(products, 15) + 0.0


def _frame(axis: str) -> Float[np.ndarray, "3 3"]:
    """A rotation that takes z to an axis, which is a letter or three numbers."""
    if axis.lower() in _FRAMES:
        return _FRAMES[axis.lower()]
    try:
        vector = np.array(axis.split(","), float).reshape(3)
    except ValueError:
        vector = np.zeros(3)
    if not 0 < np.linalg.norm(vector) < np.inf:
        raise ValueError(f"an axis is x, y, z or numbers such as 0,1,1; got {axis!r}")
    halfway = _Z + vector / np.linalg.norm(vector)
    if not halfway.any():
        return _about(_X, 2)[1]
    # Two half turns make the least turn.
    return _about(halfway, 2)[1] @ _about(_Z, 2)[1]


def group(name: str) -> Float[Array, "k 3 3"]:
    """The rotations of ``"C4"``, ``"D6"``, ``"T"``, ``"O"``, ``"I"``, or of a Laue class.

    ``Cn`` has n equal turns about z, and ``Dn`` adds a half turn about x. ``T``, ``O`` and ``I``
    are a tetrahedron's 12, a cube's 24 and an icosahedron's 60, each with half turns about x, y
    and z, as in SciPy. A Laue class, such as ``"m-3m"`` or ``"6/mmm"``, is a crystal's symmetry as
    diffraction sees it, and has the same axes. ``"12/m1"`` and ``"-31m"`` are the settings with
    the half turn about y. The identity comes first.
    """
    return jnp.asarray(_matrices(name))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Symmetry:
    """A body's symmetry group: the rotations ``turns``, and any turn about ``axis``.

    Attributes:
        turns: the finite part, with the identity. With an axis, each keeps or reverses that.
        axis: a unit vector in the body's frame, as a cone or a cylinder has; or None.
    """

    turns: Float[AnyArray, "k 3 3"]
    axis: Float[AnyArray, " 3"] | None = None

    @staticmethod
    def named(name: str) -> "Symmetry":
        """From a name of `group`, or one of these:

        - ``"x"``, ``"y"``, ``"z"`` or ``"0,1,1"``: any turn about that axis, as a cone has.
        - ``"Dinf"``: any turn about z, and end over end, as a cylinder has.
        - ``"C2:y"``, ``"Dinf:x"``: a group about another axis than z.
        - ``"none"``.
        """
        if name.lower() == "none":
            name = "C1"
        elif re.fullmatch(r"[xyzXYZ]|[^:]*,[^:]*", name):
            name = f"Cinf:{name}"
        name, _, axis = name.partition(":")
        frame = _frame(axis or "z")
        has_axis = name in ("Cinf", "Dinf")
        try:
            turns = _matrices(f"{name[0]}1" if has_axis else name)
        except ValueError as error:
            more = "or an axis that every turn is about (x, y or z), Dinf for a cylinder, or none"
            raise ValueError(f"{error}; {more}") from None
        return Symmetry(frame @ turns @ frame.T, frame[:, 2].copy() if has_axis else None)

    @staticmethod
    def of(group: "Symmetry | ArrayLike") -> "Symmetry":
        """A symmetry as it is, or the one of a finite group's rotations."""
        if isinstance(group, Symmetry):
            return group
        turns = jnp.asarray(group)
        if turns.shape[1:] != (3, 3) or not len(turns):
            raise ValueError(f"symmetries must have shape (k, 3, 3), got {turns.shape}")
        expect_real(symmetries=turns)
        return Symmetry(turns)

    def rotations(self, steps: int = 360) -> Float[Array, "count 3 3"]:
        """All of the group; or with an axis, its subgroup of ``steps`` equal turns about that."""
        turns = jnp.asarray(self.turns)
        if self.axis is None:
            return turns
        angles = jnp.arange(steps, dtype=turns.dtype) * (2 * np.pi / steps)
        spins = so3.exp(angles[:, None] * jnp.asarray(self.axis, turns.dtype))
        return matmul(turns[:, None], spins).reshape(-1, 3, 3)

    def _nearest_turn(self, m: Rotations) -> Rotations:
        """The rotation of the group that is nearest to ``m``."""
        turns = jnp.asarray(self.turns, m.dtype)
        axis = None if self.axis is None else jnp.asarray(self.axis, m.dtype)
        # With an axis, a turn counts only by where it takes that.
        keys = turns if axis is None else matmul(turns, jnp.outer(axis, axis))
        likeness = matmul(m.reshape(*m.shape[:-2], 9), keys.reshape(-1, 9).T)
        turn = turns[likeness.argmax(-1)]
        if axis is None:
            return turn
        rest = matmul(turn.mT, m)
        skew = jnp.cross(jnp.eye(3, dtype=m.dtype), axis)
        across = -matmul(skew, skew)
        angle = jnp.arctan2(jnp.sum(rest * skew, (-2, -1)), jnp.sum(rest * across, (-2, -1)))
        return matmul(turn, so3.exp(angle[..., None] * axis))

    @jax.jit
    def nearest(self, r: RotationsLike, target: RotationsLike) -> Rotations:
        """Of the poses that look like ``r``, the nearest to ``target``. Batch axes broadcast."""
        expect((3, 3), r=r, target=target)
        between = matmul(r.mT, target)
        between = between.astype(jnp.promote_types(between.dtype, jnp.float32))
        return matmul(r, self._nearest_turn(between))

    @jax.jit
    def distance(self, a: RotationsLike, b: RotationsLike) -> Scalars:
        """The angle in radians from ``b`` to the nearest pose that looks like ``a``."""
        return so3.distance(self.nearest(a, b), b)

    def __str__(self) -> str:
        count = len(self.turns)
        if self.axis is None:
            return f"{count} poses look alike" if count > 1 else "none"
        axis = ", ".join(f"{entry + 0:.3g}" for entry in np.asarray(self.axis).round(6))
        ends = ", and end over end" if count > 1 else ""
        return f"any turn about ({axis}){ends}"


def act(space: Any, x: PointsLike, s: Float[AnyArray, "*#batch 3 3"], factor: int = 0) -> Points:
    """The points that look like ``x`` by the rotations ``s``. On a product, one ``factor`` turns.

    A set says how, by its method ``turn_body(x, s)``.
    """
    if isinstance(space, Product):
        parts = space.split(x)
        parts[factor] = act(space.factors[factor], parts[factor], s)
        return space.join(*parts)
    if not hasattr(space, "turn_body"):
        raise ValueError(f"a symmetry acts on SO3(), SE3() or Sphere(3), got {space!r}")
    return space.turn_body(x, s)
