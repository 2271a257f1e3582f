"""What keeps a function right on a mesh of devices.

Under explicit axes and ``shard_map``, an array's type says how it is divided. An array made from a
shape alone is not divided, so it no longer fits its batch. Hence three rules:

- Give an array a batch by `broadcast`, or by ``zeros_like`` and its kin, never by a shape.
- Pass the arguments of a primitive through `vary_alike`, and a loop's first state through that or
  `varying_as`.
- Run code that indexes or reshapes across a batch through `with_auto_axes`. So too QR, LU and
  Cholesky, whose own derivatives mistake the types.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec
from jaxtyping import Array, ArrayLike

# For each axis of an array, the explicit axes of the mesh that divide it, or None.
Spec = tuple[Any, ...]
Function = TypeVar("Function", bound=Callable[..., Any])


def spec_of(a: ArrayLike) -> Spec:
    return tuple(jax.typeof(a).sharding.spec)


def joined(*specs: Spec) -> Spec:
    """Of what arrays broadcast to. An axis of the mesh divides the first axis that asks for it."""
    found: list[Any] = [None] * max(map(len, specs))
    for spec in specs:
        for axis, names in enumerate(spec, -len(spec)):
            if found[axis] is None and names not in found:
                found[axis] = names
    return tuple(found)


def _explicit_mesh(arrays: Iterable[ArrayLike]) -> AbstractMesh | None:
    meshes = (jax.typeof(a).sharding.mesh for a in arrays)
    return next((mesh for mesh in meshes if mesh.explicit_axes), None)


def broadcast(*arrays: ArrayLike, ndim: int | Sequence[int] = 0) -> list[Array]:
    """The arrays with one batch: of one shape and one sharding, and varying alike.

    ``ndim`` is the number of axes of an item, for all arrays or for each. Those axes are kept.
    """
    ndims = [ndim] * len(arrays) if isinstance(ndim, int) else ndim
    cuts = [jnp.ndim(a) - n for a, n in zip(arrays, ndims, strict=True)]
    batch = jnp.broadcast_shapes(*(jnp.shape(a)[:cut] for a, cut in zip(arrays, cuts)))
    shapes = [(*batch, *jnp.shape(a)[cut:]) for a, cut in zip(arrays, cuts)]
    arrays = tuple(vary_alike(*arrays))
    mesh = _explicit_mesh(arrays)
    if mesh is None:
        return [jnp.broadcast_to(a, shape) for a, shape in zip(arrays, shapes)]

    spec = joined(*(spec_of(a)[:cut] for a, cut in zip(arrays, cuts)))
    results = []
    for a, cut, shape in zip(arrays, cuts, shapes):
        sharding = NamedSharding(mesh, PartitionSpec(*spec, *spec_of(a)[cut:]))
        results.append(jnp.broadcast_to(a, shape, out_sharding=sharding))
    return results


def vary_alike(*arrays: Any) -> list[Any]:
    """Under ``shard_map``, the arrays as varying wherever any does.

    The gradient of one that the devices share is then summed over them.
    """
    varying = [jax.typeof(a).manual_axis_type.varying for a in arrays]
    anywhere = frozenset().union(*varying)
    return [
        a if own == anywhere else lax.pcast(a, tuple(anywhere - own), to="varying")
        for a, own in zip(arrays, varying)
    ]


def varying_as(tree: Any, *others: Any) -> Any:
    """`vary_alike` for the arrays of a pytree, which vary wherever those of other pytrees do."""
    leaves, structure = jax.tree.flatten(tree)
    arrays = [a for a in jax.tree.leaves(others) if isinstance(a, jax.Array)]
    return jax.tree.unflatten(structure, vary_alike(*leaves, *arrays)[: len(leaves)])


def largest(a: Array, k: int) -> Sequence[Array]:
    """``lax.top_k``. XLA gathers a batch for that, so with several devices this sorts."""
    if jax.device_count() == 1:
        return lax.top_k(a, k)
    index = jnp.argsort(a, -1, descending=True)[..., :k]
    return jnp.take_along_axis(a, index, -1), index


def with_auto_axes(function: Callable[..., Any], *arguments: Any, spec: Spec) -> Any:
    """Call a function with explicit axes left to the compiler. Each result starts with ``spec``.

    All the JAX arrays that it reads must be among ``arguments``, which may be any pytrees.
    """
    leaves, structure = jax.tree.flatten(arguments)
    arrays = {k: leaf for k, leaf in enumerate(leaves) if isinstance(leaf, jax.Array)}
    mesh = _explicit_mesh(arrays.values())
    if mesh is None:
        return function(*arguments)

    def call(arrays: dict[int, Array]) -> Any:
        merged = [arrays.get(k, leaf) for k, leaf in enumerate(leaves)]
        return function(*jax.tree.unflatten(structure, merged))

    sharding = NamedSharding(mesh, PartitionSpec(*spec))
    return jax.sharding.auto_axes(call, axes=mesh.explicit_axes, out_sharding=sharding)(arrays)


def replicated(function: Function) -> Function:
    """`with_auto_axes`, for a function whose results every device holds whole, such as a fit."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return with_auto_axes(lambda a, k: function(*a, **k), args, kwargs, spec=())

    return cast(Function, call)


def by_rows(method: Callable[..., Any], owner: Any, rows: Any, *others: Any) -> Any:
    """`with_auto_axes`, for a method whose results start with the first axis of ``rows``."""
    spec = spec_of(rows)[:1] if isinstance(rows, jax.Array) else ()
    return with_auto_axes(method, owner, rows, *others, spec=spec)
