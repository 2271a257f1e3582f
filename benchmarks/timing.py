"""Timing rivals in turns, so that a busy moment slows all of them alike."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

# Slow rivals get fewer rounds, down to three, once a race would take this many seconds.
_PATIENCE = 3.0


@dataclass(frozen=True)
class Rival:
    """One way to do a job, warmed up and ready to run.

    Attributes:
        run: does the job, and returns when it is done.
        result: what must agree between rivals; None where they have nothing in common.
        jobs: how many jobs one call of ``run`` stands for.
        compile_s: the time to compile; outside JAX, that of the first call.
        peak_bytes, flops: XLA's counts for one job, inputs and outputs included.
    """

    run: Callable[[], Any]
    result: Any
    compile_s: float
    jobs: float = 1
    peak_bytes: int | None = None
    flops: float | None = None


@dataclass(frozen=True)
class Timing:
    """The median seconds for a job, and the interquartile range as a share of that."""

    seconds: float
    spread: float


def jitted(function: Callable[..., Any], *arguments: Any) -> Rival:
    """A JAX function, compiled from nothing."""
    arguments = jax.device_put(arguments)
    jax.clear_caches()
    began = time.perf_counter()
    compiled: Any = jax.jit(function).lower(*arguments).compile()
    seconds = time.perf_counter() - began
    memory = compiled.memory_analysis()
    peak = memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes

    def run() -> Any:
        return jax.block_until_ready(compiled(*arguments))

    return Rival(run, run(), seconds, 1, peak, (compiled.cost_analysis() or {}).get("flops"))


def eager(run: Callable[[], Any]) -> Rival:
    """Any other function."""
    began = time.perf_counter()
    result = run()
    return Rival(run, result, time.perf_counter() - began)


def _check(rivals: Mapping[str, Rival]) -> None:
    (first, ours), *others = rivals.items()
    for name, other in others:
        for wanted, got in zip(*(jax.tree.leaves(r.result) for r in (ours, other))):
            wanted = np.asarray(wanted)
            got = np.asarray(got.cpu() if hasattr(got, "cpu") else got)
            # Not the worst entry: the usual recipes lose accuracy on a few random inputs.
            gap = np.nanquantile(np.abs(got - wanted).ravel()[: 2**16], 0.9)
            if not gap <= 1e-3 * np.abs(wanted).mean():
                raise AssertionError(f"{name} disagrees with {first} by {gap:.2g}")


def race(
    rivals: Mapping[str, Rival], rounds: int, clock: Callable[[], float] = time.perf_counter
) -> dict[str, Timing]:
    """Time each rival, after checking that it agrees with the first."""
    _check(rivals)

    def once(rival: Rival, repeats: int) -> float:
        began = clock()
        for _ in range(repeats):
            rival.run()
        return (clock() - began) / repeats

    first = np.array([once(rival, 1) for rival in rivals.values()])
    repeats = np.maximum(0.01 // first, 1).astype(int)
    rounds = min(rounds, max(3, int(_PATIENCE / (first @ repeats))))
    times = [[once(r, n) / r.jobs for r, n in zip(rivals.values(), repeats)] for _ in range(rounds)]
    quartiles = np.quantile(times, [0.25, 0.5, 0.75], axis=0).T
    return {name: Timing(b, (c - a) / b) for name, (a, b, c) in zip(rivals, quartiles)}
