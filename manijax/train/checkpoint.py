"""A run's state between epochs, in an orbax folder, with enough to tell it from another run's."""

import dataclasses
import time
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from jaxtyping import PyTree

from manijax.train import batches, devices
from manijax.train.config import Config

FORMAT = 1
# Saves are this many seconds apart at least, and take at most a twentieth of the time.
_INTERVAL = 2.0


def _sums(leaf: Any) -> list[float]:
    """Checksums that rounding on another device does not change. A stream gives its first row."""
    values = np.ravel(leaf.source[np.arange(1)] if isinstance(leaf, batches.Stream) else leaf)
    sizes = np.abs(
        np.nan_to_num(values[:: len(values) // 2**20 | 1].astype(float), posinf=0, neginf=0)
    )
    return [float(sizes.sum()), float(sizes @ (np.arange(len(sizes)) % 7))]


class Checkpoint:
    """``given`` is what the run starts from: the weights and the data."""

    def __init__(self, folder: str | PathLike[str], config: Config, given: PyTree) -> None:
        settings = {k: v for k, v in dataclasses.asdict(config).items() if k != "progress"}
        arrays = batches.leaves(given)
        self._run = {"settings": settings, "shapes": [list(np.shape(a)) for a in arrays]}
        self._sums = [_sums(a) for a in arrays]
        self._folder, self._due = folder, time.perf_counter() + _INTERVAL
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self._manager = ocp.CheckpointManager(Path(folder).resolve(), options=options)

    def _read(self, **items: Any) -> Any:
        try:
            return self._manager.restore(
                self._manager.latest_step(), args=ocp.args.Composite(**items)
            )
        except (OSError, KeyError, ValueError) as error:
            cause = "the checkpoint is damaged: delete it to start again"
            raise ValueError(f"{self._folder}: {cause}") from error

    def restore(self, like: PyTree) -> tuple[PyTree, list[dict[str, Any]]] | None:
        """The latest state and histories, if any were saved."""
        if self._manager.latest_step() is None:
            return None
        about = self._read(about=ocp.args.JsonRestore())["about"]
        if about["format"] > FORMAT:
            raise ValueError(f"{self._folder}: the checkpoint is from a newer manijax: upgrade it")
        if about["run"] != self._run or not np.allclose(about["sums"], self._sums, 1e-4, 0):
            raise ValueError(
                f"{self._folder}: holds the checkpoint of a run with other settings, weights or "
                "data: delete it, or name another folder"
            )
        blank, structure = jax.tree.flatten(jax.device_get(like))
        arrays = self._read(state=ocp.args.StandardRestore(blank))["state"]
        return devices.replicate(jax.tree.unflatten(structure, arrays)), about["histories"]

    def save(self, epochs: int, state: PyTree, histories: list[Any], *, last: bool) -> None:
        began = time.perf_counter()
        if epochs <= (self._manager.latest_step() or 0) or not devices.agree(
            last or began > self._due
        ):
            return
        about = {"format": FORMAT, "run": self._run, "sums": self._sums}
        about["histories"] = [dataclasses.asdict(history) for history in histories]
        arrays = ocp.args.StandardSave(jax.tree.leaves(jax.device_get(state)))
        self._manager.save(
            epochs, args=ocp.args.Composite(state=arrays, about=ocp.args.JsonSave(about))
        )
        self._due = time.perf_counter() + max(_INTERVAL, 20 * (time.perf_counter() - began))
