"""Rotations from a table's columns: checked, and repaired where they are only rounded."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from manijax.data.table import DataError, Table, log

QuaternionOrder = Literal["xyzw", "wxyz"]

_QUATERNION = r"(q|quat|quaternion|qrs|rot|rotation|.*orientation){}", r"{}q"
_ENTRIES = [[i + j for i in digits for j in digits] for digits in ("012", "123")]
# Past the first, a rotation is counted as repaired; past the second, it is taken for a typo.
_ROUNDED, _WRONG = 1e-3, 0.05


def check_order(order: QuaternionOrder | None) -> None:
    if order not in (None, "xyzw", "wxyz"):
        raise ValueError(f"quaternion_order must be 'xyzw' or 'wxyz', got {order!r}")


def ordered(table: Table, four: Sequence[int], order: QuaternionOrder | None) -> list[int]:
    """Columns that do not say which is w, as x, y, z, w."""
    if order is None:
        raise DataError(
            table.source,
            "nothing says whether the quaternion's w comes first or last: name the columns qx, qy, "
            "qz, qw in a header, or give --quaternion-order (quaternion_order=) xyzw or wxyz",
        )
    return [four[order.index(axis)] for axis in "xyzw"]


def named(table: Table, order: QuaternionOrder | None) -> list[int] | None:
    """The columns of a quaternion as x, y, z, w; of a matrix by rows; or the one with a matrix."""
    if found := table.find_all((*_QUATERNION, "{}"), "xyzw"):
        return found
    if found := table.find_all(["q{}"], "0123") or table.find_all(["q{}"], "1234"):
        return ordered(table, found, order)
    if table.find(_QUATERNION[0].format("[xyzw]")) is not None:
        raise DataError(table.source, "the header must name all of qx, qy, qz and qw")
    for entries in _ENTRIES:
        if found := table.find_all([r"(r|m|rot|rotation){}"], entries):
            return found
    cell = table.find(r"r|rot|rotation|camrm2c")
    return None if cell is None or pd.api.types.is_numeric_dtype(table.cells[cell]) else [cell]


def read(table: Table, columns: Sequence[int]) -> Float[np.ndarray, "rows 3 3"]:
    """The rotations in columns such as `named` gives."""
    if len(columns) == 4:
        return _from_quaternions(table, columns)
    if len(columns) == 1:
        parts = table.cells[columns[0]].str.split()
        table.refuse(
            (parts.str.len() != 9).to_numpy(), f"column {columns[0] + 1} must hold 9 numbers"
        )
        table, columns = replace(table, cells=pd.DataFrame(parts.tolist())), range(9)
    return from_matrices(table.numbers(columns).reshape(-1, 3, 3), table.source, table.refuse)


def _count_repairs(source: str, error: Float[np.ndarray, " rows"], repair: str) -> None:
    if count := np.count_nonzero(error > _ROUNDED):
        log.warning("%s: %s in %d row(s)", source, repair, count)


def _from_quaternions(table: Table, xyzw: Sequence[int]) -> Float[np.ndarray, "rows 3 3"]:
    q = table.numbers(xyzw)
    length = np.hypot.reduce(q, 1)
    table.refuse(length == 0, "the quaternion is zero")
    table.refuse(np.abs(length - 1) > _WRONG, "the quaternion's length is not 1")
    _count_repairs(table.source, np.abs(length - 1), "normalised the quaternion")
    return Rotation.from_quat(q).as_matrix()


def from_matrices(
    m: Float[np.ndarray, "rows 3 3"], source: str, refuse: Callable[[np.ndarray, str], None]
) -> Float[np.ndarray, "rows 3 3"]:
    """``refuse(bad, cause)`` raises at the first bad row."""
    m = np.clip(np.nan_to_num(m), -2, 2)
    error = np.abs(m.mT @ m - np.eye(3)).max((1, 2))
    refuse((error <= _WRONG) & (np.linalg.det(m) < 0), "the matrix is a reflection")
    refuse(error > _WRONG, "the matrix is not a rotation")
    _count_repairs(source, error, "took the nearest rotation")
    return Rotation.from_matrix(m).as_matrix()
