"""The columns that say how much each row counts, and which rows belong together."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from manijax._core.errors import DataError
from manijax.data import contexts, matching
from manijax.data.factors import Layout
from manijax.data.sieve import Sieve
from manijax.data.table import Table


def read_weights(sieve: Sieve, columns: Sequence[int]) -> Float[np.ndarray, " rows"]:
    table, k = sieve.table, columns[0]
    if len(columns) > 1:
        raise DataError(table.source, "--weights takes one column")
    weights = table.values(k)
    table.refuse_cells(k, table.faulty(k) & sieve.kept)
    table.refuse((weights < 0) & sieve.kept, f"the weight, in column {k + 1}, is negative")
    sieve.drop(table.missing([k]) | (weights == 0), "row(s) with no weight")
    table.explain("weights", [k], "")
    return weights


def weights_as_before(table: Table, layout: Layout) -> Float[np.ndarray, " rows"] | None:
    """If this table has the model's column. A row needs no weight to be scored, so none is lost."""
    if not (entry := layout.get("weights")):
        return None
    k = matching.locate(table, entry["name"])
    if k is None and table.width == layout["width"] and not (table.names and layout["header"]):
        k = entry["number"] - 1
    if k is None:
        return None
    weights = table.values(k)
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        table.warn(f"{bad.sum():,} row(s) have no usable {entry['name']}, and so a weight of 0")
    return np.where(bad, 0, weights)


def read_groups(sieve: Sieve, columns: Sequence[int]) -> Int[np.ndarray, " kept"]:
    members = [contexts.labels(sieve.table, k) for k in columns]
    sieve.drop(np.any([labels == "" for labels in members], 0), "row(s) with no group")
    codes = pd.MultiIndex.from_arrays([labels[sieve.kept] for labels in members]).factorize()[0]
    sieve.table.explain("groups", columns, f"{codes.max() + 1:,}, each held out whole")
    return codes
