"""Which programs JAX compiles."""

import collections
import contextlib
from dataclasses import dataclass, field

import jax


@dataclass
class Programs:
    """Those that the process needed, by name, and how many of them the cache on disk lacked."""

    needed: collections.Counter = field(default_factory=collections.Counter)
    lacked: int = 0


@contextlib.contextmanager
def recording():
    programs = Programs()

    def timed(event, _, fun_name="", **__):
        if event.endswith("backend_compile_duration"):
            programs.needed[fun_name.removeprefix("jit(").removesuffix(")")] += 1

    def counted(event, **_):
        programs.lacked += event.endswith("cache_misses")

    jax.monitoring.register_event_duration_secs_listener(timed)
    jax.monitoring.register_event_listener(counted)
    try:
        yield programs
    finally:
        jax.monitoring.unregister_event_duration_listener(timed)
        jax.monitoring.unregister_event_listener(counted)
