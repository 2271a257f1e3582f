"""Which rows are one body's poses: the tracks of a table, and the rows where tracking was lost."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from manijax._core.errors import DataError
from manijax.data.names import plain_name, printable
from manijax.data.options import flag
from manijax.data.table import Mask, Table
from manijax.data.ticks import usual_step

Codes = Int[np.ndarray, " rows"]

_LOST = {"lost", "occluded", "invalid", "missing", "hidden", "untracked", "dropout"}
_VALID = {"valid", "tracked", "tracking", "ok"}
# These may be about a task or a target, and not about the tracker.
_OUTCOMES = {"visible", "success", "detected", "found"}
_VALID |= _OUTCOMES
_STATE = {"state", "status"}
# What else a flag's name may hold. With any other word, such as gps, it is about something else.
_SUBJECTS = """is was has not flag pose track tracking data position pos orientation rotation frame
marker markers body rigid object target tag camera cam slam vio odom mocap estimate head hmd hand"""
_FILLER = set(_SUBJECTS.split())
_TRUE, _FALSE = r"true|t|yes|y|1(\.0*)?", r"false|f|no|n|0(\.0*)?"
_LOST_STATE = r".*(lost|invalid|missing|occluded|untracked|unavailable"
_LOST_STATE += r"|not(available|tracking|tracked|initiali[sz]ed)|noimagesyet)"
_SAMPLE = slice(5000)


def _key_columns(table: Table) -> tuple[list[int], str]:
    if wanted := table.stated.track:
        if wanted.lower() == "none":
            return [], ""
        return table.indices(wanted.replace(",", "+")), "given by --track"
    named = table.find("track", "trackid")
    if named is not None:
        # To a navigator, a track is a heading.
        values = table.values(named) if table.is_numeric(named) else np.zeros(1)
        if not (values % 1 > 0).any():
            return [named], "named in the header"
    frames = [k for k, name in enumerate(table.names) if name.words[-2:] == ("frame", "id")]
    if not any("child" in table.name(k).words for k in frames):
        return [], ""
    varying = [k for k in frames if len(set(_cells(table, k)) - {""}) > 1]
    return varying, "each pair of frames is a track"


def _cells(table: Table, column: int) -> np.ndarray:
    """Whole numbers as they are, which spares reading the file again, and all else as text."""
    cells = table.cells[column]
    return cells[table.rows] if cells.dtype.kind == "i" else table.text(column)


def find_tracks(table: Table) -> tuple[Codes, list[str]]:
    """Each row's track, numbered by first appearance, and the tracks' labels."""
    columns, why = _key_columns(table)
    if not columns:
        return np.zeros(len(table), np.int8), [""]
    table.explain("track", columns, why)
    if not all(map(table.is_numeric, columns)):
        table.require_words()
    keys = [_cells(table, k) for k in columns]
    codes = pd.DataFrame(dict(enumerate(keys))).groupby(list(range(len(keys))), sort=False).ngroup()
    firsts = codes.drop_duplicates().index
    labels = [printable(" ".join(str(key[row]) for key in keys).strip()) for row in firsts]
    return codes.to_numpy(np.int32), labels


def _flag(table: Table, column: int, true_is_lost: bool | None) -> Mask | None:
    """Where a column says that tracking was lost. None if it holds something else."""
    codes, distinct = pd.factorize(table.cells[column][table.rows], use_na_sentinel=False)
    words = ["" if pd.isna(cell) else str(cell).strip().lower() for cell in distinct]
    is_flag = all(re.fullmatch(f"{_TRUE}|{_FALSE}|", word) for word in words)
    if is_flag and true_is_lost is not None:
        bad = [bool(re.fullmatch(_TRUE if true_is_lost else _FALSE, word)) for word in words]
    elif table.is_numeric(column):
        return None
    else:
        # A tracker that has stopped is lost, and a car that has is not.
        is_tracker = "track" in table.name(column).text.lower()
        pattern = _LOST_STATE + "|paused|stopped|failed" * is_tracker
        bad = [bool(re.fullmatch(pattern, plain_name(word))) for word in words]
    return np.array(bad)[codes] if is_flag or any(bad) else None


def _flagged(table: Table, frame: Collection[str]) -> dict[int, tuple[str, Mask]]:
    """For each column that marks lost rows: its role, and those rows."""
    found: dict[int, tuple[str, Mask]] = {}
    if stated := {role: table.given[role] for role in ("lost", "valid") if role in table.given}:
        for role, column in ((role, k) for role, columns in stated.items() for k in columns):
            if (bad := _flag(table, column, role == "lost")) is None:
                cause = f"--columns: {role} takes a column of true and false, or of 1 and 0"
                raise DataError(table.source, cause)
            found[column] = role, bad
        return found
    for k, name in enumerate(table.names):
        words = set(name.words) - set(frame)
        if words & (_LOST | _VALID | _STATE) and words <= _LOST | _VALID | _STATE | _FILLER:
            meaning = True if words & _LOST else False if words & _VALID else None
            meaning = not meaning if "not" in words and meaning is not None else meaning
            # In a state, 0 and 1 are codes whose meaning the name does not give.
            meaning = None if words & _STATE and table.cells[k].dtype != bool else meaning
            if (bad := _flag(table, k, meaning)) is not None and bad.any():
                found[k] = "valid" if meaning is False else "lost", bad
    return found


def _is_idle(table: Table, columns: Sequence[int]) -> Mask:
    """Where the columns hold no new measurement: only gaps, 0, 1, or the row before."""
    idle = np.ones(len(table), bool)
    for values in map(table.values, columns):
        idle &= ~np.isfinite(values) | np.isin(values, [0, 1]) | (values == np.roll(values, 1))
    return idle


def find_lost(table: Table, parts: Sequence[Sequence[int]], frame: Collection[str]) -> Mask:
    """The rows that lack a whole part of the pose, or that a column marks as lost."""
    lost = np.logical_or.reduce([table.missing(columns) for columns in parts if columns])
    table.refuse(lost & lost.all(), "every row is empty")
    if lost.any():
        table.warn(f"dropped {lost.sum()} row(s) with no values, as lost tracking")
    flagged = _flagged(table, frame)
    is_confirmed = bool(table.given.keys() & {"lost", "valid"})
    for column, (role, bad) in list(flagged.items()):
        is_outcome = set(table.name(column).words) <= _OUTCOMES | {"is"} and not is_confirmed
        if is_outcome and not _is_idle(table, parts[0])[bad].any():
            option = table.option({role: column})
            table.doubt(f"the pose moves on where {table.label(column)} is false: or give {option}")
            del flagged[column]
    for column, (_, bad) in flagged.items():
        table.explain("lost", list(flagged), "marks the rows where tracking was lost")
        if count := np.count_nonzero(bad & ~lost):
            table.warn(f"dropped {count} row(s) that {table.label(column)} marks as lost")
        lost |= bad
    if lost.all() or (lost.mean() > 0.5 and lost.sum() > 3 and not is_confirmed):
        cause = f"{lost.sum():,} of its {len(lost):,} rows are empty or marked as lost"
        advice = f"to drop the empty rows alone, give {table.option({'lost': None})}"
        if flagged and not lost.all():
            confirmed = table.option({role: column for column, (role, _) in flagged.items()})
            advice = f"to drop them all, give {confirmed}; {advice}"
        raise DataError(table.source, f"{cause}: {advice}")
    return lost


def find_fillers(
    poses: Float[np.ndarray, "rows 4 4"], times: Float[np.ndarray, " rows"], codes: Codes
) -> Mask:
    """Rows that leap to exactly 0, or to a mark such as -9999, as a tracker's do when lost."""
    x, y, z = poses[:, :3, 3].T
    blank = (x == y) & (y == z) & ((x == 0) | (np.abs(x) >= 999))
    if not blank.any() or (~blank).sum() < 10:
        return np.zeros_like(blank)
    # Over a gap in time, a body may move far.
    waits = np.fmax(np.diff(times) / usual_step(times), 1)
    steps = np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1) / waits
    within = codes[1:] == codes[:-1]
    ordinary = steps[within & ~blank[1:] & ~blank[:-1]]
    usual = np.quantile(ordinary, 0.9) if len(ordinary) else 0
    leaps = np.flatnonzero(within & (blank[1:] != blank[:-1]) & (steps > 20 * usual) & (usual > 0))
    runs = np.cumsum(np.r_[True, (blank[1:] != blank[:-1]) | ~within])
    return blank & np.isin(runs, runs[np.r_[leaps, leaps + 1]])


