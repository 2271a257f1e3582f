"""What is happening, on standard error, whenever the program has been silent for a while.

A terminal gets one line that keeps changing, and is erased. A log gets a line now and then.
"""

import contextlib
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TextIO

# The seconds of silence that are borne, in a terminal and in a log.
TERMINAL, LOG = 1.0, 15.0
_TICK = 0.25
_ERASE = "\r\x1b[K"


@dataclass(eq=False)
class Stage:
    what: str
    note: str = ""
    began: float = field(default_factory=time.monotonic)

    def update(self, note: str) -> None:
        """Say how far it has come."""
        self.note = note


_stages: list[Stage] = []


class _Display:
    def __init__(self, stream: TextIO) -> None:
        self.stream, self.lock, self.ended = stream, threading.RLock(), threading.Event()
        self.spoke, self.drawn = time.monotonic(), False

    def clear(self) -> None:
        """Make way for other output."""
        with self.lock:
            if self.drawn:
                print(_ERASE, end="", file=self.stream, flush=True)
            self.spoke, self.drawn = time.monotonic(), False

    def _show(self, stages: list[Stage]) -> None:
        now, is_terminal = time.monotonic(), self.stream.isatty()
        if not stages or now - self.spoke < (TERMINAL if is_terminal else LOG):
            return
        text = ": ".join(filter(None, (words for s in stages for words in (s.what, s.note))))
        text = f"[{now - stages[0].began:.0f} s] {text}"
        if is_terminal:
            # A line that wrapped could not be erased.
            text, self.drawn = _ERASE + text[: shutil.get_terminal_size().columns - 1], True
        else:
            text, self.spoke = text + "\n", now
        print(text, end="", file=self.stream, flush=True)

    def watch(self) -> None:
        while not self.ended.wait(_TICK):
            with self.lock:
                self._show(list(_stages))


@dataclass
class _Clearing:
    """A stream that clears the display before it writes."""

    stream: TextIO
    display: _Display

    def write(self, text: str) -> int:
        self.display.clear()
        return self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextlib.contextmanager
def _displaying() -> Iterator[None]:
    display = _Display(sys.stderr)
    watcher = threading.Thread(target=display.watch, daemon=True)
    streams: Any = [_Clearing(stream, display) for stream in (sys.stdout, sys.stderr)]
    watcher.start()
    try:
        with contextlib.redirect_stdout(streams[0]), contextlib.redirect_stderr(streams[1]):
            yield
    finally:
        display.ended.set()
        watcher.join()
        display.clear()


@contextlib.contextmanager
def doing(what: str, note: str = "", *, shown: bool = True) -> Iterator[Stage]:
    """Name a stage of the work, within any that is under way. It also decorates a function."""
    stage = Stage(what, note)
    with contextlib.ExitStack() as stack:
        if shown:
            if not _stages:
                stack.enter_context(_displaying())
            _stages.append(stage)
            stack.callback(_stages.remove, stage)
        yield stage
