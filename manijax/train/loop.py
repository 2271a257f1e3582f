"""The host's side of training: run epochs, show progress, and hand back the best weights."""

import functools
import logging
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import PyTree
from rich.console import Console
from rich.progress import Progress

from manijax.train import batches, devices
from manijax.train.config import Config
from manijax.train.epoch import Epoch, Loss, State

if TYPE_CHECKING:
    from manijax.train.checkpoint import Checkpoint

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
    checkpoint: str | PathLike[str] | None = None,
) -> tuple[Model, History]:
    """Train a copy of ``model``, and return it with the weights of its best epoch.

    Args:
        model: a Flax NNX module, whose ``nnx.Param``s are trained, or any pytree of arrays.
        loss: ``loss(model, batch, key)``, the mean over a batch. In validation ``key`` is None.
        data: a pytree of arrays with a common first axis; or, for endless data, a function from
            a key to a batch, with ``config.steps_per_epoch``. An array that lives on disk, such
            as a ``numpy.memmap`` or a ``data.ImageFiles``, is read a batch at a time.
        valid: arrays like ``data``. Without them, the training loss picks the best epoch.
        valid_loss: what to measure on ``valid``, if not ``loss``.
        checkpoint: a folder to keep the run's state in. The same call then resumes from it.

    Each batch is divided among all devices. Every process must pass the same model and data.
    A loss that turns NaN, or Ctrl-C, ends training with a warning and the best weights so far.
    """
    return fit_many(
        [model], loss, [data], [valid], config, valid_loss=valid_loss, checkpoint=checkpoint
    )[0]


def fit_many(
    models: Sequence[Model],
    loss: Loss,
    data: Sequence[Any],
    valid: Sequence[PyTree] | None = None,
    config: Config | None = None,
    *,
    valid_loss: Loss | None = None,
    checkpoint: str | PathLike[str] | None = None,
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
        if together:
            return jax.tree.map(lambda *a: jnp.stack([jnp.asarray(b) for b in a]), *trees)
        return jax.tree.map(jnp.asarray, batches.streamed(trees[0]))

    def compiled(f: Callable[..., Any]) -> Callable[..., Any]:
        return jax.jit(jax.vmap(f) if together else f)

    given = gather(params), gather(frozen), None if draw else gather(data), gather(valid)
    saver = None
    if checkpoint is not None:
        # Orbax takes a second to import.
        from manijax.train.checkpoint import Checkpoint

        saver = Checkpoint(checkpoint, config, (given[0], *given[2:]))
    advance, arrays = compiled(epoch.__call__), devices.replicate(given[1:])

    def step(state: State) -> tuple[State, np.ndarray]:
        state, report = advance(state, *arrays)
        table = np.array(jax.device_get([*report, state.stopped])).reshape(4, -1)
        batches.check(arrays)
        return state, table

    start = devices.replicate(compiled(epoch.start)(given[0]))
    state, histories = _run(step, start, config, saver)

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
        graph, *states = nnx.split(model, nnx.Param, ...)
        return functools.partial(nnx.merge, graph, copy=True), states[0], states[1]
    return (lambda params, _: params), model, None


def _record(histories: list[History], table: np.ndarray, seconds: float) -> None:
    for history, (train_loss, loss, rate, stopped) in zip(histories, table.T.tolist()):
        if history.ended == "finished":
            history.train_loss.append(train_loss)
            history.valid_loss.append(loss)
            history.learning_rate.append(rate)
            history.elapsed.append(seconds)
            if stopped:
                history.ended = "nan" if np.isnan(loss) else "patience"


def _run(
    step: Callable[[State], tuple[State, np.ndarray]],
    state: State,
    config: Config,
    saver: "Checkpoint | None",
) -> tuple[State, list[History]]:
    histories = [History() for _ in range(state.epoch.size)]
    if saver and (found := saver.restore(state)):
        state, histories = found[0], [History(**fields) for fields in found[1]]
    done = max(len(history.elapsed) for history in histories)
    if done:
        logging.getLogger("manijax").warning("resuming after epoch %d", done)
    began = time.perf_counter() - max(history.seconds for history in histories)
    console = Console(stderr=True)
    hidden = not (config.progress and console.is_terminal)
    try:
        with Progress(console=console, disable=hidden, transient=True) as progress:
            task = progress.add_task("compiling", total=config.epochs, completed=done)
            while done < config.epochs and any(h.ended == "finished" for h in histories):
                state, table = step(state)
                _record(histories, table, time.perf_counter() - began)
                done += 1
                progress.update(task, advance=1, description=f"loss {table[1].mean():.4g}")
                if saver:
                    saver.save(done, state, histories, last=False)
        if saver:
            saver.save(done, state, histories, last=True)
    except KeyboardInterrupt:
        for history in histories:
            history.ended = "interrupted" if history.ended == "finished" else history.ended
    return devices.collect(state), histories
