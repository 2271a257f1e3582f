"""Text to named columns, and back. pandas does the parsing."""

from manijax.data.tabular.reading import read_table
from manijax.data.tabular.table import Mask, Report, Table, Values
from manijax.data.tabular.text import MAX_LINES, Text
from manijax.data.tabular.writing import write_blocks, write_csv

__all__ = [
    "MAX_LINES",
    "Mask",
    "Report",
    "Table",
    "Text",
    "Values",
    "read_table",
    "write_blocks",
    "write_csv",
]
