"""The rows where tracking was lost."""

import re

import numpy as np
from jaxtyping import Float

from manijax._core.errors import option
from manijax.data.schema import plain_name
from manijax.data.schema.poses import Flag, PoseSchema
from manijax.data.tabular import Mask, Table, Values
from manijax.data.trajectory import usual_step

_TRUTH = {"true": True, "t": True, "yes": True, "y": True}
_TRUTH |= {"false": False, "f": False, "no": False, "n": False}
_LOST_STATE = (
    r".*(lost|invalid|missing|occluded|untracked|unavailable"
    r"|not(available|tracking|tracked|initiali[sz]ed)|noimagesyet)"
)


def _flagged(table: Table, flag: Flag) -> Mask | None:
    """Where a column says that tracking was lost. None if it holds something else."""
    if table.is_numeric(flag.column):
        values = table.values(flag.column)
        if flag.is_code or not np.isin(np.nan_to_num(values), (0, 1)).all():
            return None
        return values == (flag.role == "lost")
    # A tracker that has stopped is lost, and a car that has is not.
    is_tracker = "track" in table.header.names[flag.column].text.lower()
    states = f"{_LOST_STATE}|paused|stopped|failed" if is_tracker else _LOST_STATE

    def is_lost(cell: str) -> bool:
        if flag.role and cell.lower() in _TRUTH:
            return _TRUTH[cell.lower()] == (flag.role == "lost")
        return bool(re.fullmatch(states, plain_name(cell)))

    return table.map_text(flag.column, is_lost)


def find_lost(table: Table, schema: PoseSchema) -> Mask:
    """The rows that lack a whole position or rotation, or that a column marks as lost."""
    header = table.header
    parts = [columns for columns in (schema.rotation.used, schema.position.used) if columns]
    lost = np.logical_or.reduce([table.missing(columns) for columns in parts])
    if lost.any():
        table.repair(f"dropped {lost.sum()} row(s) with no values, as lost tracking")
    is_stated = bool(header.given.keys() & {"lost", "valid"})
    for flag in schema.flags:
        bad = _flagged(table, flag)
        if bad is None and is_stated:
            cause = f"{flag.role} takes a column of true and false, or of 1 and 0"
            raise header.error(f"{option('columns')}: {cause}")
        if bad is None or not (bad := bad & ~lost).any():
            continue
        label = header.label(flag.column)
        if not flag.is_sure or (bad.sum() > max(len(bad) / 2, 3) and not is_stated):
            cause = f"{label} may say that tracking was lost in {bad.sum():,} row(s)"
            choice = header.option({flag.role or "lost": flag.column})
            raise header.error(f"{cause}: give {choice} if so, or {header.option({'lost': None})}")
        table.note("lost", "marks the rows where tracking was lost", [flag.column])
        table.repair(f"dropped {bad.sum()} row(s) that {label} marks as lost")
        lost |= bad
    table.refuse(lost & lost.all(), "every row is empty, or marked as lost")
    return lost


def find_fillers(positions: Float[np.ndarray, "rows 3"], times: Values, follows: Mask) -> Mask:
    """Rows that leap to exactly 0, or to a mark such as -9999, as a tracker's do when lost.

    ``follows`` is where a row is of the same track as the one before.
    """
    x, y, z = positions.T
    blank = (x == y) & (y == z) & ((x == 0) | (np.abs(x) >= 999))
    if not blank.any() or (~blank).sum() < 10:
        return np.zeros_like(blank)
    # Over a gap in time, a body may move far.
    waits = np.fmax(np.diff(times) / usual_step(times), 1)
    steps = np.linalg.norm(np.diff(positions, axis=0), axis=1) / waits
    changes = blank[1:] != blank[:-1]
    ordinary = steps[follows[1:] & ~blank[1:] & ~blank[:-1]]
    usual = np.quantile(ordinary, 0.9) if len(ordinary) else 0
    leaps = np.flatnonzero(follows[1:] & changes & (steps > 20 * usual) & (usual > 0))
    runs = np.cumsum(np.r_[True, changes | ~follows[1:]])
    return blank & np.isin(runs, runs[np.r_[leaps, leaps + 1]])
