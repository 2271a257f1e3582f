"""Several angles, such as a molecule's torsions or a robot's joints."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from manijax._core.arrays import AnyArray, at_least, expect, method, nan_unless_finite, norm, scaled
from manijax._core.sharding import broadcast
from manijax.geometry._angles import wrap
from manijax.geometry.charts.plain import PlainChart
from manijax.geometry.charts.protocol import Chart
from manijax.geometry.coordinates.composite import Repeated
from manijax.geometry.coordinates.protocol import LocalCoordinates
from manijax.geometry.coordinates.round import Angle
from manijax.geometry.protocols import Scalars, Step

__all__ = ["Torus", "wrap"]

Angles = Float[Array, "*batch n"]
AnglesLike = Float[AnyArray, "*batch n"]


@jax.tree_util.register_static
@dataclass(frozen=True)
class Torus:
    """``n`` angles in radians. The distance is the root of the squared turns, each the short way.

    Angles a whole turn apart are the same point. Results lie within ±π, so compare them by
    ``distance``, never by their difference.
    """

    n: int

    def __post_init__(self) -> None:
        at_least(1, n=self.n)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.n,)

    @property
    def algebra_dim(self) -> int:
        return self.n

    @property
    def log_volume(self) -> float:
        return self.n * math.log(2 * math.pi)

    @method
    def project(self, u: AnglesLike) -> Angles:
        expect(self.shape, u=u)
        return nan_unless_finite(wrap(u), 1, u)

    exp = log = project

    @method
    def exp_step(self, x: AnglesLike, coefficients: AnglesLike, dt: Step = 1.0) -> Angles:
        expect(self.shape, x=x, coefficients=coefficients)
        return self.project(x + scaled(dt, coefficients))

    def compose(self, a: AnglesLike, b: AnglesLike) -> Angles:
        return self.exp_step(a, b)

    @method
    def inverse(self, x: AnglesLike) -> Angles:
        return self.project(-x)

    @method
    def project_tangent(self, x: AnglesLike, v: AnglesLike) -> Angles:
        expect(self.shape, x=x, v=v)
        return broadcast(x, v)[1]

    @method
    def violation(self, x: AnglesLike) -> Scalars:
        return jnp.sum(0 * self.project(x), -1)

    @method
    def distance(self, x: AnglesLike, y: AnglesLike) -> Scalars:
        expect(self.shape, x=x, y=y)
        return norm(wrap(x - y))

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Angles:
        """Uniform angles."""
        return jax.random.uniform(key, (*shape, self.n), minval=-jnp.pi, maxval=jnp.pi)

    def coordinates(self) -> LocalCoordinates:
        return Repeated(Angle(), self.n)

    def chart(self) -> Chart:
        return PlainChart(self)
