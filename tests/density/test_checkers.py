"""The library's parts pass the laws that it ships, and faulty ones are caught."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from manijax import density
from manijax import geometry as g
from manijax.density import BallChart, CubeChart, Logistics, ProductChart, VonMisesFisher
from manijax.testing import check_chart, check_conditional, check_density


@pytest.mark.parametrize(
    ("chart", "volume"),
    [
        (CubeChart(g.Sphere(4)), 2 * np.pi**2),
        (ProductChart(BallChart(g.SO3()), g.Power(g.Torus(1), 2)), 4 * np.pi**4),
        (ProductChart(g.SE3()), None),
    ],
    ids=["cube", "product", "pose"],
)
def test_charts(chart, volume):
    check_chart(chart, volume=volume)


@pytest.mark.parametrize(
    "conditional",
    [density.Bins(7), Logistics(3), density.CircularLogistics(3), density.StudentMixture(3)],
    ids=repr,
)
def test_conditionals(conditional):
    check_conditional(conditional)


def faulty(cls, **methods):
    return dataclass(frozen=True)(type("Faulty", (cls,), methods))


@pytest.mark.parametrize(
    ("change", "law"),
    [
        (lambda s: s._replace(log_jacobian=s.values[..., 1]), "match the derivative"),
        (lambda s: s._replace(log_jacobian=s.log_jacobian + 0.1), "has volume"),
        (lambda s: s._replace(values=s.values.at[..., 1].multiply(-1)), "read must undo spell"),
    ],
)
def test_a_faulty_chart_is_caught(change, law):
    chart = faulty(CubeChart, spell=lambda self, x: change(CubeChart.spell(self, x)))
    with pytest.raises(AssertionError, match=law):
        check_chart(chart(g.Sphere(2)), volume=2 * np.pi)


@pytest.mark.parametrize(
    ("methods", "law"),
    [
        ({"log_prob": lambda s, p, x, _: Logistics.log_prob(s, p, x, 1 + 0 * x)}, "integrate to 1"),
        ({"sample": lambda *a: 0.9 * Logistics.sample(*a)}, "samples must follow"),
    ],
)
def test_a_faulty_conditional_is_caught(methods, law):
    with pytest.raises(AssertionError, match=law):
        check_conditional(faulty(Logistics, **methods)(3))


TRUE = VonMisesFisher(jnp.array([0.6, 0, 0.8]), 20.0)


@pytest.mark.parametrize(
    ("methods", "law"),
    [
        ({"log_prob": lambda _, x: TRUE.log_prob(x) + 0.1}, "the integral is near 1.1"),
        ({"sample": lambda _, *a: VonMisesFisher(TRUE.mean, 15.0).sample(*a)}, "samples must foll"),
        ({"mode": lambda _: -TRUE.mode()}, "likelier than a poor sample"),
    ],
)
def test_a_faulty_density_is_caught(methods, law):
    cls = jax.tree_util.register_dataclass(faulty(VonMisesFisher, **methods))
    with pytest.raises(AssertionError, match=law):
        check_density(cls(TRUE.mean, TRUE.concentration))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Dome(density.Density):
    """Written from the docstring of `Density`: on the disc, as ``(1 - |x|²) ** power``."""

    power: jax.Array
    manifold = g.ClosedBall(2)

    @property
    def batch_shape(self):
        return self.power.shape

    def log_prob(self, x):
        return jnp.log((self.power + 1) / jnp.pi) + self.power * jnp.log1p(-jnp.sum(x * x, -1))

    def sample(self, key, shape=()):
        u, v = jax.random.uniform(key, (2, *shape, *self.batch_shape))
        way = jnp.stack([jnp.cos(2 * jnp.pi * v), jnp.sin(2 * jnp.pi * v)], -1)
        return jnp.sqrt(1 - (1 - u) ** (1 / (self.power + 1)))[..., None] * way

    def mode(self):
        return jnp.zeros((*self.batch_shape, 2))


def test_a_users_density_on_a_users_set_has_every_method():
    d = density.Mixture((Dome(jnp.array([1.0, 3.0])), Dome(jnp.array(6.0))), [0.5, 0.5])
    check_density(d, volume=np.pi)
    assert density.modes(d[1], jax.random.key(0), 2, 256).weights.tolist() == [1, 0]
