"""Sets made of other sets. Each has just the methods that all of its factors have."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from manijax._core.arrays import AnyArray, at_least, expect, nan_unless_finite, norm
from manijax._core.sharding import broadcast
from manijax.geometry.charts.protocol import Chart, Entry, Spelling, Values, chart_of, spelt
from manijax.geometry.coordinates.composite import Joined, Repeated
from manijax.geometry.coordinates.protocol import LocalCoordinates
from manijax.geometry.protocols import Points, PointsLike, Scalars, Step
from manijax.geometry.retraction import ByFactor, Retraction, retraction_of

Coefficients = Float[Array, "*batch m"]
Shapes = Sequence[tuple[int, ...]]


def _split(flat: AnyArray, shapes: Shapes, name: str) -> list[Array]:
    flat = jnp.asarray(flat)
    *cuts, total = itertools.accumulate(math.prod(shape) for shape in shapes)
    expect((total,), **{name: flat})
    pieces = jnp.split(flat, cuts, -1)
    return [piece.reshape(*flat.shape[:-1], *shape) for piece, shape in zip(pieces, shapes)]


def _join(parts: Sequence[AnyArray], shapes: Shapes) -> Array:
    flat = []
    for part, shape in zip(parts, shapes, strict=True):
        expect(shape, part=part)
        flat.append(part.reshape(*part.shape[: part.ndim - len(shape)], math.prod(shape)))
    return jnp.concatenate(broadcast(*flat, ndim=1), -1)


class _Composite:
    """Offers each ``_name`` as ``name`` if all factors do, so that protocol checks tell true."""

    algebra_dim: int
    log_volume: float
    project: Callable[[PointsLike], Points]
    project_tangent: Callable[[PointsLike, PointsLike], Points]
    violation: Callable[[PointsLike], Scalars]
    distance: Callable[[PointsLike, PointsLike], Scalars]
    sample: Callable[..., Points]
    exp: Callable[[Float[AnyArray, "*batch m"]], Points]
    log: Callable[[PointsLike], Coefficients]
    exp_step: Callable[..., Points]
    compose: Callable[[PointsLike, PointsLike], Points]
    inverse: Callable[[PointsLike], Points]
    coordinates: Callable[[], LocalCoordinates]
    chart: Callable[[], Chart]

    def _offer(self, factors: Sequence[Any]) -> None:
        if not factors or not all(hasattr(factor, "shape") for factor in factors):
            raise ValueError(f"expected one or more sets such as SO3(), got {factors!r}")
        for name in _Composite.__annotations__:
            if all(hasattr(factor, name) for factor in factors):
                object.__setattr__(self, name, getattr(self, f"_{name}"))


@jax.tree_util.register_static
@dataclass(frozen=True, init=False)
class Product(_Composite):
    """``Product(Sphere(3), SO3())``: one point of each factor, flattened and joined in a vector.

    ``split`` and ``join`` convert. The distance is the root of the factors' squared distances.
    """

    factors: tuple[Any, ...]

    def __init__(self, *factors: Any) -> None:
        object.__setattr__(self, "factors", factors)
        self._offer(factors)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Product, self.factors

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(math.prod(factor.shape) for factor in self.factors),)

    @property
    def _algebra_dim(self) -> int:
        return sum(factor.algebra_dim for factor in self.factors)

    @property
    def _log_volume(self) -> float:
        return sum(factor.log_volume for factor in self.factors)

    def split(self, x: PointsLike) -> list[Points]:
        """The factors' points."""
        return _split(x, [factor.shape for factor in self.factors], "x")

    def join(self, *parts: PointsLike) -> Points:
        """The point made of one point of each factor. Batch axes broadcast."""
        return _join(parts, [factor.shape for factor in self.factors])

    def _split_algebra(self, c: Coefficients) -> list[Coefficients]:
        return _split(c, [(factor.algebra_dim,) for factor in self.factors], "coefficients")

    def _each(self, name: str, *split: Sequence[Array], **shared: Any) -> list[Array]:
        return [getattr(f, name)(*parts, **shared) for f, *parts in zip(self.factors, *split)]

    def _whole(self, parts: Sequence[Points]) -> Points:
        x = self.join(*parts)
        return nan_unless_finite(x, 1, x)

    def _project(self, u: Points) -> Points:
        return self._whole(self._each("project", self.split(u)))

    def _project_tangent(self, x: Points, v: Points) -> Points:
        return self.join(*self._each("project_tangent", self.split(x), self.split(v)))

    def _violation(self, x: Points) -> Scalars:
        return jnp.stack(self._each("violation", self.split(x))).max(0)

    def _distance(self, x: Points, y: Points) -> Scalars:
        return norm(jnp.stack(self._each("distance", self.split(x), self.split(y)), -1))

    def _sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Points:
        keys = jax.random.split(key, len(self.factors))
        return self.join(*(factor.sample(k, shape) for factor, k in zip(self.factors, keys)))

    def _exp(self, coefficients: Coefficients) -> Points:
        return self._whole(self._each("exp", self._split_algebra(coefficients)))

    def _log(self, x: Points) -> Coefficients:
        return jnp.concatenate(self._each("log", self.split(x)), -1)

    def _exp_step(self, x: Points, coefficients: Coefficients, dt: Step = 1.0) -> Points:
        steps = self._split_algebra(coefficients)
        return self._whole(self._each("exp_step", self.split(x), steps, dt=dt))

    def _compose(self, a: Points, b: Points) -> Points:
        return self._whole(self._each("compose", self.split(a), self.split(b)))

    def _inverse(self, x: Points) -> Points:
        return self._whole(self._each("inverse", self.split(x)))

    def _coordinates(self) -> LocalCoordinates:
        return Joined(self, [factor.coordinates() for factor in self.factors])

    def _chart(self) -> Chart:
        return ProductChart(*self.factors)

    def retraction(self) -> Retraction:
        return ByFactor(self)


