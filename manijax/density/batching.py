"""A density's batch under ``jit``, ``vmap`` and a mesh.

A density's arrays do not all start with its batch axes: some broadcast, and some, such as a
network's weights, are shared. JAX knows nothing of that, so `Batched` bridges both ways:

- ``vmap`` and ``scan`` put a new axis before *every* array of their result. The density is then
  *stacked*: the axis joins its batch, and each method maps over it.
- To map over a density whose arrays differ so, ``vmap`` is handed it whole, and indexes it.
"""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.core import pytype_aval_mappings
from jax.interpreters.batching import register_vmappable
from jax.sharding import NamedSharding, PartitionSpec
from jax.tree_util import GetAttrKey, register_pytree_with_keys
from jaxtyping import Array, PRNGKeyArray

from manijax._core.arrays import expect_real
from manijax._core.sharding import Function, Spec, joined, spec_of, with_auto_axes
from manijax.density.base import Density, Rows, as_points, leading, own_rows, pick
from manijax.geometry.protocols import Points

Class = TypeVar("Class", bound=type)


class Batch(NamedTuple):
    """Batch axes, and the explicit axes of the mesh that divide each."""

    shape: tuple[int, ...]
    spec: Spec

    def cut(self, start: int | None = None, stop: int | None = None) -> "Batch":
        return Batch(self.shape[start:stop], self.spec[start:stop])

    def then(self, inner: "Batch") -> "Batch":
        return Batch(self.shape + inner.shape, self.spec + inner.spec)


def common(*batches: Batch) -> Batch:
    """What they all broadcast to."""
    shapes, specs = zip(*batches)
    return Batch(jnp.broadcast_shapes(*shapes), joined(*specs))


def batch_of(part: Any, ndim: int = 0) -> Batch:
    """The axes of an array, or the batch axes of a density, before the last ``ndim``."""
    if isinstance(part, Batched):
        whole = part.batch
    elif isinstance(part, Density):
        shape = part.batch_shape
        each = (batch_of(a).cut(0, len(shape)) for a in jax.tree.leaves(part))
        specs = (one.spec for one in each if one.shape == shape)
        whole = Batch(shape, joined((None,) * len(shape), *specs))
    else:
        shape = leading(part)
        is_typed = isinstance(part, jax.Array | jax.ShapeDtypeStruct)
        whole = Batch(shape, spec_of(part) if is_typed else (None,) * len(shape))
    return whole.cut(0, max(len(whole.shape) - ndim, 0))


def without_axes(tree: Any, count: int) -> Any:
    """The shapes and shardings of a pytree's arrays, less their ``count`` first axes."""

    def cut(a: Any) -> jax.ShapeDtypeStruct:
        shape, spec = batch_of(a).cut(count)
        sharding = jax.typeof(a).sharding.update(spec=PartitionSpec(*spec)) if any(spec) else None
        return jax.ShapeDtypeStruct(shape, jnp.float32, sharding=sharding)

    return jax.tree.map(cut, tree)


def mapped(function: Callable[..., Any], tree: Any, *rest: Any, axes: Any = 0, out: int = 0) -> Any:
    """``vmap`` over the first axis of every array of ``tree``, and over ``axes`` of the rest."""
    leaves, structure = jax.tree.flatten(tree)

    def call(leaves: list[Array], rest: Any) -> Any:
        return function(jax.tree.unflatten(structure, leaves), *rest)

    return jax.vmap(call, (0, axes), out)(leaves, rest)


