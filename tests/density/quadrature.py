"""Integrals over each set, from SciPy's quasi-random numbers and none of the library's code."""

import math

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

from manijax import geometry as g


def nodes(space, u):
    """Points, and the volume that each stands for, from an iterator of uniform columns."""
    match space:
        case g.Sphere() | g.SO3():
            d = 4 if space == g.SO3() else space.d
            x = stats.norm.ppf(np.stack([next(u) for _ in range(d)], -1))
            x /= np.linalg.norm(x, axis=1, keepdims=True)
            if space == g.SO3():
                return Rotation.from_quat(x).as_matrix(), np.pi**2
            return x, 2 * np.pi ** (d / 2) / math.gamma(d / 2)
        case g.Torus():
            x = np.stack([next(u) for _ in range(space.n)], -1)
            return np.pi * (2 * x - 1), (2 * np.pi) ** space.n
        case g.Euclidean():
            wide = stats.t(3, scale=1.7)
            x = wide.ppf(np.stack([next(u) for _ in range(space.d)], -1))
            return x, 1 / wide.pdf(x).prod(1)
        case g.SE3():
            r, turns = nodes(g.SO3(), u)
            p, shifts = nodes(g.Euclidean(3), u)
            x = np.tile(np.eye(4), (len(r), 1, 1))
            x[:, :3, :3] = r
            x[:, :3, 3] = p
            return x, turns * shifts
    factors = space.factors if isinstance(space, g.Product) else [space.base] * space.n
    parts, volumes = zip(*(nodes(factor, u) for factor in factors))
    x = np.concatenate([part.reshape(len(part), -1) for part in parts], 1)
    return x.reshape(-1, *space.shape), math.prod(volumes)


def integrates_to_one_and_samples_follow_it(density, count=2**15, tolerance=0.02):
    """Samples are compared by the share below each quartile of random waves of the point."""
    x, volume = nodes(density.manifold, iter(stats.qmc.Sobol(16, rng=0).random(count).T))
    mass = np.exp(np.asarray(density.log_prob(np.float32(x)), float)) * volume / count
    assert mass.sum() == pytest.approx(1, abs=tolerance)

    drawn = np.asarray(density.sample(jax.random.key(0), (8192,)))
    assert density.manifold.violation(drawn).max() < 1e-5
    mixes = np.random.default_rng(0).normal(size=(x[0].size, 12))
    mixes = np.c_[mixes, np.eye(len(mixes))[:, np.ptp(x.reshape(count, -1), axis=0) > 0]]
    ours, theirs = (np.sin(a.reshape(len(a), -1)) @ mixes for a in (drawn, x))
    for share in (0.25, 0.5, 0.75):
        below = mass @ (theirs < np.quantile(ours, share, axis=0)) / mass.sum()
        np.testing.assert_allclose(below, share, atol=0.012 + tolerance / 2)
