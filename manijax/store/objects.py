"""Objects as JSON: each is its class's name and its constructor's arguments. Arrays go apart."""

import dataclasses
import inspect
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from flax import nnx

from manijax import __version__
from manijax.density import Density
from manijax.store import modules
from manijax.store.classes import CLASSES, WHOLLY_SAVED


def _parameters(cls: type) -> list[inspect.Parameter]:
    return list(inspect.signature(cls.__init__).parameters.values())[1:]  # type: ignore[misc]


def _text(spec: Any, arrays: Mapping[str, Any]) -> str:
    """A description with its arrays' values in it, to compare."""

    def with_values(node: dict[str, Any]) -> Any:
        return np.asarray(arrays[node["array"]]).tolist() if list(node) == ["array"] else node

    return repr(json.loads(json.dumps(spec), object_hook=with_values))


@dataclass
class Writer:
    """Collects the arrays and the modes of what it describes, under their places in the model."""

    arrays: dict[str, Any] = field(default_factory=dict)
    modes: dict[str, bool] = field(default_factory=dict)

    def describe(self, value: Any, place: str, in_module: bool = False) -> Any:
        """The outermost modules save the weights of all that they hold."""
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, jax.Array | np.ndarray):
            # A module has saved its own arrays already.
            place = next((name for name, known in self.arrays.items() if known is value), place)
            self.arrays[place] = value
            return {"array": place}
        if isinstance(value, tuple | list | nnx.List):
            return [self.describe(v, f"{place}.{k}", in_module) for k, v in enumerate(value)]
        if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
            return {"map": self._each(value, place, in_module)}
        if isinstance(value, nnx.Module) and not in_module:
            self.arrays |= modules.weights(place, value)
            self.modes |= modules.modes(place, value)
            in_module = True
        cls = type(value)
        if CLASSES.get(cls.__name__) is not cls:
            return {"custom": cls.__name__} | self._fields(value, place, in_module)
        given = {p.name: getattr(value, p.name) for p in _parameters(cls) if p.name != "rngs"}
        return {"class": cls.__name__, "arguments": self._each(given, place, in_module)}

    def _fields(self, value: Any, place: str, in_module: bool) -> dict[str, Any]:
        """Of a user's dataclass: what tells it from another of its class."""
        if not dataclasses.is_dataclass(value) or isinstance(value, nnx.Module | type):
            return {}
        given = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
        return {"fields": self._each(given, place, in_module)}

    def _each(self, values: Mapping[str, Any], place: str, in_module: bool) -> dict[str, Any]:
        return {k: self.describe(v, f"{place}.{k}", in_module) for k, v in values.items()}


@dataclass(frozen=True)
class Reader:
    """Builds what a `Writer` described. ``own`` has objects of the user's own classes."""

    arrays: Mapping[str, np.ndarray]
    modes: Mapping[str, bool]
    own: Sequence[Any]

    def filled(self, module: nnx.Module, place: str) -> nnx.Module:
        return modules.filled(place, module, self.arrays, self.modes)

    def build(self, spec: Any, place: str, in_module: bool = False) -> Any:
        if isinstance(spec, list):
            return tuple(self.build(v, f"{place}.{k}", in_module) for k, v in enumerate(spec))
        if not isinstance(spec, dict):
            return spec
        if "array" in spec:
            return jax.device_put(self.arrays[spec["array"]])
        if "map" in spec:
            return self._each(spec["map"], place, in_module)
        if spec.get("class") in WHOLLY_SAVED and not (in_module or self.own):
            return self.filled(nnx.eval_shape(lambda: self._new(spec, place, False)), place)
        value = (self._own if "custom" in spec else self._new)(spec, place, in_module)
        outermost = isinstance(value, nnx.Module) and not in_module
        return self.filled(value, place) if outermost else value

    def _each(self, specs: Mapping[str, Any], place: str, in_module: bool) -> dict[str, Any]:
        return {k: self.build(v, f"{place}.{k}", in_module) for k, v in specs.items()}

    def _own(self, spec: dict[str, Any], place: str, in_module: bool) -> Any:
        name = spec["custom"]
        if not (given := [one for one in self.own if type(one).__name__ == name]):
            raise ValueError(
                f"it uses your own class {name}: pass that object as `own=`, "
                "or a model of the same architecture as `like=`"
            )
        if "fields" not in spec:
            return nnx.clone(given[0]) if isinstance(given[0], nnx.Module) else given[0]
        if isinstance(given[0], Density):
            return dataclasses.replace(given[0], **self._each(spec["fields"], place, in_module))  # type: ignore[type-var]
        for one in given:
            writer = Writer()
            if _text(writer.describe(one, place), writer.arrays) == _text(spec, self.arrays):
                return one
        raise ValueError(f"it was saved with another {name} than any given: {spec['fields']}")

    def _new(self, spec: dict[str, Any], place: str, in_module: bool) -> Any:
        if spec["class"] not in CLASSES:
            raise ValueError(f"manijax {__version__} has no class {spec['class']}: upgrade it")
        cls = CLASSES[spec["class"]]
        named = self._each(spec["arguments"], place, in_module or issubclass(cls, nnx.Module))
        spread: tuple[Any, ...] = ()
        for parameter in _parameters(cls):
            if parameter.kind is parameter.VAR_POSITIONAL:
                spread = named.pop(parameter.name)
            elif parameter.name == "rngs":
                named["rngs"] = nnx.Rngs(0)
        return cls(*spread, **named)
