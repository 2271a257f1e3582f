"""Predict things that live on manifolds: directions, rotations, poses, frames, covariances."""

import importlib
from typing import TYPE_CHECKING, Any

from manijax._core import compiler as _compiler

if TYPE_CHECKING:
    from manijax.projection import learn_projection
    from manijax.store.saving import load, save
    from manijax.tables import learn_density

__version__ = "0.3.0"
__all__ = ["learn_density", "learn_projection", "load", "save"]

_HOMES = {
    "learn_density": "tables",
    "learn_projection": "projection",
    "load": "store.saving",
    "save": "store.saving",
}

_compiler.avoid_wrong_sums()


def __getattr__(name: str) -> Any:
    # Lazy, so that importing the geometry does not load Flax.
    if name in _HOMES:
        return getattr(importlib.import_module(f"manijax.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'manijax' has no attribute {name!r}")
