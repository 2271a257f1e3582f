"""Simulators and renderers: data whose truth is known, with nothing to download."""
