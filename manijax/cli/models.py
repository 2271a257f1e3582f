"""Opening a saved model for a command that takes one kind."""

from pathlib import Path
from typing import TypeVar

Model = TypeVar("Model")


def load_as(kind: type[Model], path: Path, command: str) -> Model:
    """``command`` is the one that makes such a model."""
    from manijax import load

    model = load(path)
    if not isinstance(model, kind):
        raise ValueError(f"{path}: holds a {type(model).__name__}, not a model from `{command}`")
    return model
