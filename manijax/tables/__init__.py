"""A job: a table in, a density out."""

from manijax.tables.figures import plot_model
from manijax.tables.files import sample_file, score_file
from manijax.tables.fitting import fit
from manijax.tables.learning import learn_density
from manijax.tables.model import TableModel
from manijax.tables.texture import texture_index

__all__ = [
    "TableModel",
    "fit",
    "learn_density",
    "plot_model",
    "sample_file",
    "score_file",
    "texture_index",
]
