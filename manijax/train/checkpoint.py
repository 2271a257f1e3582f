"""A run's state between epochs, in an orbax folder, with enough to tell it from another run's."""

import contextlib
import dataclasses
import os
import time
import zlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath
from jaxtyping import PyTree

from manijax.train import devices, identities

FORMAT = 2
# Orbax takes any numbered folder for its own, and deletes it, so it gets a folder to itself.
_OWN = "manijax-checkpoint"
# Saves are this many seconds apart at least, and take at most a twentieth of the time.
_INTERVAL = 2.0

Folder = str | os.PathLike[str]
# A state, and the fields of each model's history.
Found = tuple[PyTree, list[dict[str, Any]]]


def locate(folder: Folder) -> epath.Path:
    path = os.fspath(folder)
    return epath.Path(path if "://" in path else os.path.realpath(path))


def refusal(folder: Folder, difference: str) -> ValueError:
    return ValueError(
        f"{folder}: holds the checkpoint of a run with other settings, weights or data "
        f"({difference}): delete it, or name another folder"
    )


@contextlib.contextmanager
def reading(folder: Folder) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Orbax wraps what went wrong in errors of many types, plain `Exception` among them.
        cause = "the checkpoint is damaged or unreadable: delete it to start again"
        raise ValueError(f"{folder}: {cause}") from error


def _checksum(arrays: dict[str, np.ndarray]) -> list[int]:
    return [zlib.crc32(arrays[k].tobytes()) for k in sorted(arrays)]


class _Arrays(ocp.PyTreeCheckpointHandler):
    """A folder for each array. The default layout is merged by a glob, which a "[" defeats."""

    def finalize(self, directory: epath.Path) -> None:
        """There is nothing to merge, and orbax would warn of that at every save."""


class Checkpoint:
    """Of the run that ``run`` describes, whose states have the shapes of ``like``."""

    def __init__(self, folder: Folder, run: identities.Run, like: PyTree) -> None:
        self._folder, self._run = locate(folder) / _OWN, run
        self._shapes = [list(a.shape) for a in jax.tree.leaves(like)]
        self._due = time.perf_counter() + _INTERVAL
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        known, arrays = ocp.DefaultCheckpointHandlerRegistry(), _Arrays(use_ocdbt=False)
        known.add("state", ocp.args.PyTreeSave, arrays)
        known.add("state", ocp.args.PyTreeRestore, arrays)
        self._manager = ocp.CheckpointManager(self._folder, options=options, handler_registry=known)

    def _read(self, **items: Any) -> Any:
        return self._manager.restore(self._manager.latest_step(), args=ocp.args.Composite(**items))

    def restore(self, like: PyTree) -> Found | None:
        """The latest state and histories, if any were saved."""
        if self._manager.latest_step() is None:
            return None
        with reading(self._folder):
            about = self._read(about=ocp.args.JsonRestore())["about"]
            newer = about["format"] > FORMAT
        if newer:
            raise ValueError(f"{self._folder}: the checkpoint is from a newer manijax: upgrade it")
        if difference := identities.difference(about["run"], self._run):
            raise refusal(self._folder, difference)
        if about["shapes"] != self._shapes:
            raise refusal(self._folder, "the model or the optimiser differs")
        with reading(self._folder):
            arrays = self._read(state=ocp.args.PyTreeRestore())["state"]
            if _checksum(arrays) != about["checksums"]:
                raise ValueError("the arrays do not match their checksums")
        blank, structure = jax.tree.flatten(like)
        leaves = [
            devices.from_host(arrays[str(k)] if a.size else devices.to_host(a), a)
            for k, a in enumerate(blank)
        ]
        return devices.replicate(jax.tree.unflatten(structure, leaves)), about["histories"]

    def save(self, epochs: int, state: PyTree, histories: list[Any], *, last: bool) -> None:
        began = time.perf_counter()
        if epochs <= (self._manager.latest_step() or 0) or not devices.agree(
            last or began > self._due
        ):
            return
        # Orbax refuses an empty array.
        arrays = {
            str(k): devices.to_host(a) for k, a in enumerate(jax.tree.leaves(state)) if a.size
        }
        about = {"format": FORMAT, "run": self._run, "shapes": self._shapes}
        about["checksums"] = _checksum(arrays)
        about["histories"] = [dataclasses.asdict(history) for history in histories]
        items = {"state": ocp.args.PyTreeSave(arrays), "about": ocp.args.JsonSave(about)}
        self._manager.save(epochs, args=ocp.args.Composite(**items))
        self._due = time.perf_counter() + max(_INTERVAL, 20 * (time.perf_counter() - began))
