"""A saved model as plain data, and that data as JSON with its arrays apart."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Arrays = Mapping[str, np.ndarray]


@dataclass(eq=False)
class Node:
    """One stored thing.

    Attributes:
        fields: each is None, a number, a text, an array, a `Node`, or a tuple or a dict of these.
        weights: of a Flax module that is inside no other, all its arrays by their dotted paths.
        modes: of such a module, its layers' flags for training or evaluation, likewise.
        own: it is of a user's class, whose name is the ``tag``.
    """

    tag: str
    fields: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, np.ndarray] = field(default_factory=dict)
    modes: dict[str, bool] = field(default_factory=dict)
    own: bool = False

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]


def nodes(tree: Any) -> Iterator[Node]:
    """All that a tree holds, the outer first."""
    if isinstance(tree, Node):
        yield tree
        yield from nodes(tree.fields)
    elif isinstance(tree, tuple | dict):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from nodes(child)


def under(prefix: str, named: Mapping[str, Any]) -> dict[str, Any]:
    """The entries whose names start with ``prefix``, by the rest of their names."""
    return {
        name.removeprefix(prefix): value for name, value in named.items() if name.startswith(prefix)
    }


def encode(root: Node) -> tuple[Any, Arrays]:
    """An array is named after its place in the tree, and a weight ``PLACE:PATH``."""
    arrays: dict[str, np.ndarray] = {}
    # A module's field may be one of its weights too, and is then stored once.
    names: dict[int, str] = {}

    def keep(name: str, array: np.ndarray) -> None:
        arrays[name] = array
        names.setdefault(id(array), name)

    def spec_of(value: Any, place: str) -> Any:
        if isinstance(value, Node):
            return node_spec(value, place)
        if isinstance(value, tuple):
            return [spec_of(item, f"{place}.{k}") for k, item in enumerate(value)]
        if isinstance(value, dict):
            # By number, since a user's key may hold any character.
            items = enumerate(value.items())
            return {"map": {key: spec_of(item, f"{place}.{k}") for k, (key, item) in items}}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if id(value) not in names:
            keep(place, value)
        return {"array": names[id(value)]}

    def node_spec(node: Node, place: str) -> dict[str, Any]:
        for path, array in node.weights.items():
            keep(f"{place}:{path}", array)
        fields = {name: spec_of(value, f"{place}.{name}") for name, value in node.fields.items()}
        spec = {"own" if node.own else "tag": node.tag, "fields": fields}
        if node.weights or node.modes:
            spec |= {"weights": place, "modes": node.modes}
        return spec

    return node_spec(root, "model"), arrays


def decode(spec: Any, arrays: Arrays) -> Any:
    if isinstance(spec, list):
        return tuple(decode(item, arrays) for item in spec)
    if not isinstance(spec, dict):
        return spec
    if "array" in spec:
        return arrays[spec["array"]]
    if "map" in spec:
        return {key: decode(item, arrays) for key, item in spec["map"].items()}
    own = "own" in spec
    fields = {name: decode(value, arrays) for name, value in spec["fields"].items()}
    weights = under(f"{spec['weights']}:", arrays) if "weights" in spec else {}
    return Node(spec["own" if own else "tag"], fields, weights, spec.get("modes", {}), own)
