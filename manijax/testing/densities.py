"""The laws of a density."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from manijax.density import Density, StudentT
from manijax.geometry import HasCoordinates
from manijax.testing.density_transformations import check_transformations
from manijax.testing.laws import agree, require


def _shapes(density: Density) -> None:
    batch = density.batch_shape
    point = density.manifold.shape
    key = jax.random.key(0)

    def ask(density: Density) -> Any:
        x = density.sample(key, (2, 3))
        one = density.sample(key)
        return x, density.log_prob(x), density.log_prob(one), density.mode(), *density.top_k(2)

    wanted = {
        "sample": (2, 3, *batch, *point),
        "log_prob": (2, 3, *batch),
        "log_prob, of one point each,": batch,
        "mode": (*batch, *point),
        "top_k": (2, *batch, *point),
        "top_k's score": (2, *batch),
    }
    for (name, shape), got in zip(wanted.items(), jax.eval_shape(ask, density)):
        require(got.shape == shape, f"{name} must have shape {shape}, got {got.shape}")


def _reference(
    space: Any, x: np.ndarray, volume: float | None, key: jax.Array
) -> tuple[np.ndarray, Callable[[np.ndarray], Any]]:
    """Samples of a density that is known to be exact, and its log-density."""
    if volume is not None:
        return np.asarray(space.sample(key, (len(x),))), lambda _: -math.log(volume)
    require(
        isinstance(space, HasCoordinates),
        f"give the volume of {space!r}, over which its samples are uniform",
    )
    known = StudentT.fit(jnp.asarray(x), space, 3.0)
    return np.asarray(known.sample(key, (len(x),))), known.log_prob


def check_density(
    density: Any, *, volume: float | None = None, count: int = 8192, seed: int = 0
) -> None:
    """Raise an ``AssertionError`` that names the first law that ``density`` breaks.

    That it integrates to 1, and that its samples follow it, is checked with ``count`` samples
    against a Student-t fitted to them. On your own set, give its ``volume``: the set's ``sample``
    must then be uniform, and serves instead. Of a batch, the last density is checked so.

    The derivatives of `log_prob`, in the point and in each array, must match finite differences in
    float64. Those of reparameterised samples must match the score function's. The density must go
    into and come out of ``vmap``, and keep a batch sharded.
    """
    require(isinstance(density, Density), "a density must subclass density.Density")
    leaves = jax.tree.leaves(density)
    require(all(leaf is not density for leaf in leaves), "a density must be a registered pytree")
    _shapes(density)
    space = density.manifold
    batch = density.batch_shape
    last: Any = (slice(None), *[-1] * len(batch))
    key, other_key, fit_key = jax.random.split(jax.random.key(seed), 3)
    each = -(-count // math.prod(batch))
    every = np.asarray(density.sample(key, (each,)))
    require(np.array_equal(every, density.sample(key, (each,)), True), "a key must fix the samples")
    require(np.max(space.violation(every)) < 1e-4, "samples must lie on the set")
    scores = np.asarray(density.log_prob(every))
    require(np.isfinite(scores).mean() > 0.999, "samples must have a finite log_prob")

    def log_prob(x: np.ndarray) -> np.ndarray:
        """Of the last density. Queries keep one shape, which saves compiling."""
        queries = every.copy()
        queries[last][: len(x)] = x
        return np.asarray(density.log_prob(queries), float)[last][: len(x)]

    x = every[last]
    score = scores[last].astype(float)
    if batch:
        alone = np.asarray(density[last[1:]].log_prob(x[:4]))
        require(np.allclose(alone, score[:4], 1e-3, 1e-3), "indexing must pick from the batch")
    spoilt = x[:2].copy()
    spoilt[0] = np.nan
    got = log_prob(spoilt)
    require(np.isnan(got[0]) and np.isclose(got[1], score[1]), "a NaN must spoil its item alone")

    # With s = p / (p + q), the mean of f (1 - s) under p is that of f s under q, for any f.
    apart = np.asarray(density.sample(fit_key, (each,)))[last]
    y, log_other = _reference(space, apart, volume, other_key)
    with np.errstate(over="ignore"):
        ours = 1 / (1 + np.exp(score - np.asarray(log_other(x))))[:, None]
        theirs = 1 / (1 + np.exp(np.asarray(log_other(y)) - log_prob(y)))[:, None]
    require(ours.sum() > 20, "too few samples meet the reference density's: raise `count`")
    law = "log_prob must integrate to 1, and samples must follow it"
    require(agree(ours, theirs), f"{law}: the integral is near {theirs.sum() / ours.sum():.3g}")
    cuts = np.quantile(apart.reshape(each, -1), [0.2, 0.5, 0.8], axis=0)
    below_x, below_y = ((a.reshape(each, 1, -1) < cuts).reshape(each, -1) for a in (x, y))
    require(agree(ours * below_x, theirs * below_y), "samples must follow log_prob")

    points, best = (np.asarray(a)[last] for a in density.top_k(2))
    require(best[0] >= best[1], "top_k must give its best point first")
    peaks = np.stack([np.asarray(density.mode())[last[1:]], points[0]])
    require(np.max(space.violation(peaks)) < 1e-4, "peaks must lie on the set")
    likely = np.all(log_prob(peaks) >= np.quantile(score, 0.25) - 1e-3)
    require(likely, "mode and top_k must give points that are likelier than a poor sample")
    check_transformations(density, key, count)
