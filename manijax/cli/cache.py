"""Where the commands keep compiled code, so that a second run need not compile it again."""

import contextlib
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MOST_BYTES = 256 * 2**20
# JAX warns in these words, and goes on without the entry.
_TROUBLE = re.compile(r"Error (?:reading|writing) persistent compilation cache entry for '(\w+)'")


def _trim(folder: Path) -> None:
    """Delete what was used longest ago. JAX's own limit would refuse a folder begun without it."""
    entries = {entry: entry.stat() for entry in folder.glob("*-cache")}
    total = 0
    for entry in sorted(entries, key=lambda entry: -entries[entry].st_atime):
        total += entries[entry].st_size
        if total > MOST_BYTES:
            entry.unlink()


@contextlib.contextmanager
def compiled_code() -> Iterator[None]:
    """Enter it before JAX is imported. A cache that fails costs time, and nothing else."""
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # XLA would keep a GPU's tuning there too, and it dies where it cannot write.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES", "none")
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(home, "manijax")
    if os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder)) != str(folder):
        # A folder of the user's choice is theirs to look after.
        yield
        return
    show = warnings.showwarning

    def mend(message: Warning | str, *details: Any, **more: Any) -> None:
        if trouble := _TROUBLE.match(str(message)):
            # JAX never replaces an entry, and names only the function of the damaged one.
            with contextlib.suppress(OSError):
                for entry in folder.glob(f"{trouble[1]}-*-cache"):
                    entry.unlink()
        else:
            show(message, *details, **more)

    warnings.showwarning = mend
    try:
        yield
    finally:
        warnings.showwarning = show
        with contextlib.suppress(OSError):
            _trim(folder)
