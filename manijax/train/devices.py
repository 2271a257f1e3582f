"""Data parallelism: every device holds the weights and the data, and takes a part of each batch."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from jaxtyping import Array, PyTree


def _sharding(*axes: str) -> NamedSharding:
    mesh = jax.make_mesh((jax.device_count(),), ("batch",), (AxisType.Auto,))
    return NamedSharding(mesh, PartitionSpec(*axes))


def _alone() -> bool:
    return jax.device_count() == 1 or jax.default_device.value is not None


def replicate(tree: PyTree) -> PyTree:
    """Copy arrays, which every process must hold alike, to all devices."""
    if _alone():
        return jax.tree.map(jnp.asarray, tree)
    everywhere = _sharding()

    def copy(a: Array) -> Array:
        if jnp.issubdtype(a.dtype, jax.dtypes.prng_key):
            return jax.random.wrap_key_data(
                copy(jax.random.key_data(a)), impl=jax.random.key_impl(a)
            )
        return jax.make_array_from_callback(a.shape, everywhere, np.asarray(a).__getitem__)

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
    return tree if _alone() else jax.tree.map(jnp.asarray, jax.device_get(tree))


def agree(choice: bool) -> bool:
    """The first process's choice, in all of them."""
    return bool(multihost_utils.broadcast_one_to_all(choice)) if jax.process_count() > 1 else choice
