"""The error for a fault in a user's data, and how a message names an option."""

import contextlib
import shlex
from collections.abc import Iterator
from contextvars import ContextVar

_in_shell = ContextVar("in_shell", default=False)


class DataError(ValueError):
    """A fault in a user's data. The message names the file, the line if there is one, and why."""

    def __init__(self, source: object, cause: str, line: int | None = None) -> None:
        super().__init__(source, cause, line)

    def __str__(self) -> str:
        source, cause, line = self.args
        return f"{source}: {cause}" if line is None else f"{source}, line {line}: {cause}"


def option(keyword: str, value: object = None, *, flag: str | None = None) -> str:
    """An option as its user would type it: ``time_unit="ms"``, or ``--time-unit ms`` in a shell.

    ``flag`` is the shell's name for it, where that is not the keyword's.
    """
    if not _in_shell.get():
        return f"{keyword}=" + ("" if value is None else _literal(value))
    name = "--" + (flag or keyword).replace("_", "-")
    if value is None or value is True:
        return name
    values = value if isinstance(value, list | tuple) else [value]
    return shlex.join([name, *map(str, values)])


def _literal(value: object) -> str:
    if isinstance(value, str) and value.isprintable() and not {'"', "\\"} & set(value):
        return f'"{value}"'
    return repr(value)


@contextlib.contextmanager
def naming_flags() -> Iterator[None]:
    """Within this, `option` speaks to a shell."""
    token = _in_shell.set(True)
    try:
        yield
    finally:
        _in_shell.reset(token)
