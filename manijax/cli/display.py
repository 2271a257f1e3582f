"""What a command is doing, on standard error, whenever it has been silent for a while.

A terminal gets one line that keeps changing, and is erased. A log gets a line now and then.
"""

import contextlib
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TextIO

from manijax._core.progress import reporting

# The seconds of silence that are borne.
TERMINAL_SILENCE = 1.0
LOG_SILENCE = 15.0
_TICK = 0.25
_ERASE = "\r\x1b[K"


class _StatusLine:
    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self.lock = threading.RLock()
        self.ended = threading.Event()
        self.began = time.monotonic()
        self.last_output = self.began
        self.is_drawn = False
        self.text = ""

    def update(self, text: str) -> None:
        self.text = text

    def clear(self) -> None:
        """Make way for other output."""
        with self.lock:
            if self.is_drawn:
                print(_ERASE, end="", file=self.stream, flush=True)
            self.last_output = time.monotonic()
            self.is_drawn = False

    def _draw(self) -> None:
        now = time.monotonic()
        is_terminal = self.stream.isatty()
        if now - self.last_output < (TERMINAL_SILENCE if is_terminal else LOG_SILENCE):
            return
        line = f"[{now - self.began:.0f} s] {self.text}"
        if is_terminal:
            # A line that wrapped could not be erased.
            line = _ERASE + line[: shutil.get_terminal_size().columns - 1]
            self.is_drawn = True
        else:
            line += "\n"
            self.last_output = now
        print(line, end="", file=self.stream, flush=True)

    def watch(self) -> None:
        while not self.ended.wait(_TICK):
            with self.lock:
                self._draw()


@dataclass
class _Clearing:
    """A stream that clears the status line before it writes."""

    stream: TextIO
    status: _StatusLine

    def write(self, text: str) -> int:
        self.status.clear()
        return self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextlib.contextmanager
def status_line() -> Iterator[None]:
    """Show the stages within. A thread draws them, so the clock runs while XLA compiles."""
    status = _StatusLine(sys.stderr)
    stdout: Any = _Clearing(sys.stdout, status)
    stderr: Any = _Clearing(sys.stderr, status)
    watcher = threading.Thread(target=status.watch, daemon=True)
    watcher.start()
    try:
        with (
            contextlib.redirect_stdout(stdout),
            contextlib.redirect_stderr(stderr),
            reporting(status.update),
        ):
            yield
    finally:
        status.ended.set()
        watcher.join()
        status.clear()
