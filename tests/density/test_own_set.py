"""A user's set, written from the manual, gets the simple densities."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from manijax import density, geometry
from manijax.testing import check_density

KEY = jax.random.key(0)
HOURS = np.linspace(0, 24, 2400, endpoint=False, dtype=np.float32)[:, None]
# Around midnight, where the numbers jump.
TRUTH = stats.vonmises(6, scale=24 / (2 * np.pi))
ARRIVALS = np.float32(24 / (2 * np.pi) * np.random.default_rng(0).vonmises(0, 6, (800, 1)) % 24)


class Hours(geometry.LocalCoordinates):
    shape = (1,)
    lengths = (False,)

    def origin(self, dtype):
        return jnp.zeros(1, dtype)

    def offset(self, centre, x):
        return 2 * jnp.tan((x - centre) * jnp.pi / 24)

    def shift(self, centre, v):
        return (centre + jnp.arctan(v / 2) * 24 / jnp.pi) % 24

    def log_jacobian(self, v):
        return jnp.log1p(v[..., 0] ** 2 / 4) + math.log(2 * math.pi / 24)


@dataclass(frozen=True)
class Clock:
    shape = (1,)
    log_volume = math.log(24)

    def project(self, u):
        return u % 24

    def violation(self, x):
        return 0 * x[..., 0]

    def sample(self, key, shape=()):
        return jax.random.uniform(key, (*shape, 1), maxval=24)

    def coordinates(self):
        return Hours()


@pytest.mark.parametrize(
    "fit",
    [
        lambda: density.StudentT.fit(ARRIVALS, Clock()),
        lambda: density.KernelEstimate.fit(ARRIVALS[:400], Clock(), valid=ARRIVALS[400:]),
    ],
    ids=["Student-t", "kernels"],
)
def test_a_fit_is_exact_and_near_the_truth(fit):
    found = fit()
    scores = np.asarray(found.log_prob(HOURS), float)
    true = TRUTH.logpdf(HOURS[:, 0])
    assert 24 * np.exp(scores).mean() == pytest.approx(1, abs=1e-3)
    assert 24 * np.mean(np.exp(true) * (true - scores)) < 0.03
    assert abs((found.mode()[0] + 12) % 24 - 12) < 0.7


def test_it_is_a_factor_like_any_other():
    space = geometry.Product(Clock(), geometry.Torus(1))
    x = np.float32([[23, 3], [5, 0]])
    kernels = density.KernelEstimate(x, 0.7, space)
    placed = density.Placed(kernels, x[1], np.float32([0.8, 1.1]))
    mixture = density.Mixture((placed, density.Uniform(space)), [0.9, 0.1])
    check_density(mixture, volume=24 * 2 * np.pi)
