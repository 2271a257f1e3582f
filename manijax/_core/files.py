"""Writing a file whole or not at all, and by one run at a time."""

import contextlib
import hashlib
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

# What a command asks of a file just before it is written. It raises to keep the file as it is.
guard: ContextVar[Callable[[Path], None]] = ContextVar("guard", default=lambda path: None)


def descriptor_of(path: Path) -> int | None:
    """The open descriptor that a path stands for, as ``/dev/stdout`` does for 1."""
    for _ in range(8):
        if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def is_stream(path: Path) -> bool:
    """A device, a pipe or an open descriptor. It is written to, and never replaced."""
    is_special = path.exists() and not path.is_file() and not path.is_dir()
    return is_special or descriptor_of(path) is not None


def _copy_access(old: Path, new: Path) -> None:
    """The mode and any access list; and the group, since a mode means little without it."""
    shutil.copystat(old, new)
    status = old.stat()
    if status.st_gid != new.stat().st_gid:
        try:
            os.chown(new, -1, status.st_gid)
        except OSError:
            new.chmod(stat.S_IMODE(status.st_mode) & ~stat.S_IRWXG)


def _beside(path: Path, kind: str) -> Path:
    """A hidden file's name, which must fit where ``path`` has the longest name allowed."""
    encoded = os.fsencode(path.name)
    name = path.name if len(encoded) <= 100 else hashlib.sha256(encoded).hexdigest()
    return path.with_name(f".{name}.manijax-{kind}")


def partial_of(path: Path) -> Path:
    """Where a file grows. The name is fixed, so a run takes over what a killed one left."""
    return _beside(path, "partial")


def check_writable(path: Path) -> None:
    """Raise unless a file can be put at ``path``, with any folders that it needs."""
    target = path.resolve()
    folder = next(parent for parent in target.parents if parent.exists())
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder: name a file")
    if not folder.is_dir():
        raise NotADirectoryError(f"cannot write {path}: {folder} is a file")
    for place in (folder, target):
        if place.exists() and not os.access(place, os.W_OK):
            raise PermissionError(f"cannot write {path}: {place} is read-only")


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other runs from writing ``path``. Its folder is made, and stays only if it is used."""
    # It takes longer to import than all else that `--help` needs.
    import filelock

    target = path.resolve()
    made = [folder for folder in target.parents if not folder.exists()]
    target.parent.mkdir(parents=True, exist_ok=True)
    lock_file = _beside(target, "lock")
    lock = filelock.FileLock(lock_file, blocking=False, is_singleton=True)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise FileExistsError(f"another run is writing {path}: name another place") from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            if lock.lock_counter == 1:
                lock_file.unlink()
                for folder in made:
                    folder.rmdir()
        lock.release()


@contextlib.contextmanager
def staged(target: Path, partial: Path, like: Path) -> Iterator[BinaryIO]:
    """Write ``partial``, then move it to ``target``. The caller holds the lock.

    Whoever may read the file ``like``, if there is one, may read this.
    """
    partial.unlink(missing_ok=True)
    try:
        with partial.open("xb") as file:
            if like.exists():
                _copy_access(like, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        guard.get()(target)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _open_stream(path: Path) -> BinaryIO:
    descriptor = descriptor_of(path)
    if descriptor is None:
        return path.open("wb")
    # Opening the path anew would empty a file that the shell opened to append to.
    sys.stdout.flush()
    return open(descriptor, "wb", closefd=False)


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place and the mode of ``path`` once it is complete."""
    path = Path(path)
    try:
        if is_stream(path):
            with _open_stream(path) as file:
                yield file
            return
        check_writable(path)
        target = path.resolve()
        with locked(path), staged(target, partial_of(target), like=target) as file:
            yield file
    except OSError as error:
        # A failed write, as on a full disk, names no file.
        if error.errno and error.filename is None:
            error.filename = str(path)
        raise