def _groupings(table: Table, taken: Collection[int]) -> dict[int, Codes]:
    """The unused columns that could label tracks, each with its rows' groups."""
    found = {}
    for k in set(range(table.width)) - set(taken):
        cells = table.cells[k][table.rows]
        if cells.dtype.kind != "f" or (cells == cells.round()).all():
            codes, labels = pd.factorize(cells, use_na_sentinel=False)
            if 2 <= len(labels) <= len(codes) / 2:
                found[k] = codes
    return dict(sorted(found.items(), key=lambda item: (item[1].max(), item[0])))


def track_advice(table: Table, taken: Collection[int], times: Float[np.ndarray, " rows"]) -> str:
    """How to go on, if time runs forward within each value of some column."""
    for column, codes in _groupings(table, taken).items():
        order = np.argsort(codes, kind="stable")
        forward = np.diff(times[order])[np.diff(codes[order]) == 0] > 0
        if forward.mean() > 0.99 and (np.diff(times) <= 0).sum() > (~forward).sum():
            option = flag("track", table.label(column))
            return f"if column {column + 1} tells tracks apart, give {option}"
    return ""


def refuse_interleaved(table: Table, taken: Collection[int], poses: np.ndarray) -> None:
    """Refuse rows that leap to and fro between bodies, as some column tells."""
    some, flat = table.take(_SAMPLE), poses[_SAMPLE, :3].reshape(-1, 12)
    for column, codes in _groupings(some, taken).items():
        order, switches = np.argsort(codes, kind="stable"), np.diff(codes) != 0
        if switches.sum() < max(len(codes) / 20, 2 * codes.max() + 1):
            continue
        across = np.linalg.norm(np.diff(flat, axis=0), axis=1)[switches]
        within = np.linalg.norm(np.diff(flat[order], axis=0), axis=1)[np.diff(codes[order]) == 0]
        if np.median(across) > 5 * np.quantile(within, 0.75):
            cause = f"the pose leaps whenever column {column + 1} changes, as if between bodies"
            options = f"{flag('track', table.label(column))}, or else {flag('track', 'none')}"
            raise DataError(table.source, f"{cause}: give {options}")
