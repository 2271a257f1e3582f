"""A model as three groups of arrays: what is trained, what the loss updates, and the rest.

A leaf that is no array, such as a function or a count, is a setting, and passes through as it is.
"""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from flax.nnx.filterlib import Filter, to_predicate
from jaxtyping import Array, PyTree

# Attribute names, keys and indices, from the model down to a Flax variable or a bare array.
Path = tuple[Any, ...]
# Makes a module from its state, a setting from nothing, or an array from itself.
Builder = Callable[[Any], Any]


class Weights(NamedTuple):
    """What changes in training. ``params`` is the tree that an optimiser sees."""

    params: PyTree
    carried: list[Array]


def _is_module(node: Any) -> bool:
    return isinstance(node, nnx.Module)


def _is_node(node: Any) -> bool:
    return isinstance(node, nnx.Module | nnx.Variable)


def _is_equinox(node: Any) -> bool:
    return any(base.__module__.startswith("equinox.") for base in type(node).__mro__)


def _nodes(tree: PyTree, is_leaf: Callable[[Any], bool] = _is_node) -> list[tuple[Path, Any]]:
    found = jax.tree.leaves_with_path(tree, is_leaf=is_leaf)
    # Each kind of key that JAX has is a record of one field.
    return [(tuple(getattr(k, k.__match_args__[0]) for k in path), node) for path, node in found]


def settings_of(model: Any, *, training: bool = False) -> dict[Path, Any]:
    """The leaves outside Flax's modules that are no arrays.

    A Python float counts as an array, except in Equinox, where it may be a rate of dropout.
    """
    found = {}
    for prefix, part in _nodes(model, lambda node: _is_node(node) or _is_equinox(node)):
        equinox = _is_equinox(part)
        for path, leaf in _nodes(part):
            is_array = isinstance(leaf, jax.Array | np.ndarray | np.number | np.bool_)
            if is_array or _is_node(leaf) or (isinstance(leaf, float | complex) and not equinox):
                continue
            is_mode = equinox and path[-1:] == ("inference",)
            found[prefix + path] = not training if is_mode else leaf
    return found


def entries(model: Any) -> Iterator[tuple[Path, Any, bool]]:
    """Each variable or bare array, with its path, and whether a module holds it."""
    settings = settings_of(model)
    for prefix, node in _nodes(model):
        if prefix not in settings:
            held = _is_module(node)
            for path, entry in _nodes(nnx.state(node) if held else node):
                yield prefix + path, entry, held


def modules(model: Any) -> Iterator[tuple[Path, Any]]:
    """Each module at any depth, with its path."""
    for prefix, node in _nodes(model):
        if _is_module(node):
            yield from ((prefix + path, part) for path, part in nnx.iter_modules(node))


def as_before_0_3(model: Any) -> Any:
    """With each `Transformer` and `DensityModel` in the form that releases before 0.3 stored."""

    def newer(tree: Any) -> list[Any]:
        return [part for _, part in modules(tree) if hasattr(part, "_as_before_0_3")]

    if newer(model):
        model = jax.tree.map(lambda a: nnx.clone(a) if newer(a) else a, model, is_leaf=_is_module)
    for part in newer(model):
        part._as_before_0_3()
    return model


def name(path: Path) -> str:
    return ".".join(map(str, path))


def _is_trained(trainable: Filter, path: Path, entry: Any, held: bool) -> bool:
    chosen = to_predicate(trainable)
    if not chosen(path, entry):
        return False
    if not isinstance(entry, nnx.Variable):
        return not held and jnp.issubdtype(jnp.result_type(entry), jnp.inexact)
    # A filter on paths also catches statistics and keys. One that asks for this very type means it.
    return isinstance(entry, nnx.Param) or not (held and chosen(path, nnx.Variable(0.0)))


def _keyless(_: Path, layer: Any) -> bool:
    return isinstance(layer, nnx.Dropout) and layer.rngs is None


def _switched_off(path: Path, layer: Any) -> bool:
    """A dropout with no keys of its own, that was off before any `fit`, is meant to stay off."""
    return _keyless(path, layer) and layer.deterministic and not hasattr(layer, "follows_mode")


def _in_mode(module: nnx.Module, training: bool, only: Filter = ...) -> nnx.Module:
    flags: dict[str, Any] = {"deterministic": not training, "use_running_average": not training}
    # A layer takes its mode through `set_view`, or through attributes of these names.
    only = nnx.All(only, nnx.Not(_switched_off))
    module = nnx.merge(*nnx.split(module), copy=False)
    layer: Any
    for path, layer in nnx.iter_modules(module):
        if _keyless(path, layer) and not layer.deterministic:
            layer.follows_mode = True
    module = nnx.view(module, only=only, raise_if_not_found=False, **flags)
    return nnx.with_attributes(module, only=only, raise_if_not_found=False, **flags)


