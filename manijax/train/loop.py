"""The host's side of training: run epochs, show progress, and hand back the best weights."""

import functools
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import PyTree
from rich.console import Console
from rich.progress import Progress

from manijax.train.config import Config
from manijax.train.epoch import Epoch, Loss

Model = TypeVar("Model")


@dataclass
class History:
    """One entry for each epoch that ran. Without validation data, ``valid_loss`` stays empty.

    ``best_epoch`` counts from 0, and is -1 if no epoch gave a usable loss.
    """

    train_loss: list[float] = field(default_factory=list)
    valid_loss: list[float] = field(default_factory=list)
    learning_rate: list[float] = field(default_factory=list)
    elapsed: list[float] = field(default_factory=list)
    best_epoch: int = -1
    ended: Literal["finished", "patience", "nan", "interrupted"] = "finished"

    @property
    def seconds(self) -> float:
        """The whole run's time. ``elapsed`` has it at each epoch's end, compilation included."""
        return self.elapsed[-1] if self.elapsed else 0.0


def fit(
    model: Model,
    loss: Loss,
    data: Any,
    valid: PyTree = None,
    config: Config | None = None,
    *,
    valid_loss: Loss | None = None,
) -> tuple[Model, History]:
    """Train a copy of ``model``, and return it with the weights of its best epoch.

    Args:
        model: a Flax NNX module, whose ``nnx.Param``s are trained, or any pytree of arrays.
        loss: ``loss(model, batch, key)``, the mean over a batch. In validation ``key`` is None.
        data: a pytree of arrays with a common first axis; or, for endless data, a function from
            a key to a batch, with ``config.steps_per_epoch``.
        valid: arrays like ``data``. Without them, the training loss picks the best epoch.
        valid_loss: what to measure on ``valid``, if not ``loss``.

    A loss that turns NaN, or Ctrl-C, ends training with a warning and the best weights so far.
    """
    return fit_many([model], loss, [data], [valid], config, valid_loss=valid_loss)[0]


def fit_many(
    models: Sequence[Model],
    loss: Loss,
    data: Sequence[Any],
    valid: Sequence[PyTree] | None = None,
    config: Config | None = None,
    *,
    valid_loss: Loss | None = None,
) -> list[tuple[Model, History]]:
    """`fit` for models of one architecture, each on its own data, together under ``vmap``.

    Each has its own schedule and early stopping, and gets the result that `fit` would give it.
    """
    config = config or Config()
    valid = valid or [None] * len(models)
    if not len(models) == len(data) == len(valid) > 0:
        raise ValueError("give one data set, and one validation set or none, for each model")
    draw = data[0] if callable(data[0]) else None
    if draw and (not config.steps_per_epoch or any(d is not draw for d in data)):
        raise ValueError("endless data must be one function, and needs config.steps_per_epoch")

    merges, params, frozen = zip(*map(_split, models))
    if not jax.tree.leaves(params):
        raise ValueError("the model has no parameters to train")
    epoch = Epoch(config, merges[0], loss, valid_loss or loss, draw)
    together = len(models) > 1

    def gather(trees: Sequence[PyTree]) -> PyTree:
        return jax.tree.map(lambda *a: jnp.stack(a) if together else jnp.asarray(*a), *trees)

    def compiled(f: Callable[..., Any]) -> Callable[..., Any]:
        return jax.jit(jax.vmap(f) if together else f)

    state = compiled(lambda p: epoch.start(p, jax.random.key(config.seed)))(gather(params))
    arrays = gather(frozen), None if draw else gather(data), gather(valid)
    step = compiled(epoch.__call__)
    histories = [History() for _ in models]
    state = _run(lambda state: step(state, *arrays), state, histories, config)

    results = []
    for k, (merge, history) in enumerate(zip(merges, histories)):
        best = jax.tree.map(lambda a, k=k: a[k] if together else a, state.best_params)
        history.best_epoch = int(np.ravel(state.best_epoch)[k])
        if valid[k] is None:
            history.valid_loss.clear()
        if history.ended in ("nan", "interrupted"):
            cause = "the loss turned NaN" if history.ended == "nan" else "interrupted"
            kept = f"epoch {history.best_epoch + 1}" if history.best_epoch >= 0 else "the start"
            warnings.warn(f"training stopped: {cause}; keeping the weights of {kept}", stacklevel=3)
        results.append((merge(best, frozen[k]), history))
    return results


def _split(model: Any) -> tuple[Callable[[PyTree, PyTree], Any], PyTree, PyTree]:
    if isinstance(model, nnx.Module):
        graph, params, frozen = nnx.split(model, nnx.Param, ...)
        return functools.partial(nnx.merge, graph, copy=True), params, frozen
    return (lambda params, _: params), model, None


def _run(step: Callable[[Any], Any], state: Any, histories: list[History], config: Config) -> Any:
    console = Console(stderr=True)
    hidden = not (config.progress and console.is_terminal)
    active, began = dict(enumerate(histories)), time.perf_counter()
    try:
        with Progress(console=console, disable=hidden, transient=True) as progress:
            task = progress.add_task("compiling", total=config.epochs)
            for _ in range(config.epochs):
                state, report = step(state)
                table = np.array(jax.device_get([*report, state.stopped])).reshape(4, -1)
                for k, history in list(active.items()):
                    train_loss, loss, rate, stopped = map(float, table[:, k])
                    history.train_loss.append(train_loss)
                    history.valid_loss.append(loss)
                    history.learning_rate.append(rate)
                    history.elapsed.append(time.perf_counter() - began)
                    if stopped:
                        active.pop(k).ended = "nan" if np.isnan(loss) else "patience"
                progress.update(task, advance=1, description=f"loss {table[1].mean():.4g}")
                if not active:
                    break
    except KeyboardInterrupt:
        for history in active.values():
            history.ended = "interrupted"
    return state
