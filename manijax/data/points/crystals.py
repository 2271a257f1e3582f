"""Laue classes by their usual names, and the Cartesian axes of a crystal."""

import numpy as np
from jaxtyping import Float

from manijax.data.schema.layout import Factor

# In the order of Oxford's codes, from 1.
LAUE = ("-1", "2/m", "mmm", "4/m", "4/mmm", "-3", "-3m", "6/m", "6/mmm", "m-3", "m-3m")
# EDAX's codes, and the rotation groups that other programs write in their place.
EDAX = {
    **dict(zip(("1", "2", "22", "4", "42", "3", "32", "6", "62", "23", "43"), LAUE)),
    "20": "12/m1",
    "222": "mmm",
    "422": "4/mmm",
    "321": "-3m",
    "312": "-31m",
    "622": "6/mmm",
    "m3": "m-3",
    "432": "m-3m",
    "m3m": "m-3m",
}
# Each crystal system's highest class, which most of its materials have.
SYSTEMS = {
    "triclinic": "-1",
    "monoclinic": "12/m1",
    "orthorhombic": "mmm",
    "tetragonal": "4/mmm",
    "trigonal": "-3m",
    **dict.fromkeys(("hexagonal", "hcp"), "6/mmm"),
    **dict.fromkeys(("cubic", "fcc", "bcc"), "m-3m"),
}
_SETTINGS = {"-3m1": "-3m", "-31m": "-3m", "12/m1": "2/m", "112/m": "2/m"}


def is_laue_class(symmetry: str) -> bool:
    return symmetry in (*LAUE, *EDAX, *_SETTINGS)


def laue_class(symmetry: str) -> str:
    """One name for each class, whichever way its axes lie."""
    name = EDAX.get(symmetry, symmetry)
    return _SETTINGS.get(name, name)


def file_axes(crystal: Factor) -> Float[np.ndarray, "3 3"]:
    """The rotation from a crystal's axes with x along a and z along c*, to those of a file.

    A file with x along a* has z along c.
    """
    if crystal.x_along != "a*":
        return np.eye(3)
    alpha, beta, gamma = np.radians(crystal.lattice[3:])
    b = np.array([np.cos(gamma), np.sin(gamma), 0])
    c = np.array([np.cos(beta), (np.cos(alpha) - np.cos(beta) * b[0]) / b[1], 0])
    c[2] = np.sqrt(1 - c @ c)
    x = np.cross(b, c) / np.linalg.norm(np.cross(b, c))
    return np.stack([x, np.cross(c, x), c])
