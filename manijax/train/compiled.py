"""An epoch as compiled code: one call, or where that would be slow, a call for each step."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr
from jaxtyping import Array, PyTree

from manijax.train.epoch import Best, Current, Epoch, EpochReport, State
from manijax.train.stacking import Stacking

Advance = Callable[[Current, Best, list[Array], PyTree, PyTree], tuple[State, EpochReport]]


def _convolves(node: Any) -> bool:
    if isinstance(node, ClosedJaxpr | Jaxpr):
        return any(
            equation.primitive.name == "conv_general_dilated"
            or _convolves(list(equation.params.values()))
            for equation in node.eqns
        )
    return isinstance(node, list | tuple) and any(map(_convolves, node))


def _by_steps(epoch: Epoch, stacking: Stacking, axes: Any) -> Advance:
    def fetch(data: PyTree, plan: PyTree, k: Array) -> Any:
        return epoch.fetch(data, jax.tree.map(lambda a: a[k], plan))

    plan = jax.jit(stacking.map(epoch.plan, (0, axes, 0)))
    # Apart from the data and its reading, a step can be kept compiled, and serves any length.
    batch = jax.jit(stacking.map(fetch, (0, 0, None)))
    step = jax.jit(stacking.map(epoch.update, (0, axes, 0, 0, 0)), donate_argnums=0)
    finish = jax.jit(stacking.map(epoch.finish, (0, 0, axes, 0, 0, 0)), donate_argnums=0)

    def advance(
        now: Current, best: Best, frozen: list[Array], data: PyTree, valid: PyTree
    ) -> tuple[State, EpochReport]:
        planned = plan(now, frozen, data)
        losses = []
        for k in range(planned.rates.shape[-1]):
            now, loss = step(now, frozen, *batch(data, planned, k))
            losses.append(jax.device_get(loss))
        return finish(now, best, frozen, valid, np.stack(losses, -1), planned.rates)

    return advance


def compile_epoch(epoch: Epoch, stacking: Stacking, axes: Any, *arguments: Any) -> Advance:
    """``axes`` are those of the frozen arrays. ``arguments`` are like those of the calls."""
    whole = jax.jit(stacking.map(epoch.__call__, (0, 0, axes, 0, 0)), donate_argnums=0)
    on_cpu = next(iter(arguments[0].epoch.devices())).platform == "cpu"
    # Inside a loop, XLA's CPU compiler makes a convolution's gradient 15 times as slow.
    if on_cpu and _convolves(whole.trace(*arguments).jaxpr):
        return _by_steps(epoch, stacking, axes)
    return whole
