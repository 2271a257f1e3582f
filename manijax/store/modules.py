"""What a Flax module holds beyond its fields: its arrays, and its mode."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from manijax.store.tree import Node

# What `train()` and `eval()` set. In the wrong mode, a model would answer otherwise in silence.
_FLAGS = ("deterministic", "use_running_average")


def _dotted(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path))


def _value(entry: Any) -> Any:
    return entry.get_value() if isinstance(entry, nnx.Variable) else entry


def _is_saved(entry: Any) -> bool:
    """All variables and bare arrays are, but for the state of random numbers."""
    if isinstance(entry, nnx.Variable):
        return not isinstance(entry, nnx.RngState) and entry.get_value() is not None
    is_array = isinstance(entry, jax.Array | np.ndarray)
    return is_array and not jnp.issubdtype(entry.dtype, jax.dtypes.prng_key)


def _flags(module: nnx.Module) -> Iterator[tuple[str, nnx.Module, str]]:
    for path, layer in nnx.iter_modules(module):
        for flag in _FLAGS:
            if isinstance(getattr(layer, flag, None), bool):
                yield _dotted((*path, flag)), layer, flag


def weights(module: nnx.Module) -> dict[str, Any]:
    entries = nnx.to_flat_state(nnx.state(module))
    return {_dotted(path): _value(entry) for path, entry in entries if _is_saved(entry)}


def modes(module: nnx.Module) -> dict[str, bool]:
    return {name: getattr(layer, flag) for name, layer, flag in _flags(module)}


def misfit(name: str) -> ValueError:
    return ValueError(f"the weights do not fit the model, at {name}")


def filled(module: nnx.Module, saved: Node, *, stacked: bool) -> nnx.Module:
    """A copy of a module, with the saved weights and modes.

    With ``stacked``, the weights may have more first axes, as those of a mixture's members do.
    """
    left = dict(saved.weights)
    flat = []
    for path, entry in nnx.to_flat_state(nnx.state(module)):
        name = _dotted(path)
        if name in left:
            array = left.pop(name)
            shape = np.shape(_value(entry))
            extra = array.ndim - len(shape) if stacked else 0
            if array.shape[extra:] != shape:
                raise misfit(name)
            if isinstance(entry, nnx.Variable):
                entry = entry.replace(jax.device_put(array))
            else:
                entry = np.array(array) if isinstance(entry, np.ndarray) else jax.device_put(array)
        # A bare array that was not saved keeps the value that its constructor gave it.
        elif isinstance(entry, nnx.Variable) and _is_saved(entry):
            raise misfit(name)
        flat.append((path, entry))
    if left:
        raise misfit(min(left))
    module = nnx.merge(nnx.graphdef(module), nnx.from_flat_state(flat), copy=True)
    for name, layer, flag in _flags(module):
        setattr(layer, flag, saved.modes.get(name, getattr(layer, flag)))
    return module
