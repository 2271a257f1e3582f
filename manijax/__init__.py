"""Predict things that live on manifolds: directions, rotations, poses, frames, covariances."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from manijax.store import load, save

__version__ = "0.1.0"
__all__ = ["load", "save"]


def __getattr__(name: str) -> Any:
    # Lazy, so that importing the geometry does not load Flax.
    if name in __all__:
        from manijax import store

        return getattr(store, name)
    raise AttributeError(f"module 'manijax' has no attribute {name!r}")
