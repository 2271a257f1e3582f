"""AQuaMaM's density: a unit vector, less its last entry, is a point of the unit ball.

A rotation is the quaternion with ``w >= 0``, and ``p(q) = p(x) p(y | x) p(z | x, y) w``.
A direction is a hemisphere and a point of the disc, and ``p = p(hemisphere) p(x) p(y | x) |z|``.
The density is 0 where the dropped entry is: at half turns, and on the equator.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from manijax._core.arrays import expect, expect_real, kernel
from manijax._core.sharding import largest
from manijax.density.base import count_beams
from manijax.density.conditionals.bins import Bins
from manijax.density.derivatives import undifferentiable
from manijax.geometry import sphere
from manijax.geometry.charts.protocol import Chart, Entry, Spelling, Values
from manijax.geometry.coordinates.round import UnitVectors, unit_vectors_of
from manijax.geometry.protocols import Points, Scalars

__all__ = [
    "BallChart",
    "classification_loss",
    "from_quaternion",
    "log_prob",
    "sample",
    "to_quaternion",
    "top_k",
]

Quaternions = Float[Array, "*batch 4"]
# The coordinates, the log-Jacobian, and the coordinates' limits.
Spelled = tuple[Values, Scalars, Values]
Logits = Float[Array, "*batch 3 bins"]
# From one point of the ball to its logits. Row i must read only the coordinates before i.
Network = Callable[[Float[Array, " 3"]], Float[Array, "3 bins"]]


def _root(square: Array) -> Array:
    return jnp.where(square <= 0, 0, jnp.sqrt(jnp.where(square <= 0, 1, square)))


def _spell(unit: Float[Array, "*batch d"]) -> Spelled:
    # From the later entries, since 1 less the earlier ones would cancel near the boundary.
    rest = jnp.cumsum(jnp.square(unit)[..., ::-1], -1)[..., ::-1]
    limits = _root(rest[..., :-1]).at[..., 0].set(1)
    last = jnp.abs(unit[..., -1])
    log_jacobian = jnp.where(last == 0, -jnp.inf, jnp.log(jnp.where(last == 0, 1, last)))
    return unit[..., :-1], log_jacobian, limits


def _spell_quaternion(q: Quaternions) -> Spelled:
    expect((4,), q=q)
    x, y, z, w = jnp.unstack(q, axis=-1)
    # At a half turn the next entry settles the sign, so that q and -q always agree.
    deciding = jnp.where(w != 0, w, jnp.where(z != 0, z, jnp.where(y != 0, y, x)))[..., None]
    unit = jnp.where(deciding == 0, jnp.nan, sphere.project(jnp.where(deciding < 0, -q, q)))
    return _spell(unit)


def _complete(values: Float[Array, "*batch k"], sign: Array | int = 1) -> Float[Array, "*batch d"]:
    last = sign * _root(1 - jnp.sum(values * values, -1))
    return sphere.project(jnp.concatenate([values, last[..., None]], -1))


@kernel
def from_quaternion(q: Quaternions) -> Float[Array, "*batch 3"]:
    """x, y and z of the unit quaternion with ``w >= 0``."""
    return _spell_quaternion(q)[0]


@kernel
def to_quaternion(point: Float[Array, "*batch 3"]) -> Quaternions:
    """The unit quaternion over a point of the ball."""
    expect((3,), point=point)
    return _complete(point)


@kernel
def log_prob(logits: Logits, q: Quaternions) -> Scalars:
    """The log-density on SO(3). Row i of ``logits`` is given the true coordinates before i.

    ``q`` need not have unit length. A half turn gives -inf, with a finite gradient.
    """
    expect((3, "bins"), logits=logits)
    values, log_jacobian, limits = _spell_quaternion(q)
    return Bins(logits.shape[-1]).log_prob(logits, values, limits).sum(-1) + log_jacobian


@kernel
def classification_loss(logits: Logits, q: Quaternions) -> Scalars:
    """Minus the log-probability of the three bins: what to train on. Finite at half turns."""
    expect((3, "bins"), logits=logits)
    values, _, limits = _spell_quaternion(q)
    return Bins(logits.shape[-1]).loss(logits, values, limits).sum(-1)


def _next_row(
    logits: Network | Logits, points: Float[Array, "n 3"], place: int
) -> tuple[Bins, Float[Array, "n bins"], Float[Array, " n"]]:
    """The law of each point's coordinate at ``place``, its logits, and its limit."""
    rows = jax.vmap(logits if callable(logits) else lambda _: jnp.asarray(logits))(points)
    if rows.ndim != 3 or rows.shape[1] != 3:
        raise ValueError(
            f"logits must have shape (3, bins), got {rows.shape[1:]}: map over a batch with vmap"
        )
    expect_real(logits=rows)
    limit = _root(1 - jnp.sum(jnp.square(points[:, :place]), -1))
    return Bins(rows.shape[2]), rows[:, place].astype(points.dtype), limit


