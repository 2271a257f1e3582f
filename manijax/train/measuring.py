"""The units of a model's inputs, as its own loss meets them before training."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
from jaxtyping import Array, PyTree

from manijax._core.watching import Measured, Recorder
from manijax.train.layout import Layout, Weights, modules
from manijax.train.losses import Loss

ROWS = 256


def measured(
    model: Any, layout: Layout, loss: Loss, examples: Callable[[], Iterable[PyTree]]
) -> Any:
    """The model, or a copy in which the parts that had no units have them.

    Weights that were trained without units rely on that, so their model is left as it is.
    """
    owners = [path for path, part in modules(model) if getattr(part, "is_trained", False) is True]
    waiting = [
        k
        for k, (path, part) in enumerate(modules(model))
        if isinstance(part, Measured)
        and not (part.is_measured or any(path[: len(owner)] == owner for owner in owners))
    ]
    if not waiting:
        return model
    recorder = Recorder()

    def parts(copy: Any) -> list[Measured]:
        found = [part for _, part in modules(copy)]
        return [found[k] for k in waiting]

    @jax.jit
    def run(weights: Weights, frozen: list[Array], batch: PyTree) -> None:
        copy = layout.merge(weights, frozen, training=True)
        recorder.watch(parts(copy))
        loss(copy, batch, jax.random.key(0))

    arrays = layout.split(model)
    for batch in examples():
        run(*arrays, batch)
    copy = layout.merge(*arrays, training=False)
    recorder.fix(parts(copy))
    return copy
