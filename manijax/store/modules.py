"""What a Flax module holds beyond its constructor's arguments: its variables, and its mode."""

from collections.abc import Iterator, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx

_WEIGHTS = nnx.All(nnx.Variable, nnx.Not(nnx.RngState))
# What `train()` and `eval()` set. In the wrong mode, a model would answer otherwise in silence.
_FLAGS = ("deterministic", "use_running_average")


def _name(place: str, path: tuple[Any, ...]) -> str:
    return f"{place}:{'.'.join(map(str, path))}"


def _variables(place: str, module: nnx.Module) -> dict[str, nnx.Variable]:
    flat = nnx.to_flat_state(nnx.state(module, _WEIGHTS))
    return {_name(place, path): v for path, v in flat if v.get_value() is not None}


def _flags(place: str, module: nnx.Module) -> Iterator[tuple[str, nnx.Module, str]]:
    for path, layer in nnx.iter_modules(module):
        for flag in _FLAGS:
            if isinstance(getattr(layer, flag, None), bool):
                yield _name(place, (*path, flag)), layer, flag


def weights(place: str, module: nnx.Module) -> dict[str, Any]:
    """By the module's place in the model, a colon, and the path within it."""
    return {name: variable.get_value() for name, variable in _variables(place, module).items()}


def modes(place: str, module: nnx.Module) -> dict[str, bool]:
    return {name: getattr(layer, flag) for name, layer, flag in _flags(place, module)}


def fill(
    place: str, module: nnx.Module, arrays: Mapping[str, np.ndarray], saved: Mapping[str, bool]
) -> None:
    """Give a module the `weights` and the `modes` that were saved for its place."""
    variables = _variables(place, module)
    found = {name: a.shape for name, a in arrays.items() if name.startswith(f"{place}:")}
    if odd := set(found.items()) ^ {(n, np.shape(v.get_value())) for n, v in variables.items()}:
        raise ValueError(f"the weights do not fit the model, at {min(odd)[0]}")
    for name, variable in variables.items():
        variable.set_value(jnp.asarray(arrays[name]))
    for name, layer, flag in _flags(place, module):
        setattr(layer, flag, saved.get(name, getattr(layer, flag)))
