"""Filling gaps in motion capture."""
