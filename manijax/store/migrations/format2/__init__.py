"""Format 2 to 3. A class with no converter became the tag of its name, with the same fields.

A converter takes an old class's node, whose fields are converted already, and returns what stands
for it today.
"""

from dataclasses import replace
from typing import Any

from manijax.store.migrations.format2 import densities, forecast, modules, pose, tables
from manijax.store.tree import Node

_CONVERTERS = {
    name: converter
    for part in (densities, forecast, modules, pose, tables)
    for name, converter in part.CONVERTERS.items()
}


def upgrade(tree: Any) -> Any:
    if isinstance(tree, tuple):
        return tuple(map(upgrade, tree))
    if isinstance(tree, dict):
        return {key: upgrade(item) for key, item in tree.items()}
    if not isinstance(tree, Node):
        return tree
    node = replace(tree, fields=upgrade(tree.fields))
    if node.own or node.tag not in _CONVERTERS:
        return node
    return _CONVERTERS[node.tag](node)
