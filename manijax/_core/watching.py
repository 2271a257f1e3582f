"""How training sees a model's constrained outputs, whatever the loss does with the model."""

from collections.abc import Callable

from jaxtyping import Array


class Watched:
    """A module whose outputs should lie on a set.

    To measure it, training gives a copy a ``watcher``. Each call then hands that the outputs'
    violations, and which outputs are not padding.
    """

    watcher: Callable[[Array, Array], None] | None = None

    @property
    def has_set(self) -> bool:
        raise NotImplementedError
