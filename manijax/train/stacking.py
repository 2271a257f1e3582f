"""Several models on a first axis, for ``vmap``. One model goes without that axis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from manijax.train import batches, devices


def _on_device(a: Any) -> jax.Array:
    # `jnp.asarray` compiles a program for each shape of NumPy array.
    return jax.device_put(a) if isinstance(a, np.ndarray) else jnp.asarray(a)


def _stack(*arrays: Any) -> jax.Array:
    # So does `jnp.stack`, but NumPy holds no random keys.
    return jnp.stack(arrays) if devices.is_key(arrays[0]) else jax.device_put(np.stack(arrays))


@jax.jit
def _member(tree: PyTree, k: int) -> PyTree:
    return jax.tree.map(lambda a: a[k], tree)


@dataclass(frozen=True)
class Stacking:
    size: int

    def stack(self, trees: Sequence[PyTree]) -> PyTree:
        if self.size == 1:
            return jax.tree.map(_on_device, trees[0])
        return jax.tree.map(_stack, *trees)

    def rows(self, sets: Sequence[PyTree]) -> PyTree:
        """`stack` for data. That of one model may stay on disk."""
        return self.stack([batches.streamed(sets[0])] if self.size == 1 else sets)

    def share(self, frozen: Sequence[list[Any]]) -> tuple[list[Any], list[int | None]]:
        """`stack` for frozen arrays, with their axes: one that all models share is held once."""
        arrays = []
        axes = []
        for each in zip(*frozen):
            alike = all(a is each[0] for a in each)
            if alike and isinstance(each[0], np.memmap):
                # A compiled call reads it only if the loss does.
                arrays.append(each[0])
            else:
                arrays.append(Stacking(1).rows(each) if alike else self.stack(each))
            axes.append(None if alike else 0)
        return arrays, axes

    def map(self, function: Callable[..., Any], axes: Any = 0) -> Callable[..., Any]:
        return function if self.size == 1 else jax.vmap(function, axes)

    def member(self, tree: PyTree, k: int) -> PyTree:
        return tree if self.size == 1 else _member(tree, k)
