"""Vectors with no constraint."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from manijax._core.arrays import AnyArray, at_least, expect, method, nan_unless_finite, norm, scaled
from manijax._core.sharding import broadcast
from manijax.geometry.charts.plain import PlainChart
from manijax.geometry.charts.protocol import Chart
from manijax.geometry.coordinates.composite import Length, Repeated
from manijax.geometry.coordinates.protocol import LocalCoordinates
from manijax.geometry.protocols import Scalars, Step
from manijax.geometry.retraction import Retraction

Vectors = Float[Array, "*batch d"]
VectorsLike = Float[AnyArray, "*batch d"]


@jax.tree_util.register_static
@dataclass(frozen=True)
class Euclidean:
    """All vectors with ``d`` entries: the group of translations."""

    d: int

    def __post_init__(self) -> None:
        at_least(1, d=self.d)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.d,)

    @property
    def algebra_dim(self) -> int:
        return self.d

    @method
    def project(self, u: VectorsLike) -> Vectors:
        expect(self.shape, u=u)
        return nan_unless_finite(u, 1, u)

    exp = log = project

    @method
    def exp_step(self, x: VectorsLike, coefficients: VectorsLike, dt: Step = 1.0) -> Vectors:
        expect(self.shape, x=x, coefficients=coefficients)
        return self.project(x + scaled(dt, coefficients))

    def compose(self, a: VectorsLike, b: VectorsLike) -> Vectors:
        return self.exp_step(a, b)

    @method
    def inverse(self, x: VectorsLike) -> Vectors:
        return self.project(-x)

    @method
    def project_tangent(self, x: VectorsLike, v: VectorsLike) -> Vectors:
        expect(self.shape, x=x, v=v)
        return broadcast(x, v)[1]

    @method
    def violation(self, x: VectorsLike) -> Scalars:
        return jnp.sum(0 * self.project(x), -1)

    @method
    def distance(self, x: VectorsLike, y: VectorsLike) -> Scalars:
        expect(self.shape, x=x, y=y)
        return norm(x - y)

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Vectors:
        """Standard normal vectors."""
        return jax.random.normal(key, (*shape, self.d))

    def coordinates(self) -> LocalCoordinates:
        return Repeated(Length(), self.d)

    def chart(self) -> Chart:
        return PlainChart(self)

    def retraction(self) -> Retraction:
        return Retraction()
