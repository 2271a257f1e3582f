"""Any pytree as stored data, and back: a dict, Linen's parameters, an Equinox module.

Plain containers are built again. Another node, and a leaf that is code, is stored by its class's
name alone, so loading it needs a pytree of the same kind to take them from.
"""

import collections
import dataclasses
import enum
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from flax import nnx
from flax.core import FrozenDict

from manijax.density import Density
from manijax.geometry import GroupAction, Projector
from manijax.store import modules
from manijax.store.objects import Builder, is_stored, to_tree
from manijax.store.tree import Node

_SEQUENCES: dict[str, Callable[..., Any]] = {"list": list, "tuple": tuple}
_MAPPINGS: dict[str, Callable[..., Any]] = {
    "dict": dict,
    "FrozenDict": FrozenDict,
    "OrderedDict": collections.OrderedDict,
}
_PLAIN = (*_SEQUENCES.values(), *_MAPPINGS.values())
_ARRAYS = jax.Array | np.ndarray | np.generic
_Path = tuple[Any, ...]
_NO_LIKE = object()


def _is_whole(value: Any) -> bool:
    """Whether `to_tree` stores it, though it may be a pytree too."""
    return value is None or is_stored(value) or isinstance(value, nnx.Module | Density)


def _children(value: Any) -> tuple[dict[Any, Any], Any] | None:
    """One level of a pytree, by key, with its structure. A leaf has none."""
    if _is_whole(value):
        return None
    pairs, structure = jax.tree.flatten_with_path(value, lambda part: part is not value)
    if jax.tree_util.all_leaves([value]) or not (pairs or type(value) in _PLAIN):
        return None
    # Each kind of key that JAX has is a record of one field.
    return {getattr(key, key.__match_args__[0]): child for (key,), child in pairs}, structure


def _place(path: _Path) -> str:
    return ".".join(map(str, path)) or "its root"


def _leaf(value: Any, path: _Path) -> Any:
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        impl = str(jax.random.key_impl(value))
        return Node("key", {"data": jax.random.key_data(value), "impl": impl})
    if isinstance(value, np.generic | complex) and not isinstance(value, str):
        return np.asarray(value)
    is_data = _is_whole(value) or isinstance(value, _ARRAYS | bool | int | float | str)
    is_code = callable(value) or dataclasses.is_dataclass(value)
    is_code |= isinstance(value, Projector | GroupAction | enum.Enum | np.dtype)
    if not is_data and not (is_code and path):
        got = f"{type(value).__name__} at {_place(path)}"
        raise TypeError(f"expected a model or a pytree of arrays, got a {got}")
    return to_tree(value)


def _stored(value: Any, path: _Path) -> Any:
    level = _children(value)
    if level is None:
        return _leaf(value, path)
    children = level[0]
    if type(value) is dict:
        # In its own order, where JAX sorts the keys.
        children = value
    values = tuple(_stored(child, (*path, key)) for key, child in children.items())
    fields = {"keys": tuple(map(to_tree, children)), "values": values}
    return Node("branch", fields | {"kind": type(value).__name__, "plain": type(value) in _PLAIN})


def to_node(model: Any) -> Node:
    """A model of the library's or a Flax module as itself, and any other as a ``Pytree``."""
    tree = _stored(model, ())
    whole = isinstance(tree, Node) and _is_whole(model)
    return tree if whole else Node("Pytree", {"tree": tree})


def _array(saved: np.ndarray, like: Any, path: _Path) -> Any:
    if like is not _NO_LIKE and (like is None or np.shape(like) != saved.shape):
        raise modules.misfit(_place(path))
    # JAX would narrow 64 bits in silence.
    fits = jax.dtypes.canonicalize_dtype(saved.dtype) == saved.dtype
    return jax.device_put(saved) if fits else np.array(saved)


def _branch(saved: Node, like: Any, own: Sequence[Any], path: _Path) -> Any:
    found = dict(zip(saved["keys"], saved["values"], strict=True))
    if like is _NO_LIKE:
        if not saved["plain"]:
            raise ValueError(
                f"it uses your own class {saved['kind']}: "
                "pass a model of the same architecture as `like=`"
            )
        built = {key: restored(item, like, own, (*path, key)) for key, item in found.items()}
        if saved["kind"] in _SEQUENCES:
            return _SEQUENCES[saved["kind"]](built.values())
        return _MAPPINGS[saved["kind"]](built)
    level = _children(like)
    if level is None:
        raise modules.misfit(_place(path))
    children, structure = level
    if odd := children.keys() ^ found.keys():
        raise modules.misfit(_place((*path, min(odd, key=str))))
    parts = [restored(found[key], child, own, (*path, key)) for key, child in children.items()]
    return structure.unflatten(parts)


def restored(saved: Any, like: Any = _NO_LIKE, own: Sequence[Any] = (), path: _Path = ()) -> Any:
    """What `to_node` took. Code comes from the same place in ``like``, or else from ``own``."""
    tag = saved.tag if isinstance(saved, Node) and not saved.own else None
    if tag == "Pytree":
        return restored(saved["tree"], like, own, path)
    if tag == "branch":
        return _branch(saved, like, own, path)
    if isinstance(like, nnx.Module) and isinstance(saved, Node):
        return modules.filled(like, saved, stacked=False)
    if isinstance(like, nnx.Module) or _children(like):
        raise modules.misfit(_place(path))
    if tag == "key":
        return jax.random.wrap_key_data(saved["data"], impl=saved["impl"])
    is_array = isinstance(like, _ARRAYS | jax.ShapeDtypeStruct)
    if isinstance(saved, np.ndarray) or (is_array and isinstance(saved, int | float)):
        return _array(np.asarray(saved), like, path)
    if is_array:
        raise modules.misfit(_place(path))
    if isinstance(saved, Node) and saved.own and like is not _NO_LIKE:
        if not (saved.fields or saved.weights):
            return like
        own = [like, *own]
    return Builder(saved, own).build(saved)
