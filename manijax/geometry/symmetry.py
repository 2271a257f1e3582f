"""The finite groups of rotations. A symmetry acts on the body: ``r @ s`` looks like ``r``."""

import itertools
import re

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

__all__ = ["group"]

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


def group(name: str) -> Float[Array, "k 3 3"]:
    """The rotations of ``"C4"``, ``"D6"``, ``"T"``, ``"O"``, ``"I"``, or of a Laue class.

    ``Cn`` has n equal turns about z, and ``Dn`` adds a half turn about x. ``T``, ``O`` and ``I``
    are a tetrahedron's 12, a cube's 24 and an icosahedron's 60, each with half turns about x, y
    and z, as in SciPy. A Laue class, such as ``"m-3m"`` or ``"6/mmm"``, is a crystal's symmetry as
    diffraction sees it, and has the same axes. ``"12/m1"`` and ``"-31m"`` are the settings with
    the half turn about y. The identity comes first.
    """
    factors = _factors(_PLAIN.get(name, name))
    products = [np.linalg.multi_dot([np.eye(3), *one]) for one in itertools.product(*factors)]
    return jnp.asarray(np.round(products, 15) + 0.0)
