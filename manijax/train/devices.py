"""Data parallelism: every device holds the weights and the data, and takes a part of each batch."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, PyTree


def mesh() -> Mesh:
    # `jax.make_mesh` refuses the devices of several nodes, which are of several slices.
    return Mesh(np.array(jax.devices()), ("batch",), axis_types=(AxisType.Auto,))


def _sharding(*axes: str) -> NamedSharding:
    return NamedSharding(mesh(), PartitionSpec(*axes))


def _alone() -> bool:
    return jax.device_count() == 1 or jax.default_device.value is not None


def is_key(a: Any) -> bool:
    return isinstance(a, jax.Array) and jnp.issubdtype(a.dtype, jax.dtypes.prng_key)


def to_host(a: Any) -> np.ndarray:
    """An array's numbers, or a random key's."""
    return np.asarray(jax.random.key_data(a) if is_key(a) else a)


def from_host(values: Any, like: Any) -> Array:
    if is_key(like):
        return jax.random.wrap_key_data(values, impl=jax.random.key_impl(like))
    return jnp.asarray(values, like.dtype)


def replicate(tree: PyTree) -> PyTree:
    """Copy arrays, which every process must hold alike, to all devices. Those on disk stay."""
    if _alone():
        return tree
    everywhere = _sharding()

    def copy(a: Any) -> Any:
        if isinstance(a, np.memmap):
            return a
        values = to_host(a)
        return from_host(
            jax.make_array_from_callback(values.shape, everywhere, values.__getitem__), a
        )

    return jax.tree.map(copy, tree)


def keep_replicated(tree: PyTree) -> PyTree:
    return tree if _alone() else jax.lax.with_sharding_constraint(tree, _sharding())


def spread(batch: PyTree) -> PyTree:
    """Inside a step, divide a batch's rows among the devices."""
    if _alone():
        return batch
    return jax.tree.map(
        lambda a: jax.lax.with_sharding_constraint(a, _sharding("batch")) if jnp.ndim(a) else a,
        batch,
    )


def collect(tree: PyTree) -> PyTree:
    """Replicated arrays as plain ones."""
    return tree if _alone() else jax.tree.map(lambda a: from_host(to_host(a), a), tree)


def agree(choice: bool) -> bool:
    """The first process's choice, in all of them."""
    return bool(multihost_utils.broadcast_one_to_all(choice)) if jax.process_count() > 1 else choice
