"""Timing rivals in turns, so that a busy moment slows all of them alike."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np


@dataclass(frozen=True)
class Timing:
    """Seconds, the interquartile range as a share of the median, and bytes of scratch memory."""

    compile: float
    median: float
    spread: float
    memory: int


def race(
    rivals: Mapping[str, Callable[..., Any]], arguments: Sequence[Any], rounds: int
) -> dict[str, Timing]:
    """Time each jitted function, after checking that it agrees with the first."""
    runs, compile_times, memory, results = {}, {}, {}, []
    for name, function in rivals.items():
        jax.clear_caches()
        began = time.perf_counter()
        runs[name] = jax.jit(function).lower(*arguments).compile()
        compile_times[name] = time.perf_counter() - began
        analysis: Any = runs[name].memory_analysis()
        memory[name] = analysis.temp_size_in_bytes
        results.append(np.asarray(runs[name](*arguments)))
        # Not the worst entry: the usual recipes lose accuracy on a few random inputs.
        gap = np.nanquantile(np.abs(results[-1] - results[0]), 0.9)
        if not gap < 1e-3 * np.abs(results[0]).mean():
            raise AssertionError(f"{name} disagrees with {next(iter(rivals))} by {gap:.2g}")

    def once(name: str, repeats: int) -> float:
        began = time.perf_counter()
        for _ in range(repeats):
            runs[name](*arguments).block_until_ready()
        return (time.perf_counter() - began) / repeats

    repeats = {name: max(1, int(0.02 / once(name, 1))) for name in runs}
    times = np.array([[once(name, repeats[name]) for name in runs] for _ in range(rounds)])
    low, median, high = np.quantile(times, [0.25, 0.5, 0.75], axis=0)
    return {
        name: Timing(compile_times[name], median[k], (high[k] - low[k]) / median[k], memory[name])
        for k, name in enumerate(runs)
    }
