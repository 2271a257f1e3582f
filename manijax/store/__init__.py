"""Saving and loading models."""

from manijax.store.folder import check_free, load, save

__all__ = ["check_free", "load", "save"]
