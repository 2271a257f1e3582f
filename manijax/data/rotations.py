"""Rotations from a table's columns: checked, and repaired where they are only rounded."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from manijax.data.table import Table, log

# Past the first, a rotation is counted as repaired; past the second, it is taken for a typo.
_ROUNDED, _WRONG = 1e-3, 0.05


def _check(table: Table, error: Float[np.ndarray, " rows"], what: str, repair: str) -> None:
    table.refuse(error > _WRONG, what)
    if count := np.count_nonzero(error > _ROUNDED):
        log.warning("%s: %s in %d row(s)", table.source, repair, count)


def from_quaternions(table: Table, xyzw: Sequence[int]) -> Float[np.ndarray, "rows 3 3"]:
    q = table.numbers(xyzw)
    length = np.hypot.reduce(q, 1)
    table.refuse(length == 0, "the quaternion is zero")
    _check(
        table, np.abs(length - 1), "the quaternion's length is not 1", "normalised the quaternion"
    )
    return Rotation.from_quat(q).as_matrix()


def from_matrices(table: Table, m: Float[np.ndarray, "rows 3 3"]) -> Float[np.ndarray, "rows 3 3"]:
    m = np.clip(m, -2, 2)
    error = np.abs(m.mT @ m - np.eye(3)).max((1, 2))
    table.refuse((error <= _WRONG) & (np.linalg.det(m) < 0), "the matrix is a reflection")
    _check(table, error, "the matrix is not a rotation", "took the nearest rotation")
    return Rotation.from_matrix(m).as_matrix()