def _for_training(module: nnx.Module, trained: set[int]) -> nnx.Module:
    """In training mode, but for the layers that have weights and train none of them."""
    resting = set()
    for path, layer in nnx.iter_modules(module):
        own = [v for _, v in nnx.iter_graph(layer) if isinstance(v, nnx.Variable)]
        if any(isinstance(v, nnx.Param) for v in own) and trained.isdisjoint(map(id, own)):
            resting.add(path)

    def rests(path: Path, _: Any) -> bool:
        return any(path[:end] in resting for end in range(len(path) + 1))

    return _in_mode(_in_mode(module, True), False, rests)


def _itself(leaf: Any) -> Any:
    return leaf


@dataclasses.dataclass(frozen=True, eq=False)
class Layout:
    """Takes a model apart, and puts it together in training or in evaluation mode.

    A model is a module, or a pytree that may hold modules. The fields hold no arrays.
    """

    # The pytree around the modules; and in each mode, what rebuilds each of its leaves.
    outer: Any
    builders: tuple[list[Builder], list[Builder]]
    # That pytree with each module as its state; the same with the trained arrays alone.
    whole: Any
    params: Any
    # The path of each array in `whole`.
    paths: list[Path]
    trained: frozenset[Path]
    carried: frozenset[Path] = frozenset()

    @classmethod
    def of(cls, model: Any, trainable: Filter = ...) -> "Layout":
        found = list(entries(model))
        chosen = {path: e for path, e, held in found if _is_trained(trainable, path, e, held)}
        if not jax.tree.leaves(list(chosen.values())):
            message = "the model has no parameters to train"
            if trainable is not ...:
                message += ": `trainable` selects none. To select by name, use nnx.PathContains"
            raise ValueError(message)
        identities = set(map(id, chosen.values()))
        settings = settings_of(model), settings_of(model, training=True)

        def describe(prefix: Path, node: Any) -> tuple[Any, ...]:
            if prefix in settings[0]:
                return lambda _: settings[0][prefix], lambda _: settings[1][prefix], None, None
            if not _is_module(node):
                return _itself, _itself, node, node if prefix in chosen else None
            modes = _in_mode(node, False), _for_training(node, identities)
            builders = (functools.partial(nnx.merge, nnx.graphdef(mode)) for mode in modes)
            params = nnx.state(node, lambda path, _: prefix + path in chosen)
            return *builders, nnx.state(node), params

        outer: Any = jax.tree.structure(model, is_leaf=_is_node)
        described = [describe(*pair) for pair in _nodes(model)]
        evaluating, training, *trees = map(list, zip(*described))
        whole, params = (jax.tree.structure(outer.unflatten(tree)) for tree in trees)
        paths = [path for path, entry, _ in found for _leaf in jax.tree.leaves(entry)]
        return cls(outer, (evaluating, training), whole, params, paths, frozenset(chosen))

    def _group(self, path: Path) -> int:
        return 0 if path in self.trained else 1 if path in self.carried else 2

    def split(self, model: Any) -> tuple[Weights, list[Any]]:
        """The weights and the frozen arrays. Variables that are new to the model are left out."""
        groups: list[list[Any]] = [[], [], []]
        found = {path: entry for path, entry, _ in entries(model)}
        known = dict.fromkeys(self.paths)
        for path in known:
            groups[self._group(path)] += jax.tree.leaves(found.get(path))
        for path, entry in found.items():
            lasting = isinstance(entry, nnx.Variable) and not isinstance(entry, nnx.Intermediate)
            if lasting and path not in known and jax.tree.leaves(entry):
                message = f"{name(path)} is not kept between steps: give it a value in __init__"
                warnings.warn(message, stacklevel=2)
        return Weights(self.params.unflatten(groups[0]), groups[1]), groups[2]

    def merge(self, weights: Weights, frozen: list[Any], *, training: bool) -> Any:
        groups = iter(jax.tree.leaves(weights.params)), iter(weights.carried), iter(frozen)
        whole = self.whole.unflatten([next(groups[self._group(path)]) for path in self.paths])
        parts = zip(self.builders[training], self.outer.flatten_up_to(whole))
        return self.outer.unflatten(build(part) for build, part in parts)