class Batched(Density):
    """The base of the library's densities. Each is a dataclass, with `register`.

    One whose parts all broadcast gives `parts`. One with an array that its whole batch shares
    gives `own_batch`, `rank` and `pick`, and sets ``first_rank`` to 0. Its methods see one
    density of a stack at a time, if they have `scoring`, `drawing` or `searching`.
    """

    def __post_init__(self) -> None:
        for name in _names(type(self))[0]:
            value = getattr(self, name)
            if isinstance(value, list | tuple):
                are_densities = all(isinstance(item, Density) for item in value)
                value = tuple(value) if are_densities else jnp.asarray(value)
                object.__setattr__(self, name, value)
            if isinstance(value, jax.Array | np.ndarray | np.generic | complex):
                expect_real(**{name: value})

    def parts(self) -> dict[str, int]:
        """The fields that broadcast to the batch, each with the number of its axes after that."""
        return {}

    def _batches(self) -> list[Batch]:
        return [batch_of(getattr(self, name), ndim) for name, ndim in self.parts().items()]

    def own_batch(self, stack: int) -> Batch:
        """The batch axes after the ``stack`` first."""
        return common(*(batch.cut(stack) for batch in self._batches()))

    def rank(self) -> int:
        """A number of axes, which stacking raises by one."""
        return min(len(batch.shape) for batch in self._batches())

    @functools.cached_property
    def first_rank(self) -> int | None:
        """`rank` as it was built. If the parts have one shape, a stack is a batch like any."""
        return self.rank() if len({batch.shape for batch in self._batches()}) != 1 else None

    @functools.cached_property
    def stack(self) -> int:
        """How many of the batch axes stand before every array."""
        count = 0 if self.first_rank is None else max(self.rank() - self.first_rank, 0)
        if count and len({leading(a)[:count] for a in jax.tree.leaves(self._values())}) > 1:
            raise ValueError(
                f"some arrays of a {type(self).__name__} have too many axes. They may have more "
                "only if all start with the same, as vmap gives them with out_axes=0"
            )
        return count

    def restack(self, count: int) -> None:
        """Tell one that was built from a stacked density's fields what its `stack` was."""
        vars(self)["first_rank"] = self.rank() - count

    @functools.cached_property
    def batch(self) -> Batch:
        if not (stack := self.stack):
            return self.own_batch(0)
        outer = common(*(batch_of(a).cut(0, stack) for a in jax.tree.leaves(self._values())))
        return outer.then(self.own_batch(stack))

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.batch.shape

    def pick(self, rows: Rows) -> Self:
        """`take`, of a density that is not stacked."""
        batch = self.batch_shape
        changes: dict[str, Any] = {}
        for name, ndim in self.parts().items():
            part = getattr(self, name)
            is_array = not isinstance(part, Density)
            changes[name] = pick(part, ndim, batch, rows) if is_array else taken(part, batch, rows)
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def take(self, rows: Rows) -> Self:
        return with_auto_axes(_take, self, rows, spec=())

    def _values(self) -> list[Any]:
        return [getattr(self, name) for name in _names(type(self))[0]]

    @functools.cached_property
    def _layout(self) -> tuple[int | None, bool]:
        """``first_rank``, and whether ``vmap`` must index it. Every copy by JAX keeps both."""
        try:
            rank = self.first_rank
            return rank, rank is not None and len(self.batch_shape) > self.stack
        except (TypeError, ValueError, AttributeError):
            # It holds what stands for arrays, such as their shardings; or its methods will raise.
            return vars(self).get("first_rank"), False


def taken(part: Density, batch: tuple[int, ...], rows: Rows) -> Density:
    """`Density.take` for a density that broadcasts to ``batch``."""
    own = part.batch_shape
    return part.take(own_rows(own, batch).ravel()[rows]) if own else part


def take_along(density: Density, batch: tuple[int, ...], index: Rows) -> Density:
    """From the last axis of a ``batch`` that a density's broadcasts to, the places ``index``.

    Unlike `Density.take`, it keeps the other axes apart where it can, so their devices are too.
    """

    def along(array: Any, ndim: int) -> Array:
        item = jnp.shape(array)[jnp.ndim(array) - ndim :]
        array = jnp.broadcast_to(array, (*batch, *item))
        array = jnp.expand_dims(array, range(index.ndim + 1 - len(batch)))
        places = index[(..., *[None] * (1 + ndim))]
        return jnp.take_along_axis(array, places, index.ndim, mode="clip").squeeze(index.ndim)

    parts = density.parts() if isinstance(density, Batched) and not density.stack else {}
    if not parts or any(isinstance(getattr(density, name), Density) for name in parts):
        return density.take(along(own_rows(density.batch_shape, batch), 0))
    changes = {name: along(getattr(density, name), ndim) for name, ndim in parts.items()}
    return dataclasses.replace(density, **changes)  # type: ignore[type-var]


