"""A job: samples of a set in, a projection onto it out."""

from manijax.projection.learning import learn_projection

__all__ = ["learn_projection"]
