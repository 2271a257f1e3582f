"""The densities and charts of format 2."""

from collections.abc import Callable
from typing import Any

from manijax.store.tree import Node

CONVERTERS: dict[str, Callable[[Node], Any]] = {}
