"""What a Flax module holds beyond its constructor's arguments: its arrays, and its mode."""

from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

# What `train()` and `eval()` set. In the wrong mode, a model would answer otherwise in silence.
_FLAGS = ("deterministic", "use_running_average")


def _name(place: str, path: tuple[Any, ...], mark: str = ":") -> str:
    return f"{place}{mark}{'.'.join(map(str, path))}"


def _entries(place: str, module: nnx.Module) -> Iterator[tuple[str | None, tuple[Any, ...], Any]]:
    """Each variable or bare array, with its path, and its saved name if it is saved."""
    for path, entry in nnx.to_flat_state(nnx.state(module)):
        if isinstance(entry, nnx.Variable):
            kept = not isinstance(entry, nnx.RngState) and entry.get_value() is not None
            yield _name(place, path) if kept else None, path, entry
        else:
            is_array = isinstance(entry, jax.Array | np.ndarray)
            kept = is_array and not jnp.issubdtype(entry.dtype, jax.dtypes.prng_key)
            yield _name(place, path, "#") if kept else None, path, entry


def _value(entry: Any) -> Any:
    return entry.get_value() if isinstance(entry, nnx.Variable) else entry


def _flags(place: str, module: nnx.Module) -> Iterator[tuple[str, nnx.Module, str]]:
    for path, layer in nnx.iter_modules(module):
        for flag in _FLAGS:
            if isinstance(getattr(layer, flag, None), bool):
                yield _name(place, (*path, flag)), layer, flag


def weights(place: str, module: nnx.Module) -> dict[str, Any]:
    """By the module's place in the model, ``:`` for a variable or else ``#``, and the path."""
    return {name: _value(entry) for name, _, entry in _entries(place, module) if name}


def modes(place: str, module: nnx.Module) -> dict[str, bool]:
    return {name: getattr(layer, flag) for name, layer, flag in _flags(place, module)}


def filled(
    place: str, module: nnx.Module, arrays: Mapping[str, np.ndarray], saved: Mapping[str, bool]
) -> nnx.Module:
    """A copy of a module, with the `weights` and the `modes` that were saved for its place."""
    left = {name for name in arrays if name.startswith((f"{place}:", f"{place}#"))}
    flat = []
    for name, path, entry in _entries(place, module):
        # Format 1 has no bare arrays.
        if name and (name in left or isinstance(entry, nnx.Variable)):
            shape = np.shape(_value(entry))
            # Inside a mixture, modules may be stacked on first axes.
            stacked = arrays[name].ndim - len(shape) if name in left and place != "model" else 0
            if name not in left or arrays[name].shape[stacked:] != shape:
                raise ValueError(f"the weights do not fit the model, at {name}")
            left.remove(name)
            value = jax.device_put(arrays[name])
            if isinstance(entry, nnx.Variable):
                entry = entry.replace(value)
            else:
                entry = np.array(arrays[name]) if isinstance(entry, np.ndarray) else value
        flat.append((path, entry))
    if left:
        raise ValueError(f"the weights do not fit the model, at {min(left)}")
    module = nnx.merge(nnx.graphdef(module), nnx.from_flat_state(flat), copy=True)
    for name, layer, flag in _flags(place, module):
        setattr(layer, flag, saved.get(name, getattr(layer, flag)))
    return module
