"""CSV files, in which text from a user's file stays text when a spreadsheet opens them."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from manijax._core.files import replacing


def _inert(cell: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(("=", "+", "-", "@")):
        return cell
    try:
        float(cell)
    except ValueError:
        # A sign alone, as for a strand, is no formula.
        return f"'{cell}" if len(cell) > 1 else cell
    return cell


def write_blocks(
    path: str | PathLike[str], blocks: Iterable[pd.DataFrame], float_format: str | None = None
) -> None:
    """Write a table that comes some rows at a time, whole or not at all."""
    with replacing(path) as file:
        for k, frame in enumerate(blocks):
            for column in np.flatnonzero([dtype.kind not in "iuf" for dtype in frame.dtypes]):
                frame.isetitem(column, frame.iloc[:, column].map(_inert))
            frame.to_csv(
                file,
                sep="\t" if Path(path).suffix == ".tsv" else ",",
                header=k == 0 and [_inert(name) for name in frame.columns],
                index=False,
                float_format=float_format,
                lineterminator="\n",
            )


def write_csv(
    path: str | PathLike[str], columns: Mapping[str, ArrayLike], float_format: str | None = None
) -> None:
    """Write a table of named columns, whole or not at all."""
    write_blocks(path, [pd.DataFrame(columns)], float_format)
