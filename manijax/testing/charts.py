"""The laws of a chart."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from manijax.geometry import chart_of
from manijax.geometry.charts.protocol import kind_of, spelt
from manijax.testing.laws import require

_ITEMS = 4096


def _legal(chart: Any, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Random sequences, and the log of the coordinates' volume that each stands for."""
    random = np.random.default_rng(seed)
    limits = jax.jit(chart.limits)
    values = np.zeros((_ITEMS, len(chart.entries)), np.float32)
    log_volume = np.zeros(_ITEMS)
    for k, entry in enumerate(chart.entries):
        if entry == "real":
            values[:, k] = random.normal(size=_ITEMS)
        elif isinstance(entry, str):
            limit = np.asarray(limits(values))[:, k] if entry == "bounded" else np.pi
            require(entry == "angle" or np.all(limit <= 1), "limits must be 1 at most")
            values[:, k] = limit * random.uniform(-1, 1, _ITEMS)
            log_volume += np.log(2 * limit)
        else:
            values[:, k] = random.integers(entry, size=_ITEMS)
            log_volume += math.log(entry)
    return values, log_volume


def check_chart(chart: Any, *, volume: float | None = None, seed: int = 0) -> None:
    """Raise an ``AssertionError`` that names the first law that a ``density.Chart`` breaks.

    Its set must have ``sample``, ``violation`` and ``distance``. The log-Jacobian is compared with
    the derivative of ``read``, which leaves a constant open. Give the set's ``volume``, if that is
    finite, to check the constant too.
    """
    chart = chart_of(chart)
    require(type(chart).__hash__ is not None, "a chart must be hashable: freeze it")
    known = all(e in ("bounded", "angle", "real") or isinstance(e, int) for e in chart.entries)
    require(chart.entries and known, "entries must be whole numbers, 'bounded', 'angle' or 'real'")
    space = chart.manifold
    kinds = np.array([kind_of(entry) for entry in chart.entries])
    spell = jax.jit(lambda x: spelt(chart, x))
    read = jax.jit(chart.read)

    for batch in ((), (2, 3)):
        got = jax.eval_shape(spell, jax.ShapeDtypeStruct((*batch, *space.shape), np.float32))
        wanted = [(*batch, len(kinds)), batch, (*batch, len(kinds))]
        require([a.shape for a in got] == wanted, f"spell must keep batch axes {batch}")
        back = jax.eval_shape(read, got[0]).shape
        require(back == (*batch, *space.shape), f"read must keep batch axes {batch}")

    # A few points lie so near an edge that rounding takes them over it.
    def mostly(holds: Any, law: str) -> None:
        require(np.mean(holds) > 0.99, law)

    x = np.asarray(space.sample(jax.random.key(seed), (_ITEMS,)))
    values, _, limits = map(np.asarray, spell(x))
    mostly(space.distance(read(values), x) < 1e-3 * np.abs(x).max(), "read must undo spell")
    bounded = kinds == "bounded"
    within = np.abs(values) <= limits + 1e-5
    require(within[:, bounded].all(), "a bounded entry must lie within its limit")

    values, log_volume = _legal(chart, seed)
    x = read(values)
    mostly(space.violation(x) < 1e-4, "every legal sequence must read as a point of the set")
    again, log_jacobian, limits = map(np.asarray, spell(x))
    error = np.where(kinds == "angle", np.sin((again - values) / 2), again - values)
    mostly(np.abs(error).max(1) < 1e-3, "spell must undo read: no point may have two sequences")
    first = np.asarray(chart.limits(values))
    mostly(np.abs(first - limits).max(1, where=bounded, initial=0) < 1e-3, "limits must agree")
    for k in np.flatnonzero(bounded):
        early = np.asarray(chart.limits(np.where(np.arange(len(kinds)) < k, values, 0)))
        require(np.allclose(early[:, k], first[:, k]), "a limit must depend on earlier entries")

    slopes = jax.jit(jax.vmap(jax.jacfwd(lambda v: jnp.ravel(chart.read(v)))))(values[:256])
    slopes = np.asarray(slopes, float)[..., kinds != "choice"]
    constant = log_jacobian[:256] + np.linalg.slogdet(slopes.mT @ slopes)[1] / 2
    off = np.quantile(np.abs(constant - np.median(constant)), 0.9)
    require(off < 0.01, f"log_jacobian must match the derivative of read: off by {off:.2g}")
    if volume is not None:
        each = np.exp(log_volume - log_jacobian)
        each = each[np.isfinite(each)]
        slack = 0.01 * volume + 4 * each.std() / math.sqrt(len(each))
        require(abs(each.mean() - volume) < slack, f"the chart has volume {each.mean():.4g}")
