"""The coordinates of each set, built from those of its factors."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from manijax._core.arrays import matmul
from manijax.density.charts.product import rigid
from manijax.density.local.protocol import Local, Vectors, total
from manijax.density.local.round import STRAY, Angle, Direction, Rotation
from manijax.geometry import SE3, SO3, Euclidean, Power, Product, Sphere, Torus
from manijax.geometry.protocols import Points, Scalars


def _find(space: Any) -> Local | None:
    match space:
        case SO3():
            return Rotation()
        case SE3():
            return _Pose()
        case Sphere():
            return Direction(space.d)
        case Torus():
            return _Repeated(Angle(), space.n)
        case Euclidean():
            return _Repeated(_Length(), space.d)
        case Power() if has_local(space.base):
            return _Repeated(local_for(space.base), space.n)
        case Product() if all(map(has_local, space.factors)):
            return _Joined(space, [local_for(factor) for factor in space.factors])
    return None


def has_local(space: Any) -> bool:
    return _find(space) is not None


def local_for(space: Any) -> Local:
    if (local := _find(space)) is None:
        raise ValueError(
            f"expected SO3, SE3, Sphere, Torus, Euclidean, or a Product or Power of them, "
            f"got {space!r}"
        )
    return local


class _Length(Local):
    shape, lengths = (), (True,)

    def origin(self, dtype: DTypeLike) -> Points:
        return jnp.zeros((), dtype)

    def offset(self, centre: Points, x: Points) -> Vectors:
        return (x - centre)[..., None]

    def shift(self, centre: Points, v: Vectors) -> Points:
        return centre + v[..., 0]

    def between(self, x: Points, y: Points, share: float) -> Points:
        return x + share * (y - x)

    def log_jacobian(self, v: Vectors) -> Scalars:
        return jnp.zeros_like(v[..., 0])

    def energy(self, centre: Points, x: Points, width: Vectors) -> Scalars:
        return jnp.square((x - centre) / width[..., 0]) / 2

    def log_peak(self, width: Vectors) -> Scalars:
        return -jnp.log(width[..., 0]) - math.log(2 * math.pi) / 2

    def draw(self, key: PRNGKeyArray, width: Vectors) -> Vectors:
        return width * jax.random.normal(key, width.shape, width.dtype)

    def squares(self, x: Points, y: Points) -> Float[Array, "*batch 2"]:
        return jnp.square(x - y)[..., None] * jnp.array([0, 1], x.dtype)


class _Repeated(Local):
    """``n`` points of ``base``, on an axis of their own."""

    def __init__(self, base: Local, n: int) -> None:
        self.base, self.n = base, n
        self.shape, self.lengths = (n, *base.shape), base.lengths * n

    def _rows(self, v: Vectors) -> Array:
        return v.reshape(*v.shape[:-1], self.n, self.base.dim)

    def _flat(self, rows: Array) -> Vectors:
        return rows.reshape(*rows.shape[:-2], self.dim)

    def origin(self, dtype: DTypeLike) -> Points:
        return jnp.broadcast_to(self.base.origin(dtype), self.shape)

    def offset(self, centre: Points, x: Points) -> Vectors:
        if self.base.shape or self.n > 16:
            return self._flat(self.base.offset(centre, x))
        parts = (self.base.offset(centre[..., i], x[..., i]) for i in range(self.n))
        return jnp.concatenate(list(parts), -1)

    def shift(self, centre: Points, v: Vectors) -> Points:
        return self.base.shift(centre, self._rows(v))

    def log_jacobian(self, v: Vectors) -> Scalars:
        return total(self.base.log_jacobian(self._rows(v)))

    def energy(self, centre: Points, x: Points, width: Vectors) -> Scalars:
        if self.base.shape or self.n > 16:
            return self.base.energy(centre, x, self._rows(width)).sum(-1)
        # One by one, so that XLA works along the batch.
        parts = ((centre[..., i], x[..., i], width[..., i, None]) for i in range(self.n))
        first, *rest = (self.base.energy(*part) for part in parts)
        return sum(rest, first)

    def log_peak(self, width: Vectors) -> Scalars:
        return self.base.log_peak(self._rows(width)).sum(-1)

    def draw(self, key: PRNGKeyArray, width: Vectors) -> Vectors:
        return self._flat(self.base.draw(key, self._rows(width)))

    def squares(self, x: Points, y: Points) -> Float[Array, "*batch 2"]:
        return self.base.squares(x, y).sum(-2)

    def difference(self, x: Points, y: Points) -> Points:
        return self.base.difference(x, y)

    def between(self, x: Points, y: Points, share: float) -> Points:
        return self.base.between(x, y, share)

    def strays(self, x: Points) -> Bool[Array, "*batch"]:
        return self.base.strays(x).any(-1)


class _Joined(Local):
    """One point of each of ``parts``, as ``space`` splits and joins them."""

    def __init__(self, space: Any, parts: Sequence[Local]) -> None:
        self.space, self.parts, self.shape = space, parts, space.shape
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
        first, *rest = self._each(method, *split)
        return sum(rest, first)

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

    def between(self, x: Points, y: Points, share: float) -> Points:
        shares = [share] * len(self.parts)
        return self._join(*self._each("between", self._split(x), self._split(y), shares))

    def strays(self, x: Points) -> Bool[Array, "*batch"]:
        return jnp.stack(self._each("strays", self._split(x))).any(0)


class _Pose(_Joined):
    """A rigid motion: as a twist, translation then rotation, both in the centre's body frame."""

    def __init__(self) -> None:
        super().__init__(SE3(), [local_for(Euclidean(3)), Rotation()])

    def _split(self, x: Points) -> Sequence[Points]:
        return x[..., :3, 3], x[..., :3, :3]

    def _join(self, *parts: Points) -> Points:
        return rigid(parts[1], parts[0])

    def strays(self, x: Points) -> Bool[Array, "*batch"]:
        return SE3().violation(x) > STRAY

    def _turned(self, rotation: Array, v: Vectors) -> Vectors:
        shift = matmul(rotation, v[..., :3, None])[..., 0]
        return jnp.concatenate(jnp.broadcast_arrays(shift, v[..., 3:]), -1)

    def offset(self, centre: Points, x: Points) -> Vectors:
        return self._turned(centre[..., :3, :3].mT, super().offset(centre, x))

    def shift(self, centre: Points, v: Vectors) -> Points:
        return super().shift(centre, self._turned(centre[..., :3, :3], v))

    def draw(self, key: PRNGKeyArray, width: Vectors) -> Vectors:
        return super().draw(key, self._even(width))

    def energy(self, centre: Points, x: Points, width: Vectors) -> Scalars:
        return super().energy(centre, x, self._even(width))

    def log_peak(self, width: Vectors) -> Scalars:
        return super().log_peak(self._even(width))

    def _even(self, width: Vectors) -> Vectors:
        """One width for the position, so that its kernel is the same in every frame."""
        return width.at[..., :3].set(width[..., :3].mean(-1, keepdims=True))
