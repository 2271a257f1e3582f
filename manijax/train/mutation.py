"""Which of a model's arrays a loss updates, found by tracing it.

Only those pass from step to step and enter a checkpoint, so a large constant costs nothing.
"""

import dataclasses
import logging
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.extend.core.primitives import jit_p
from jaxtyping import Array, PRNGKeyArray, PyTree

from manijax.train.layout import Layout, Path, Weights, entries, name
from manijax.train.losses import Loss


def _watch(variable: nnx.Variable, path: Path, written: set[Path]) -> None:
    """Note each write to a variable. Its copies inherit the hook, and so report theirs too."""

    def note(copy: nnx.Variable, value: Any) -> Any:
        if value is not copy.get_raw_value():
            written.add(path)
        return value

    hooks = variable.get_metadata().get("on_set_value", ())
    variable.set_metadata(on_set_value=(*(hooks if isinstance(hooks, tuple) else [hooks]), note))


def _check_alike(path: Path, old: list[Array], new: list[Array]) -> None:
    def kinds(arrays: list[Array]) -> list[tuple[tuple[int, ...], bool]]:
        return [(jnp.shape(a), jnp.issubdtype(jnp.result_type(a), jnp.inexact)) for a in arrays]

    if kinds(old) != kinds(new):
        before, after = ([jax.typeof(a).str_short() for a in arrays] for arrays in (old, new))
        raise ValueError(f"{name(path)} must keep its type in a step, but {before} became {after}")


def _source(jaxpr: Any, variable: Any) -> Any:
    """The earliest name of a value, which ``nnx.jit`` renames even if it only passes through."""
    for call in jaxpr.eqns:
        if call.primitive is jit_p and variable in call.outvars:
            inner = call.params["jaxpr"]
            origin = _source(inner, inner.outvars[call.outvars.index(variable)])
            if origin in inner.invars:
                return _source(jaxpr, call.invars[inner.invars.index(origin)])
    return variable


def _trace(
    layout: Layout, model: Any, loss: Loss, batch: Callable[[], PyTree]
) -> tuple[set[Path], set[Path]]:
    """The paths that the loss updates; and those that it updates in a copy alone."""
    paths: list[Path] = []
    written: set[Path] = set()

    def run(weights: Weights, frozen: list[Array]) -> list[tuple[Array, Array]]:
        traced = layout.merge(weights, frozen, training=True)
        before = {}
        pairs: list[tuple[Array, Array]] = []
        for path, entry, _ in entries(traced):
            if path not in layout.trained and not isinstance(entry, nnx.Param | nnx.Intermediate):
                before[path] = jax.tree.leaves(entry)
                if before[path] and isinstance(entry, nnx.Variable):
                    _watch(entry, path, written)
        loss(traced, batch(), jax.random.key(0))
        for path, entry, _ in entries(traced):
            if old := before.get(path):
                _check_alike(path, old, jax.tree.leaves(entry))
                pairs += zip(old, jax.tree.leaves(entry))
                paths.extend([path] * len(old))
        return pairs

    jaxpr: Any = jax.make_jaxpr(run)(*layout.split(model))
    ends = zip(paths, jaxpr.outvars[0::2], jaxpr.outvars[1::2])
    updated = {path for path, old, new in ends if _source(jaxpr, new) is not old}
    return updated, written - updated


def follow(
    layout: Layout, model: Any, loss: Loss, batch: Callable[[], PyTree]
) -> tuple[Layout, Loss]:
    """A layout that carries all that ``loss`` updates, and a loss whose updates reach the model."""
    if layout.trained.issuperset(layout.paths):
        return layout, loss

    def unwrapped(model: Any, batch: PyTree, key: PRNGKeyArray) -> Array:
        with jax.disable_jit():
            return loss(model, batch, key)

    # `jax.jit` hands its function a copy of the model. The whole step is compiled in any case.
    for candidate in (loss, unwrapped):
        updated, lost = _trace(layout, model, candidate, batch)
        if not lost:
            break
        names = ", ".join(sorted(map(name, lost)))
    else:
        raise ValueError(
            f"the loss updates {names} in a copy of the model, where the update is lost: "
            "pass the model through Flax's transforms (nnx.vmap, nnx.remat, nnx.scan), not JAX's"
        )
    if candidate is unwrapped:
        message = "jax.jit would drop the updates to %s, so it is off in the loss: prefer nnx.jit"
        logging.getLogger("manijax").warning(message, names)
    return dataclasses.replace(layout, carried=frozenset(updated)), candidate
