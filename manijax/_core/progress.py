"""The stages of a long call. They are logged, and shown only to a caller who asks."""

import contextlib
import logging
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass

Listener = Callable[[str], None]
# Seconds between the lines that `progress=True` prints.
_INTERVAL = 5.0

_log = logging.getLogger("manijax.progress")
_stages: ContextVar[tuple["Stage", ...]] = ContextVar("stages", default=())
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@dataclass(eq=False)
class Stage:
    what: str
    note: str = ""

    def update(self, note: str) -> None:
        """Say how far it has come."""
        self.note = note
        _announce(logging.INFO)


def _announce(level: int) -> None:
    words = [text for stage in _stages.get() for text in (stage.what, stage.note) if text]
    if not words:
        return
    line = ": ".join(words)
    _log.log(level, "%s", line)
    if listener := _listener.get():
        listener(line)


@contextlib.contextmanager
def doing(what: str, note: str = "") -> Iterator[Stage]:
    """Name a stage of the work, within any that is under way. It also decorates a function."""
    stage = Stage(what, note)
    token = _stages.set((*_stages.get(), stage))
    try:
        _announce(logging.INFO)
        yield stage
    finally:
        _stages.reset(token)
    _announce(logging.DEBUG)


class _Printer:
    """A line on standard error now and then."""

    def __init__(self) -> None:
        self.began = time.monotonic()
        self.printed = -math.inf

    def __call__(self, line: str) -> None:
        now = time.monotonic()
        if now - self.printed >= _INTERVAL:
            print(f"[{now - self.began:.0f} s] {line}", file=sys.stderr, flush=True)
            self.printed = now


@contextlib.contextmanager
def reporting(progress: bool | Listener) -> Iterator[None]:
    """Print the stages within, or hand each to a function. A caller who listens already goes on."""
    listener = _listener.get()
    if callable(progress):
        listener = progress
    elif progress and listener is None:
        listener = _Printer()
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