@jax.tree_util.register_static
@dataclass(frozen=True)
class Power(_Composite):
    """``n`` points of ``base``, stacked on a first axis: ``Power(SO3(), n)`` has shape (n, 3, 3).

    Algebra coefficients are those of each point in turn, in one vector.
    """

    base: Any
    n: int

    def __post_init__(self) -> None:
        at_least(1, n=self.n)
        self._offer([self.base])

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Power, (self.base, self.n)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.n, *self.base.shape)

    @property
    def _algebra_dim(self) -> int:
        return self.n * self.base.algebra_dim

    @property
    def _log_volume(self) -> float:
        return self.n * self.base.log_volume

    def _unflatten(self, c: Coefficients) -> Float[Array, "*batch n m"]:
        return _split(c, [(self.n, self.base.algebra_dim)], "coefficients")[0]

    def _whole(self, x: Points) -> Points:
        return nan_unless_finite(x, len(self.shape), x)

    def _project(self, u: Points) -> Points:
        expect(self.shape, u=u)
        return self._whole(self.base.project(u))

    def _project_tangent(self, x: Points, v: Points) -> Points:
        expect(self.shape, x=x, v=v)
        return self.base.project_tangent(x, v)

    def _violation(self, x: Points) -> Scalars:
        expect(self.shape, x=x)
        return self.base.violation(x).max(-1)

    def _distance(self, x: Points, y: Points) -> Scalars:
        expect(self.shape, x=x, y=y)
        return norm(self.base.distance(x, y))

    def _sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Points:
        return self.base.sample(key, (*shape, self.n))

    def _exp(self, coefficients: Coefficients) -> Points:
        return self._whole(self.base.exp(self._unflatten(coefficients)))

    def _log(self, x: Points) -> Coefficients:
        expect(self.shape, x=x)
        return _join([self.base.log(x)], [(self.n, self.base.algebra_dim)])

    def _exp_step(self, x: Points, coefficients: Coefficients, dt: Step = 1.0) -> Points:
        expect(self.shape, x=x)
        dt = jnp.asarray(dt)[..., None] if jnp.ndim(dt) else dt
        return self._whole(self.base.exp_step(x, self._unflatten(coefficients), dt))

    def _compose(self, a: Points, b: Points) -> Points:
        expect(self.shape, a=a, b=b)
        return self._whole(self.base.compose(a, b))

    def _inverse(self, x: Points) -> Points:
        expect(self.shape, x=x)
        return self._whole(self.base.inverse(x))

    def _coordinates(self) -> LocalCoordinates:
        return Repeated(self.base.coordinates(), self.n)

    def _chart(self) -> Chart:
        return PowerChart(self.base.chart(), self.n)

    def retraction(self) -> Retraction:
        return retraction_of(self.base)


@dataclass(frozen=True, init=False)
class ProductChart(Chart):
    """A chart of a ``Product``, from a chart for each factor. A set stands for its default one."""

    factors: tuple[Chart, ...]

    def __init__(self, *factors: Any) -> None:
        object.__setattr__(self, "factors", tuple(map(chart_of, factors)))

    @property
    def manifold(self) -> Product:
        return Product(*(factor.manifold for factor in self.factors))

    @property
    def entries(self) -> tuple[Entry, ...]:
        return tuple(entry for factor in self.factors for entry in factor.entries)

    def _each(self, values: Values) -> list[tuple[Chart, Values]]:
        *cuts, _ = itertools.accumulate(len(factor.entries) for factor in self.factors)
        return list(zip(self.factors, jnp.split(values, cuts, -1)))

    def spell(self, x: Points) -> Spelling:
        values, log_jacobians, limits = zip(*map(spelt, self.factors, self.manifold.split(x)))
        log_jacobian = jnp.stack(log_jacobians).sum(0)
        return Spelling(jnp.concatenate(values, -1), log_jacobian, jnp.concatenate(limits, -1))

    def read(self, values: Values) -> Points:
        return self.manifold.join(*(factor.read(part) for factor, part in self._each(values)))

    def limits(self, values: Values) -> Values:
        return jnp.concatenate([factor.limits(part) for factor, part in self._each(values)], -1)


@dataclass(frozen=True)
class PowerChart(Chart):
    """A chart of a ``Power``. One call of ``base`` serves all ``n`` points."""

    base: Chart
    n: int

    @property
    def manifold(self) -> Power:
        return Power(self.base.manifold, self.n)

    @property
    def entries(self) -> tuple[Entry, ...]:
        return self.base.entries * self.n

    def _rows(self, values: Values) -> Array:
        return values.reshape(*values.shape[:-1], self.n, len(self.base.entries))

    def spell(self, x: Points) -> Spelling:
        expect(self.manifold.shape, x=x)
        values, log_jacobian, limits = spelt(self.base, x)
        flat = (*values.shape[:-2], len(self.entries))
        return Spelling(values.reshape(flat), log_jacobian.sum(-1), limits.reshape(flat))

    def read(self, values: Values) -> Points:
        return self.base.read(self._rows(values))

    def limits(self, values: Values) -> Values:
        return self.base.limits(self._rows(values)).reshape(values.shape)
