"""The densities and charts of format 2."""

from collections.abc import Callable
from typing import Any

from manijax.store.tree import Node


def _adopted(node: Node) -> Node:
    """A user's chart was wrapped, if it had the first release's methods."""
    return node["chart"]


CONVERTERS: dict[str, Callable[[Node], Any]] = {"Adopted": _adopted}
