"""How training sees a model's inputs and outputs, whatever the loss does with the model."""

import collections
import functools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float


class Watched:
    """A module whose outputs should lie on a set.

    To measure it, training gives a copy a ``watcher``. Each call then hands that the outputs'
    violations, and which outputs are not padding.
    """

    watcher: Callable[[Array, Array], None] | None = None

    @property
    def has_set(self) -> bool:
        raise NotImplementedError


class Measured:
    """A module that takes its units from the data, once, before training.

    Training gives a copy a ``watcher``. Each call then hands that rows of numbers, and which rows
    count. Those go to `fix`.
    """

    watcher: Callable[[Array, Array], None] | None = None

    @property
    def is_measured(self) -> bool:
        raise NotImplementedError

    def fix(self, rows: Float[np.ndarray, "n size"]) -> None:
        raise NotImplementedError


class Recorder:
    """Takes rows from the `Measured` parts of a model, for those of the same model or a copy."""

    def __init__(self) -> None:
        self._rows: dict[int, list[np.ndarray]] = collections.defaultdict(list)

    def _keep(self, part: int, values: Array, counts: Array) -> None:
        rows = np.asarray(values, float)[np.asarray(counts)]
        self._rows[part].append(rows[np.isfinite(rows).all(1)])

    def watch(self, parts: Iterable[Measured]) -> None:
        for k, part in enumerate(parts):
            # A value could not leave the loops and transformations that a loss may have.
            part.watcher = functools.partial(jax.debug.callback, functools.partial(self._keep, k))

    def fix(self, parts: Iterable[Measured]) -> None:
        jax.effects_barrier()
        for k, part in enumerate(parts):
            if sum(map(len, self._rows[k])):
                part.fix(np.concatenate(self._rows[k]))


def measure(modules: Iterable[Any], call: Callable[[], Any]) -> None:
    """Fix the units of each `Measured` module anew, from what it meets in ``call``."""
    parts = [part for part in modules if isinstance(part, Measured)]
    recorder = Recorder()
    recorder.watch(parts)
    try:
        call()
    finally:
        for part in parts:
            del part.watcher
    recorder.fix(parts)