def _with(points: Float[Array, "*batch 3"], place: int, values: Scalars) -> Array:
    return jnp.where(jnp.arange(3) == place, values[..., None], points)


def sample(key: PRNGKeyArray, logits: Network | Logits, shape: tuple[int, ...] = ()) -> Quaternions:
    """Unit quaternions that follow `log_prob`. They are not reparameterised.

    Args:
        logits: a function from one point of the ball to its logits, of shape (3, bins). Row i must
            read only the coordinates before i, and the later ones are 0 when it is used. Or that
            array itself, if it is the same at every point. For a batch of contexts, use ``vmap``.
    """
    points = jnp.zeros((math.prod(shape), 3))
    used = []
    for place, own_key in enumerate(jax.random.split(key, 3)):
        bins, row, limit = _next_row(logits, points, place)
        points = _with(points, place, bins.sample(own_key, jax.lax.stop_gradient(row), limit))
        used.append(row)
    message = (
        "the samples of ball.sample are not reparameterised. Pass them through "
        "jax.lax.stop_gradient, and take the score function from ball.log_prob; or use a "
        "DensityModel with density.expectation"
    )
    return undifferentiable(to_quaternion(points), used, message).reshape(*shape, 4)


def top_k(
    logits: Network | Logits, k: int, beams: int | None = None
) -> tuple[Float[Array, "k 4"], Float[Array, " k"]]:
    """The centres of the k most probable cells that a beam search finds, and their log-chances.

    ``logits`` is as for `sample`. The search keeps ``beams`` beginnings: ``4 * k`` by default, and
    one is AQuaMaM's greedy search. Past the last cell, scores are -inf.
    """
    beams = count_beams(k, beams)
    points = jnp.zeros((beams, 3))
    scores = jnp.full(beams, -jnp.inf).at[0].set(0)
    for place in range(3):
        bins, row, limit = _next_row(logits, points, place)
        options, gains = bins.best(row, limit, beams)
        scores, chosen = largest((scores[:, None] + gains).ravel(), beams)
        longer = _with(points[:, None], place, options).reshape(-1, 3)
        points = jnp.take_along_axis(longer, chosen[:, None], 0)
    return to_quaternion(points[:k]), scores[:k]


@dataclass(frozen=True)
class BallChart(Chart):
    """The ball as a chart of ``SO3()``, or two of them as a chart of a ``Sphere``."""

    manifold: Any

    def __post_init__(self) -> None:
        unit_vectors_of(self.manifold, "BallChart")

    @property
    def _units(self) -> UnitVectors:
        return self.manifold.coordinates()

    @property
    def entries(self) -> tuple[Entry, ...]:
        coordinates: list[Entry] = ["bounded"] * self._units.dim
        return (2, *coordinates) if self._units.signed else tuple(coordinates)

    def spell(self, x: Points) -> Spelling:
        unit = self._units.to_unit(x)
        if not self._units.signed:
            return Spelling(*_spell_quaternion(unit))
        values, log_jacobian, limits = _spell(unit)
        hemisphere = (unit[..., -1:] < 0).astype(values.dtype)
        values = jnp.concatenate([hemisphere, values], -1)
        limits = jnp.concatenate([jnp.ones_like(hemisphere), limits], -1)
        return Spelling(values, log_jacobian, limits)

    def read(self, values: Values) -> Points:
        sign = 1 - 2 * values[..., 0].astype(int) if self._units.signed else 1
        return self._units.from_unit(_complete(values[..., -self._units.dim :], sign))

    def limits(self, values: Values) -> Values:
        coordinates = values[..., -self._units.dim :]
        used = jnp.cumsum(jnp.square(coordinates[..., :-1]), -1)
        first = jnp.ones_like(values[..., : values.shape[-1] - used.shape[-1]])
        return jnp.concatenate([first, _root(1 - used)], -1)