def _take(density: Batched, rows: Rows) -> Any:
    if not density.stack:
        return density.pick(rows)
    size = math.prod(density.batch_shape[1:])

    def one(row: Array) -> Density:
        return jax.tree.map(lambda a: jnp.asarray(a)[row // size], density).take(row % size)

    for _ in range(jnp.ndim(rows)):
        one = jax.vmap(one)
    return one(rows)


@functools.cache
def _names(cls: Any) -> tuple[list[str], list[str]]:
    """Of the fields that hold arrays, and of the static ones."""
    fields = dataclasses.fields(cls)
    static = [field.name for field in fields if field.metadata.get("static")]
    return [field.name for field in fields if field.name not in static], static


def _flatten(density: Batched) -> tuple[list[tuple[Any, Any]], Any]:
    data, static = _names(type(density))
    options = tuple(getattr(density, name) for name in static)
    children = [(GetAttrKey(name), getattr(density, name)) for name in data]
    return children, (type(density), options, density._layout)


def _unflatten(about: Any, children: Iterable[Any]) -> Any:
    cls, options, layout = about
    data, static = _names(cls)
    density = object.__new__(cls)
    vars(density).update(zip(data + static, (*children, *options)))
    vars(density).update(_layout=layout, first_rank=layout[0])
    return density


@dataclasses.dataclass(eq=False)
class _Whole:
    """The one child of a density that ``vmap`` must index; and on its way in, the index."""

    density: Batched
    place: Any = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.batch.shape

    @property
    def batch(self) -> Batch:
        density = self.density
        return batch_of(jax.tree.leaves(density)[0]) if density.stack else density.batch


def _type_of(whole: _Whole) -> Any:
    """What tells ``vmap`` how a mesh divides the axis that it maps."""
    shape, spec = whole.batch
    mesh = jax.sharding.get_abstract_mesh()
    sharding = NamedSharding(mesh, PartitionSpec(*spec)) if any(spec) else None
    return jax.typeof(jax.ShapeDtypeStruct(shape, jnp.float32, sharding=sharding))


def _into_vmap(enter: Callable[..., Any], index: Any, whole: _Whole, axis: int | None) -> _Whole:
    if axis is None or whole.density.stack:
        return jax.tree.map(lambda a: enter(a, axis), whole)
    return _Whole(whole.density, (*[slice(None)] * (axis % len(whole.shape)), index()))


def _out_of_vmap(leave: Callable[..., Any], size: int, whole: _Whole, axis: Any) -> _Whole:
    return jax.tree.map(lambda a: leave(size, a, axis), whole)


register_pytree_with_keys(
    _Whole, lambda whole: _flatten(whole.density), lambda *given: _Whole(_unflatten(*given))
)
register_vmappable(_Whole, int, int, _into_vmap, _out_of_vmap, None)
pytype_aval_mappings[_Whole] = _type_of


def register(cls: Class) -> Class:
    """Make a `Batched` dataclass a pytree."""

    def flatten(density: Batched) -> tuple[list[tuple[Any, Any]], Any]:
        if density._layout[1]:
            return [(GetAttrKey("whole"), _Whole(density))], None
        return _flatten(density)

    def unflatten(about: Any, children: Iterable[Any]) -> Any:
        if about is not None:
            return _unflatten(about, children)
        (whole,) = children
        if not isinstance(whole, _Whole):
            raise TypeError(
                f"this {cls.__name__}'s arrays do not all start with its batch axes, so vmap takes "
                "it whole: give it one entry of in_axes, and not one for each array"
            )
        if whole.place is None:
            return whole.density
        return with_auto_axes(operator.getitem, whole.density, whole.place, spec=())

    register_pytree_with_keys(cls, flatten, unflatten)
    return cls


def scoring(method: Function) -> Function:
    """Jit a method of points, whose result starts with their leading axes and the batch's."""

    def score(self: Batched, x: Points) -> Array:
        if not self.stack:
            return method(self, x)
        size, *_ = batch = self.batch_shape
        axis = x.ndim - len(self.manifold.shape) - len(batch)
        x = jnp.expand_dims(x, range(-axis))
        axis = max(axis, 0)
        if size == 1:
            return score(jax.tree.map(lambda a: a[0], self), x)
        if x.shape[axis] == 1:
            return mapped(score, self, x.squeeze(axis), axes=None, out=axis)
        return mapped(score, self, x, axes=axis, out=axis)

    @functools.wraps(method)
    def call(self: Batched, x: Points) -> Array:
        x = as_points(self.manifold, x)
        spec = joined(self.batch.spec, batch_of(x, len(self.manifold.shape)).spec)
        return with_auto_axes(score, self, x, spec=spec)

    return cast(Function, jax.jit(call))


def drawing(method: Function) -> Function:
    """Jit a method of a key and a shape, whose results start with that shape and the batch's."""

    def draw(self: Batched, key: PRNGKeyArray, shape: tuple[int, ...]) -> Any:
        if not self.stack:
            return method(self, key, shape)
        keys = jax.random.split(key, self.batch_shape[0])
        return mapped(functools.partial(draw, shape=shape), self, keys, out=len(shape))

    @functools.wraps(method)
    def call(self: Batched, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Any:
        shape = shape if isinstance(shape, tuple) else (shape,)
        spec = (*[None] * len(shape), *self.batch.spec)
        return with_auto_axes(functools.partial(draw, shape=shape), self, key, spec=spec)

    return cast(Function, jax.jit(call, static_argnames="shape"))


def searching(*options: str) -> Callable[[Function], Function]:
    """Jit a method of static ``options``. Its results start with the batch, after an axis of k
    if that is an option."""
    before = int("k" in options)

    def decorate(method: Function) -> Function:
        @functools.wraps(method)
        def call(self: Batched, *args: Any, **kwargs: Any) -> Any:
            def search(self: Batched) -> Any:
                if not self.stack:
                    return method(self, *args, **kwargs)
                return mapped(search, self, out=before)

            return with_auto_axes(search, self, spec=(*[None] * before, *self.batch.spec))

        return cast(Function, jax.jit(call, static_argnames=options))

    return decorate
