"""Saved models: a folder with ``config.json`` and a safetensors file. Loading runs no code from it.

`saving` turns objects to a `tree` of `tags` and fields, and `folder` puts that on disk. What an
earlier release saved passes through `migrations`. Only `saving` and what it imports need JAX.
"""
