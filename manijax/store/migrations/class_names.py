"""The JSON of formats 1 and 2, which named each object's class and its constructor's arguments."""

from collections.abc import Mapping
from typing import Any

from manijax.store.tree import Arrays, Node, under


def parse_model(model: Any, arrays: Arrays, modes: Mapping[str, bool]) -> Node:
    def each(specs: Mapping[str, Any], place: str) -> dict[str, Any]:
        return {name: parse(spec, f"{place}.{name}") for name, spec in specs.items()}

    def parse(spec: Any, place: str) -> Any:
        if isinstance(spec, list):
            return tuple(parse(item, f"{place}.{k}") for k, item in enumerate(spec))
        if not isinstance(spec, dict):
            return spec
        if "array" in spec:
            return arrays[spec["array"]]
        if "map" in spec:
            return each(spec["map"], place)
        # A colon marked a variable, and a hash a bare array.
        state = under(f"{place}:", arrays) | under(f"{place}#", arrays), under(f"{place}:", modes)
        if "custom" in spec:
            return Node(spec["custom"], each(spec.get("fields", {}), place), *state, own=True)
        return Node(spec["class"], each(spec["arguments"], place), *state)

    return parse(model, "model")
