"""The error for a fault in a user's data."""


class DataError(ValueError):
    """A fault in a user's data. The message names the file, the line if there is one, and why."""

    def __init__(self, source: object, cause: str, line: int | None = None) -> None:
        super().__init__(source, cause, line)

    def __str__(self) -> str:
        source, cause, line = self.args
        return f"{source}: {cause}" if line is None else f"{source}, line {line}: {cause}"
