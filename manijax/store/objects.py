"""Objects to a tree of tags and fields, and back."""

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from flax import nnx

from manijax import __version__
from manijax.density import Density
from manijax.density.batching import Batched
from manijax.store import modules
from manijax.store.tags import TAGS
from manijax.store.tree import Node

_TAG_OF = {stored.cls: tag for tag, stored in TAGS.items()}


def is_stored(value: Any) -> bool:
    """Whether it is one of the library's things that have a tag."""
    return type(value) in _TAG_OF


def _attributes(value: Any) -> dict[str, str]:
    """The attribute for each field. A user's dataclass has those that tell it from another."""
    if is_stored(value):
        return TAGS[_TAG_OF[type(value)]].keywords
    if dataclasses.is_dataclass(value) and not isinstance(value, nnx.Module | type):
        return {field.name: field.name for field in dataclasses.fields(value) if field.init}
    return {}


def to_tree(value: Any, in_module: bool = False) -> Any:
    """The outermost modules take the weights of all that they hold."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str | jax.Array | np.ndarray):
        return value
    if isinstance(value, tuple | list | nnx.List):
        return tuple(to_tree(item, in_module) for item in value)
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: to_tree(item, in_module) for key, item in value.items()}
    cls = type(value)
    node = Node(_TAG_OF.get(cls, cls.__name__), own=cls not in _TAG_OF)
    if isinstance(value, nnx.Module) and not in_module:
        node.weights = modules.weights(value)
        node.modes = modules.modes(value)
        in_module = True
    for name, attribute in _attributes(value).items():
        node.fields[name] = to_tree(getattr(value, attribute), in_module)
    if isinstance(value, Batched) and value.stack:
        node.fields["stack_axes"] = value.stack
    return node


def _plain(tree: Any) -> Any:
    """Without nodes or arrays, to compare and to show."""
    if isinstance(tree, Node):
        return tree.tag, _plain(tree.fields)
    if isinstance(tree, dict):
        return {key: _plain(item) for key, item in tree.items()}
    if isinstance(tree, tuple):
        return tuple(map(_plain, tree))
    return tree.tolist() if isinstance(tree, jax.Array | np.ndarray) else tree


@dataclass(frozen=True)
class Builder:
    """Builds the objects of the tree ``root``. ``own`` has objects of the user's own classes."""

    root: Node
    own: Sequence[Any]

    def build(self, tree: Any, in_module: bool = False) -> Any:
        if isinstance(tree, np.ndarray):
            return jax.device_put(tree)
        if isinstance(tree, tuple):
            return tuple(self.build(item, in_module) for item in tree)
        if isinstance(tree, dict):
            return {key: self.build(item, in_module) for key, item in tree.items()}
        if not isinstance(tree, Node):
            return tree
        value = self._own(tree, in_module) if tree.own else self._new(tree, in_module)
        if isinstance(value, nnx.Module) and not in_module:
            return modules.filled(value, tree, stacked=tree is not self.root)
        return value

    def _own(self, node: Node, in_module: bool) -> Any:
        given = [one for one in self.own if type(one).__name__ == node.tag]
        if not given:
            raise ValueError(
                f"it uses your own class {node.tag}: pass that object as `own=`, "
                "or a model of the same architecture as `like=`"
            )
        if not node.fields:
            return nnx.clone(given[0]) if isinstance(given[0], nnx.Module) else given[0]
        if isinstance(given[0], Density):
            return dataclasses.replace(given[0], **self.build(node.fields, in_module))  # type: ignore[type-var]
        for one in given:
            # As text, in which NaN equals NaN.
            if repr(_plain(to_tree(one))) == repr(_plain(node)):
                return one
        saved = _plain(node.fields)
        raise ValueError(f"it was saved with another {node.tag} than any given: {saved}")

    def _new(self, node: Node, in_module: bool) -> Any:
        if node.tag not in TAGS:
            raise ValueError(f"manijax {__version__} stores no {node.tag}: upgrade it")
        stored = TAGS[node.tag]
        is_module = issubclass(stored.cls, nnx.Module)

        def construct() -> Any:
            fields = self.build(node.fields, in_module or is_module)
            spread = fields.pop(stored.fields[1:]) if stored.fields.startswith("*") else ()
            stack = fields.pop("stack_axes", 0)
            keywords = {stored.keywords[name]: value for name, value in fields.items()}
            if "rngs" in inspect.signature(stored.cls.__init__).parameters:  # type: ignore[misc]
                keywords["rngs"] = nnx.Rngs(0)
            value = stored.cls(*spread, **keywords)
            if stack:
                value.restack(stack)
            return value

        if stored.traced and not in_module and not self.own:
            return nnx.eval_shape(construct)
        return construct()
