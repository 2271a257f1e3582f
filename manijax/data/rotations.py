"""Rotations from a table's columns: checked, and repaired where they are only rounded."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from manijax._core.errors import DataError
from manijax.data import euler
from manijax.data.roles import RotationColumns
from manijax.data.table import Table

Rotations = Float[np.ndarray, "rows 3 3"]
# Raises at the first bad row, for a cause.
Refuse = Callable[[np.ndarray, str], None]

# Past the first, a rotation is counted as repaired; past the second, it is taken for a typo.
_ROUNDED, WRONG = 1e-3, 0.05
_BLOCK = 16_384


def from_quaternions(q: Float[np.ndarray, "rows 4"], refuse: Refuse) -> tuple[Rotations, int]:
    """The rotations, and how many needed repair."""
    length = np.linalg.norm(np.clip(q, -2, 2), axis=1)
    refuse(length == 0, "the quaternion is zero")
    refuse(np.abs(length - 1) > WRONG, "the quaternion's length is not 1")
    return Rotation.from_quat(q).as_matrix(), int(np.sum(np.abs(length - 1) > _ROUNDED))


def from_matrices(m: Float[np.ndarray, "rows 3 3"], refuse: Refuse) -> tuple[Rotations, int]:
    """The nearest rotations, and how many needed repair."""
    # With the rows last, each product is a few passes over long arrays.
    m = np.clip(np.nan_to_num(m), -2, 2).transpose(1, 2, 0).copy()
    identity = np.eye(3)[..., None]
    excess = np.einsum("kin,kjn->ijn", m, m) - identity
    error = np.abs(excess).max((0, 1))
    volume = np.sum(np.cross(m[0], m[1], axis=0) * m[2], 0)
    refuse((error <= WRONG) & (volume < 0), "the matrix is a reflection")
    refuse(error > WRONG, "the matrix is not a rotation")
    # Newton's steps to the polar factor square the error, and cost far less than an SVD.
    while np.abs(excess).max(initial=0) > 1e-14:
        m -= np.einsum("ikn,kjn->ijn", m, excess) / 2
        excess = np.einsum("kin,kjn->ijn", m, m) - identity
    return m.transpose(2, 0, 1), int(np.sum(error > _ROUNDED))


def _spread(table: Table, column: int) -> Table:
    """A column with nine numbers in each cell, as a table of nine columns."""
    parts = pd.Series(table.text(column)).str.split()
    table.refuse((parts.str.len() != 9).to_numpy(), f"column {column + 1} must hold 9 numbers")
    numbers = pd.DataFrame(parts.tolist()).apply(pd.to_numeric, errors="coerce").to_numpy(float)
    table.refuse_cells(column, ~np.isfinite(numbers).all(1))
    return replace(table, cells=list(numbers.T), places=table.lines, rows=np.arange(len(table)))


def read(table: Table, rotation: RotationColumns, out: Rotations | None = None) -> Rotations:
    """The rotation in each row, written into ``out`` if that is given."""
    out = np.empty((len(table), 3, 3)) if out is None else out
    if rotation.form in ("angles", "rotvec"):
        return euler.read(table, rotation, out)
    if None in rotation.columns:
        raise DataError(table.source, f"--columns: no part of a {rotation.form} can be none")
    table.explain("rotation", rotation.columns, f"a {rotation.form}, {rotation.why}")
    columns = rotation.used
    if len(columns) == 1:
        table, columns = _spread(table, columns[0]), list(range(9))
    repaired = 0
    for start in range(0, len(table), _BLOCK):
        block = table.take(slice(start, start + _BLOCK))
        values = block.numbers(columns)
        if rotation.form == "quaternion":
            out[start : start + _BLOCK], count = from_quaternions(values, block.refuse)
        else:
            out[start : start + _BLOCK], count = from_matrices(
                values.reshape(-1, 3, 3), block.refuse
            )
        repaired += count
    if repaired:
        is_quaternion = rotation.form == "quaternion"
        repair = "normalised the quaternion" if is_quaternion else "took the nearest rotation"
        table.warn(f"{repair} in {repaired} row(s)")
    return out
