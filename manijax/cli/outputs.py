"""The one rule for what a command writes.

A command replaces a file only with ``--overwrite``, and never one of its inputs, or anything but a
model with a model. It checks before the work, and again as it writes. It removes only what it can
show that it made.
"""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from manijax._core import files
from manijax._core.errors import option

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Inputs = Iterable[str | PathLike[str] | None]


def _identity(path: Path) -> object:
    """The same for every name of one file, links included."""
    if not path.exists():
        return path.resolve()
    status = path.stat()
    return status.st_dev, status.st_ino


def _files_in(inputs: Inputs) -> Iterator[Path]:
    """A model's folder stands for the model, and any other, such as a bag, for its files."""
    from manijax.store.folder import files_of

    for path in (Path(one) for one in inputs if one is not None):
        if path.is_dir():
            yield from files_of(path) or path.iterdir()
        else:
            yield path


@contextlib.contextmanager
def writing(*outputs: Path | None, inputs: Inputs = (), overwrite: bool) -> Iterator[None]:
    """Do within this the work whose results go to the files ``outputs``."""
    paths = [path for path in outputs if path is not None]
    read = {_identity(path) for path in _files_in(inputs) if path.is_file()}
    names = {path.resolve(): path for path in paths}

    def check(path: Path) -> None:
        name = names.get(path, path)
        if _identity(path) in read:
            raise FileExistsError(f"{name} is an input of this command: name another output")
        if name in paths and not files.is_stream(path):
            files.check_writable(name)
            if path.exists() and not overwrite:
                raise FileExistsError(
                    f"{name} exists: name another file, or replace it with {option('overwrite')}"
                )

    for path in paths:
        check(path)
    places = [_identity(path) for path in paths if path.is_file() or not path.exists()]
    if len(set(places)) < len(places):
        raise ValueError("two outputs are the same file")
    with contextlib.ExitStack() as stack:
        stack.callback(files.guard.reset, files.guard.set(check))
        if any(files.descriptor_of(path) == 1 for path in paths):
            # What the command says must not end up among the results.
            stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        yield


def image_format(path: Path | None) -> str:
    """From its suffix. Ask before the work, so that a wrong one is refused at once."""
    if path is None or not path.suffix:
        return "png"
    from matplotlib.backend_bases import FigureCanvasBase

    suffix = path.suffix[1:].lower()
    if suffix not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"{path} must end like an image, as in .png or .pdf")
    return suffix


def save_figure(path: Path, figure: "Figure") -> None:
    with files.replacing(path) as file:
        figure.savefig(file, format=image_format(path))
