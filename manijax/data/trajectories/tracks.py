"""Which rows are one body's poses, and the checks that no bodies are mixed."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from jaxtyping import Int

from manijax._core.errors import option
from manijax._core.text import printable
from manijax.data.schema import Role
from manijax.data.schema.header import BY_NAME
from manijax.data.schema.poses import BY_FRAMES
from manijax.data.tabular import Table
from manijax.data.trajectory import Poses

Codes = Int[np.ndarray, " rows"]

_SAMPLE = slice(5000)


def _labels(table: Table, column: int) -> np.ndarray:
    """Whole numbers as they are, which spares parsing the rows again, and all else as text."""
    cells = table.cells[column]
    return cells[table.rows] if cells.dtype.kind == "i" else table.text(column)


def find_tracks(table: Table, track: Role) -> tuple[Codes, list[str]]:
    """Each row's track, numbered by first appearance, and the tracks' labels."""
    columns = [k for k in track.columns if k is not None]
    # To a navigator, a track is a heading.
    if track.why == BY_NAME and (table.values(columns[0]) % 1 > 0).any():
        label = table.header.label(columns[0])
        choices = f"{option('track', 'none')} if it is a heading, or else {option('track', label)}"
        raise table.header.error(f"{label} holds fractions: give {choices}")
    if not all(map(table.is_numeric, columns)):
        table.require_text()
    keys = [_labels(table, k) for k in columns]
    if track.why == BY_FRAMES:
        keys = [key for key in keys if len(set(key) - {""}) > 1]
    if not keys:
        return np.zeros(len(table), np.int8), [""]
    codes = pd.DataFrame(dict(enumerate(keys))).groupby(list(range(len(keys))), sort=False).ngroup()
    firsts = codes.drop_duplicates().index
    labels = [printable(" ".join(str(key[row]) for key in keys).strip()) for row in firsts]
    return codes.to_numpy(np.int32), labels


def refuse_interleaved(table: Table, used: Collection[int], poses: Poses) -> None:
    """Refuse rows that leap to and fro between bodies whenever an unused column changes."""
    flat = poses[_SAMPLE, :3].reshape(-1, 12)
    steps = np.linalg.norm(np.diff(flat, axis=0), axis=1)
    for column in sorted(set(range(table.header.width)) - set(used) - table.header.constant):
        codes, labels = pd.factorize(table.cells[column][table.rows[_SAMPLE]])
        switches = np.diff(codes) != 0
        if switches.sum() < max(len(codes) / 20, 2 * len(labels) - 1, 3):
            continue
        order = np.argsort(codes, kind="stable")
        within = np.linalg.norm(np.diff(flat[order], axis=0), axis=1)[np.diff(codes[order]) == 0]
        if np.median(steps[switches]) > 5 * np.quantile(within, 0.75):
            cause = f"the pose leaps whenever column {column + 1} changes, as if between bodies"
            choice = option("track", table.header.label(column))
            raise table.header.error(f"{cause}: give {choice}, or else {option('track', 'none')}")
