"""Rows of the training data, from arrays on the device or from a source that stays on disk."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PyTree

Rows = Int[Array, " rows"]


@jax.tree_util.register_static
class Prefetcher:
    """Reads ``source[rows]`` for a compiled step, and the next step's rows while that one runs."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self.shape = tuple(source.shape)
        self.dtype = jax.dtypes.canonicalize_dtype(source.dtype)
        self.error: Exception | None = None
        self._reader = ThreadPoolExecutor(1)
        self._ahead: dict[bytes, Future[Any]] = {}

    def _read(self, rows: np.ndarray, upcoming: np.ndarray) -> np.ndarray:
        rows = np.asarray(rows)
        upcoming = np.asarray(upcoming)
        if self.error is None:
            now = self._ahead.get(rows.tobytes()) or self._reader.submit(self._get, rows)
            self._ahead = {upcoming.tobytes(): self._reader.submit(self._get, upcoming)}
            try:
                return np.asarray(now.result(), self.dtype)
            except Exception as error:
                # XLA would bury it, so `check` raises it after the epoch.
                self.error = error
        return np.zeros((len(rows), *self.shape[1:]), self.dtype)

    def _get(self, rows: np.ndarray) -> np.ndarray:
        # HDF5 and its like take each row once, in order.
        unique, back = np.unique(rows, return_inverse=True)
        return np.asarray(self.source[unique])[back]

    def take(self, rows: Rows, upcoming: Rows) -> Array:
        result = jax.ShapeDtypeStruct((len(rows), *self.shape[1:]), self.dtype)
        return jax.pure_callback(self._read, result, rows, upcoming)


def _is_stream(leaf: Any) -> bool:
    return isinstance(leaf, Prefetcher)


def leaves(data: PyTree) -> list[Any]:
    return jax.tree.leaves(data, is_leaf=_is_stream)


def streamed(data: PyTree) -> PyTree:
    """Wrap each leaf that has a shape and a dtype but is not an array in memory."""

    def wrap(leaf: Any) -> Any:
        loaded = isinstance(leaf, jax.Array | np.ndarray) and not isinstance(leaf, np.memmap)
        lazy = hasattr(leaf, "dtype") and not hasattr(leaf, "iloc") and np.shape(leaf) != ()
        return Prefetcher(leaf) if lazy and not loaded else leaf

    return jax.tree.map(wrap, data)


def check(data: PyTree) -> None:
    """Raise what a stream met while it read."""
    for leaf in leaves(data):
        if _is_stream(leaf) and leaf.error:
            raise leaf.error


def count_rows(data: PyTree) -> int:
    """The common length of the arrays' first axes."""
    shapes = [np.shape(leaf) for leaf in leaves(data)]
    lengths = {shape[:1] for shape in shapes}
    if len(lengths) != 1 or lengths & {(), (0,)}:
        raise ValueError(f"data must be arrays with one common, non-empty first axis, got {shapes}")
    return lengths.pop()[0]


def with_next(rows: Int[Array, "steps rows"]) -> Int[Array, "steps 2 rows"]:
    return jnp.stack([rows, jnp.roll(rows, -1, 0)], 1)


def take(data: PyTree, rows: Int[Array, "2 rows"]) -> PyTree:
    """The batch of ``rows[0]``. Streams start on ``rows[1]``."""
    return jax.tree.map(
        lambda a: a.take(*rows) if _is_stream(a) else a[rows[0]], data, is_leaf=_is_stream
    )


def sample(data: PyTree, size: int, most: int) -> list[PyTree]:
    """Batches of one size, from about ``most`` rows that are spread evenly over ``data``."""
    rows = count_rows(data)
    size = min(size, rows)
    count = -(-min(rows, most) // size)
    chosen = np.linspace(0, rows - 1, count * size).round().astype(int).reshape(count, size)
    return [jax.tree.map(jnp.asarray, take(data, np.stack([k, k]))) for k in chosen]  # type: ignore[arg-type]


def blank(data: PyTree, size: int) -> PyTree:
    """A batch of zeros, to trace a loss with."""
    size = min(size, count_rows(data))
    return jax.tree.map(
        lambda a: jnp.zeros((size, *a.shape[1:]), a.dtype), data, is_leaf=_is_stream
    )
