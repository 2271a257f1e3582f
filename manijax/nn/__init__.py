"""Flax NNX modules whose outputs lie on a set by construction."""

from manijax.nn.constraints import Exponential, Projected, Readout, Unconstrained
from manijax.nn.transformer import Transformer

__all__ = ["Exponential", "Projected", "Readout", "Transformer", "Unconstrained"]
