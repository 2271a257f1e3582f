"""The coordinates of lengths, and of sets that are made of others."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from manijax._core.arrays import matmul
from manijax.geometry import _lanes as lanes
from manijax.geometry import _rigid
from manijax.geometry.coordinates.protocol import (
    CoordinateBlock,
    HostPoints,
    LocalCoordinates,
    Vectors,
)
from manijax.geometry.coordinates.round import STRAY
from manijax.geometry.protocols import Points, Scalars

_UNROLLED = 16


class Length(LocalCoordinates):
    """One real number."""

    shape = ()
    lengths = (True,)

    def origin(self, dtype: DTypeLike) -> Points:
        return jnp.zeros((), dtype)

    def offset(self, centre: Points, x: Points) -> Vectors:
        return (x - centre)[..., None]

    def shift(self, centre: Points, v: Vectors) -> Points:
        return centre + v[..., 0]

    def log_jacobian(self, v: Vectors) -> Scalars:
        return jnp.zeros_like(v[..., 0])

    def blocks(self, x: HostPoints) -> list[CoordinateBlock]:
        return [CoordinateBlock(1, x[:, None], x[:, None], is_round=False)]


class Repeated(LocalCoordinates):
    """``n`` points of ``base``, on an axis of their own."""

    def __init__(self, base: LocalCoordinates, n: int) -> None:
        self.base = base
        self.n = n
        self.shape = (n, *base.shape)
        self.lengths = base.lengths * n

    @property
    def _one_by_one(self) -> bool:
        """Whether to take the points in turn, so that XLA works along the batch."""
        return not self.base.shape and self.n <= _UNROLLED

    def _rows(self, v: Vectors) -> Array:
        return v.reshape(*v.shape[:-1], self.n, self.base.dim)

    def _flat(self, rows: Array) -> Vectors:
        return rows.reshape(*rows.shape[:-2], self.dim)

    def _total(self, terms: Float[Array, "*batch n"]) -> Scalars:
        if self.n > _UNROLLED:
            return terms.sum(-1)
        return functools.reduce(jnp.add, lanes.entries(terms))

    def origin(self, dtype: DTypeLike) -> Points:
        return jnp.broadcast_to(self.base.origin(dtype), self.shape)

    def offset(self, centre: Points, x: Points) -> Vectors:
        if not self._one_by_one:
            return self._flat(self.base.offset(centre, x))
        parts = map(self.base.offset, lanes.entries(centre), lanes.entries(x))
        return jnp.concatenate(list(parts), -1)

    def shift(self, centre: Points, v: Vectors) -> Points:
        return self.base.shift(centre, self._rows(v))

    def log_jacobian(self, v: Vectors) -> Scalars:
        return self._total(self.base.log_jacobian(self._rows(v)))

    def energy(self, centre: Points, x: Points, width: Vectors) -> Scalars:
        if not self._one_by_one:
            return self.base.energy(centre, x, self._rows(width)).sum(-1)
        widths = jnp.unstack(self._rows(width), axis=-2)
        parts = map(self.base.energy, lanes.entries(centre), lanes.entries(x), widths)
        return functools.reduce(jnp.add, parts)

    def log_peak(self, width: Vectors) -> Scalars:
        return self.base.log_peak(self._rows(width)).sum(-1)

    def draw(self, key: PRNGKeyArray, width: Vectors) -> Vectors:
        return self._flat(self.base.draw(key, self._rows(width)))

    def squares(self, x: Points, y: Points) -> Float[Array, "*batch 2"]:
        return self.base.squares(x, y).sum(-2)

    def difference(self, x: Points, y: Points) -> Points:
        return self.base.difference(x, y)

    def embed(self, x: Points) -> Float[Array, "*batch size"]:
        rows = self.base.embed(x)
        return rows.reshape(*rows.shape[:-2], self.n * rows.shape[-1])

    def between(self, x: Points, y: Points, share: float) -> Points:
        return self.base.between(x, y, share)

    def strays(self, x: Points) -> Bool[Array, "*batch"]:
        return self.base.strays(x).any(-1)

    def blocks(self, x: HostPoints) -> list[CoordinateBlock]:
        return [block for part in x.swapaxes(0, 1) for block in self.base.blocks(part)]


class Joined(LocalCoordinates):
    """One point of each of ``parts``, as ``space`` splits and joins them."""

    def __init__(self, space: Any, parts: Sequence[LocalCoordinates]) -> None:
        self.space = space
        self.parts = parts
        self.shape = space.shape
        self.lengths = tuple(length for part in parts for length in part.lengths)

    def _split(self, x: Points) -> Sequence[Points]:
        return self.space.split(x)

    def _join(self, *parts: Points) -> Points:
        return self.space.join(*parts)

    def _cut(self, v: Vectors) -> Sequence[Vectors]:
        *cuts, _ = itertools.accumulate(part.dim for part in self.parts)
        return jnp.split(v, cuts, -1)

    def _each(self, method: str, *split: Sequence[Any]) -> list[Array]:
        return [getattr(part, method)(*own) for part, *own in zip(self.parts, *split)]

    def _sum(self, method: str, *split: Sequence[Any]) -> Array:
        return functools.reduce(jnp.add, self._each(method, *split))

    def origin(self, dtype: DTypeLike) -> Points:
        return self._join(*(part.origin(dtype) for part in self.parts))

    def offset(self, centre: Points, x: Points) -> Vectors:
        return jnp.concatenate(self._each("offset", self._split(centre), self._split(x)), -1)

    def shift(self, centre: Points, v: Vectors) -> Points:
        return self._join(*self._each("shift", self._split(centre), self._cut(v)))

    def log_jacobian(self, v: Vectors) -> Scalars:
        return self._sum("log_jacobian", self._cut(v))

    def energy(self, centre: Points, x: Points, width: Vectors) -> Scalars:
        return self._sum("energy", self._split(centre), self._split(x), self._cut(width))

    def log_peak(self, width: Vectors) -> Scalars:
        return self._sum("log_peak", self._cut(width))

    def draw(self, key: PRNGKeyArray, width: Vectors) -> Vectors:
        keys = list(jax.random.split(key, len(self.parts)))
        return jnp.concatenate(self._each("draw", keys, self._cut(width)), -1)

    def squares(self, x: Points, y: Points) -> Float[Array, "*batch 2"]:
        return self._sum("squares", self._split(x), self._split(y))

    def difference(self, x: Points, y: Points) -> Points:
        return self._join(*self._each("difference", self._split(x), self._split(y)))

    def embed(self, x: Points) -> Float[Array, "*batch size"]:
        return jnp.concatenate(self._each("embed", self._split(x)), -1)

    def between(self, x: Points, y: Points, share: float) -> Points:
        shares = [share] * len(self.parts)
        return self._join(*self._each("between", self._split(x), self._split(y), shares))

    def strays(self, x: Points) -> Bool[Array, "*batch"]:
        return jnp.stack(self._each("strays", self._split(x))).any(0)

    def blocks(self, x: HostPoints) -> list[CoordinateBlock]:
        *cuts, _ = itertools.accumulate(math.prod(part.shape) for part in self.parts)
        found = []
        for part, own in zip(self.parts, np.split(x, cuts, 1)):
            found += part.blocks(own.reshape(-1, *part.shape))
        return found


class Pose(Joined):
    """A rigid motion: as a twist, translation then rotation, both in the centre's body frame."""

    def __init__(self, space: Any, rotation: LocalCoordinates) -> None:
        super().__init__(space, [Repeated(Length(), 3), rotation])

    def _split(self, x: Points) -> Sequence[Points]:
        return x[..., :3, 3], x[..., :3, :3]

    def _join(self, *parts: Points) -> Points:
        position, rotation = parts
        return _rigid.assemble(rotation, position)

    def _turned(self, rotation: Array, v: Vectors) -> Vectors:
        shift = matmul(rotation, v[..., :3, None])[..., 0]
        return jnp.concatenate(jnp.broadcast_arrays(shift, v[..., 3:]), -1)

    def _even(self, width: Vectors) -> Vectors:
        """One width for the position, so that its kernel is the same in every frame."""
        return width.at[..., :3].set(width[..., :3].mean(-1, keepdims=True))

    def offset(self, centre: Points, x: Points) -> Vectors:
        return self._turned(centre[..., :3, :3].mT, super().offset(centre, x))

    def shift(self, centre: Points, v: Vectors) -> Points:
        return super().shift(centre, self._turned(centre[..., :3, :3], v))

    def energy(self, centre: Points, x: Points, width: Vectors) -> Scalars:
        return super().energy(centre, x, self._even(width))

    def log_peak(self, width: Vectors) -> Scalars:
        return super().log_peak(self._even(width))

    def draw(self, key: PRNGKeyArray, width: Vectors) -> Vectors:
        return super().draw(key, self._even(width))

    def strays(self, x: Points) -> Bool[Array, "*batch"]:
        return self.space.violation(x) > STRAY

    def blocks(self, x: HostPoints) -> list[CoordinateBlock]:
        position = x[:, :3, 3]
        return [
            CoordinateBlock(3, position, position, is_round=False),
            *self.parts[1].blocks(x[:, :3, :3]),
        ]
