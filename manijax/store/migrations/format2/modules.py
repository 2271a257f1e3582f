"""The Flax modules of format 2."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from manijax.store.tree import Node

CONVERTERS: dict[str, Callable[[Node], Any]] = {
    "Continuation": lambda node: replace(node, tag="CachedDecoder"),
    "Transformer": lambda node: replace(node, fields=node.fields | {"relative": False}),
}
