"""Flax NNX modules whose outputs are points of a set, or densities on it."""

from manijax.nn.anchors import Anchors, anchor_loss
from manijax.nn.backbones import pretrained
from manijax.nn.constraints import Exponential, Projected, Readout, Unconstrained
from manijax.nn.contexts import Category, Features, Image, Tokens
from manijax.nn.density_model import DensityModel
from manijax.nn.dinov2 import Dinov2
from manijax.nn.ensemble import Ensemble
from manijax.nn.ipdf import IPDF
from manijax.nn.local_density import LocalDensity
from manijax.nn.mixture_density import MixtureDensity
from manijax.nn.resnet import ResNet
from manijax.nn.rolling import rollout
from manijax.nn.sequence_density import SequenceDensity
from manijax.nn.transformer import Transformer

__all__ = [
    "IPDF",
    "Anchors",
    "Category",
    "DensityModel",
    "Dinov2",
    "Ensemble",
    "Exponential",
    "Features",
    "Image",
    "LocalDensity",
    "MixtureDensity",
    "Projected",
    "Readout",
    "ResNet",
    "SequenceDensity",
    "Tokens",
    "Transformer",
    "Unconstrained",
    "anchor_loss",
    "pretrained",
    "rollout",
]
