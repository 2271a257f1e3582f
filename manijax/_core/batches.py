"""Rows through a compiled function in batches of one size, so that no length compiles anew."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jaxtyping import Int

Tree = TypeVar("Tree")


def take(tree: Tree, rows: Any) -> Tree:
    """Those rows of each array."""
    return jax.tree.map(lambda array: array[rows], tree)


def concatenate(trees: Sequence[Tree]) -> Tree:
    """Each array's rows, one tree after another, in NumPy."""
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *trees)


def padded_rows(count: int, size: int) -> Iterator[tuple[Int[np.ndarray, " size"], int]]:
    """Each batch's rows, with the last repeated to fill it, and how many of them count."""
    for start in range(0, count, size):
        yield np.minimum(start + np.arange(size), count - 1), min(size, count - start)


def in_batches(function: Callable[..., Tree], *trees: Any, size: int) -> Tree:
    """``function(*trees)`` in NumPy, where each array in and out has a row for each item."""
    count = len(jax.tree.leaves(trees)[0])
    if not count:
        # A row of zeros shows the shapes of the empty results.
        trees = jax.tree.map(lambda array: np.zeros((1, *array.shape[1:]), array.dtype), trees)
    # Fetched only at the end, so that the host cuts one batch while the device works on another.
    results = [function(*take(trees, rows)) for rows, _ in padded_rows(max(count, 1), size)]
    return take(concatenate(jax.device_get(results)), slice(count))
