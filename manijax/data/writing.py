"""CSV files, in which text from a user's file stays text when a spreadsheet opens them."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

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
        return f"'{cell}"
    return cell


def write_csv(
    path: str | PathLike[str], columns: Mapping[str, ArrayLike], float_format: str | None = None
) -> None:
    """Write a table of named columns, whole or not at all."""
    frame = pd.DataFrame(columns)
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = frame[name].map(_inert)
    with replacing(path) as file:
        header = [_inert(name) for name in columns]
        frame.to_csv(
            file, header=header, index=False, float_format=float_format, lineterminator="\n"
        )
