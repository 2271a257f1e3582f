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


def _without_tf32(function: Callable[..., Result], *arguments: Any) -> Result:
    with jax.default_matmul_precision("highest"):
        return function(*arguments)


# Each gives ``function(*arguments)``.
run = jax.jit(_without_tf32, static_argnums=0, compiler_options=QUICK)
_OPTIMISED = QUICK | {"xla_backend_optimization_level": 1}
_run_optimised = jax.jit(_without_tf32, static_argnums=0, compiler_options=_OPTIMISED)


def over_rows(function: Callable[..., Any], *rows: Any, given: tuple[Any, ...] = ()) -> Any:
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
        # Flattening would be much of a live forecast's time, so it is done once.
        leaves, structure = jax.tree.flatten(self)
        return jax.device_put(leaves), structure

    def run(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        optimised: bool = False,
        **static: Hashable,
    ) -> Any:
        """``function(self, *arguments, **static)``, compiled, with its results in NumPy.

        An ``optimised`` program takes twice as long to compile, and runs twice as fast.
        """
        leaves, structure = self._flattened
        call = _run_optimised if optimised else run
        results = call(_from_leaves(function, structure, **static), leaves, *arguments)
        return jax.tree.map(np.asarray, results)
