"""A job: points in, a density out."""

from manijax.tables.learning import learn_density

__all__ = ["learn_density"]
