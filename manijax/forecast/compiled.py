"""How the forecaster's JAX functions run: compiled quickly, and in batches of one size."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import jax
import numpy as np
from jaxtyping import Array

from manijax._core.batches import in_batches
from manijax._core.compiler import QUICK

Result = TypeVar("Result")
BATCH = 1024


@functools.partial(jax.jit, static_argnums=0, compiler_options=QUICK)
def run(function: Callable[..., Result], *arguments: Any) -> Result:
    """``function(*arguments)``, which is compiled once for each shape, and never uses TF32."""
    with jax.default_matmul_precision("highest"):
        return function(*arguments)


def over_rows(function: Callable[..., Result], *rows: Any, given: tuple[Any, ...] = ()) -> Result:
    """``function(*given, *rows)`` in NumPy, for any number of rows."""
    return in_batches(functools.partial(run, function, *given), *rows, size=BATCH)


@functools.lru_cache(256)
def _from_leaves(function: Callable[..., Result], structure: Any, **static: Hashable) -> Any:
    def unflattened(leaves: list[Array], *arguments: Any) -> Result:
        return function(structure.unflatten(leaves), *arguments, **static)

    return unflattened


class Runnable:
    """An unchanging pytree, which compiled functions take with little delay."""

    @functools.cached_property
    def _flattened(self) -> tuple[list[Array], Any]:
        # Flattening takes longer than a live forecast does, so it is done once.
        leaves, structure = jax.tree.flatten(self)
        return jax.device_put(leaves), structure

    def run(self, function: Callable[..., Result], *arguments: Any, **static: Hashable) -> Result:
        """``function(self, *arguments, **static)``, compiled, with its results in NumPy."""
        leaves, structure = self._flattened
        results = run(_from_leaves(function, structure, **static), leaves, *arguments)
        return jax.tree.map(np.asarray, results)
