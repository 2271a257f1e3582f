"""Flax NNX modules whose outputs lie on a set by construction."""

from manijax.nn.anchors import Anchors, anchor_loss
from manijax.nn.constraints import Exponential, Projected, Readout, Unconstrained
from manijax.nn.transformer import Transformer

__all__ = [
    "Anchors",
    "Exponential",
    "Projected",
    "Readout",
    "Transformer",
    "Unconstrained",
    "anchor_loss",
]
