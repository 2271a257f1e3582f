"""The laws of a conditional."""

import math
from typing import Any

import jax
import numpy as np

from manijax.testing.laws import require

_NODES = 2**14
_SAMPLES = 2**14
_LIMITS = {"bounded": (1.0, 0.3), "angle": (math.pi,), "real": (math.inf,)}


def _cells(limit: float) -> np.ndarray:
    """The edges of cells that cover the axis. On the whole line, they widen outward."""
    even = np.linspace(-1, 1, _NODES + 1)
    return np.sinh(20 * even) / 10 if math.isinf(limit) else limit * even


def check_conditional(conditional: Any, *, seed: int = 0) -> None:
    """Raise an ``AssertionError`` that names the first law that a ``density.Conditional`` breaks.

    It is tried with zeros for parameters, and with random ones.
    """
    kind = getattr(conditional, "kind", "bounded")
    require(kind in _LIMITS, f"kind must be one of {list(_LIMITS)}")
    require(type(conditional).__hash__ is not None, "a conditional must be hashable: freeze it")
    log_prob, loss, sample = map(
        jax.jit, (conditional.log_prob, conditional.loss, conditional.sample)
    )
    best = jax.jit(conditional.best, static_argnums=2)
    random = np.random.default_rng(seed)
    for limit in _LIMITS[kind]:
        edges = _cells(limit)
        limits = np.full(_NODES, limit, np.float32)
        nodes = np.float32(edges[1:] + edges[:-1]) / 2
        gaps = []
        for size in (0, 0.7):
            own = (size * random.normal(size=conditional.size)).astype(np.float32)
            parameters = np.tile(own, (_NODES, 1))
            score = np.asarray(log_prob(parameters, nodes, limits), float)
            below = np.r_[0, np.cumsum(np.exp(score) * np.diff(edges))]
            require(abs(below[-1] - 1) < 0.01, f"it must integrate to 1, and gives {below[-1]:.4g}")

            drawn = np.sort(sample(jax.random.key(seed), parameters, limits))
            require(np.all(np.abs(drawn) <= limits), "samples must lie within the limit")
            miss = np.abs(np.interp(drawn, edges, below) - np.arange(_SAMPLES) / _SAMPLES).max()
            require(miss < 0.025, f"samples must follow log_prob: off by {miss:.2g}")

            gaps.append(score + np.asarray(loss(parameters, nodes, limits)))
            options, gains = map(np.asarray, best(own[None], limits[:1], 2))
            require(options.shape == gains.shape in ((1, 1), (1, 2)), "best must give `count`")
            require(np.all(np.abs(options) <= limits[0]), "best must stay within the limit")
            # The best cell need not hold the highest density, if it is the widest.
            if size:
                top = np.interp(options[0, np.argmax(gains)], nodes, score)
                usual = np.quantile(np.interp(drawn, nodes, score), 0.25)
                require(top >= usual - 0.01, "best must give a likely value")
            if kind == "angle":
                require(abs(score[0] - score[-1]) < 0.05, "an angle must have no seam at ±π")
        close = np.allclose(gaps[0], gaps[1], atol=1e-3)
        require(close, "loss must differ from -log_prob by a term free of the parameters")
