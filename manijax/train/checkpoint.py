"""A run's state between epochs, in an orbax folder, with enough to tell it from another run's."""

import contextlib
import dataclasses
import logging
import os
import tempfile
import time
import zlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath
from jaxtyping import PyTree

from manijax import __version__
from manijax.train import devices, identities

FORMAT = 2
# Orbax takes any numbered folder for its own, and deletes it, so it gets a folder to itself.
OWN_FOLDER = "manijax-checkpoint"
# Beside it, the folder of a second run that grows.
GROWN_FOLDER = "manijax-grown"
# Saves are this many seconds apart at least, and take at most a twentieth of the time.
_INTERVAL = 2.0
# The bytes that an array's folder and its metadata take on a disk.
_OVERHEAD = 2**14

Folder = str | os.PathLike[str]
# A state, and the fields of each model's history.
Found = tuple[PyTree, list[dict[str, Any]]]


def locate(folder: Folder) -> epath.Path:
    path = os.fspath(folder)
    return epath.Path(path if "://" in path else os.path.realpath(path))


class UnusableCheckpoint(ValueError):
    """A folder holds a checkpoint that this run cannot resume from."""

    def __init__(self, folder: Folder, reason: str) -> None:
        super().__init__(folder, reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.args[0]}: {self.reason}: delete it, or name another folder"


def refusal(folder: Folder, difference: str, *, other_release: bool) -> UnusableCheckpoint:
    reason = f"the checkpoint is of a run with other settings, weights or data; {difference}"
    if other_release:
        reason += " (another release wrote it, and may be needed to finish it)"
    return UnusableCheckpoint(folder, reason)


@contextlib.contextmanager
def reading(folder: Folder) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Orbax wraps what went wrong in errors of many types, plain `Exception` among them.
        raise UnusableCheckpoint(folder, "the checkpoint is damaged or unreadable") from error


def _checksum(arrays: dict[str, np.ndarray]) -> list[int]:
    return [zlib.crc32(arrays[k].tobytes()) for k in sorted(arrays)]


class _Arrays(ocp.PyTreeCheckpointHandler):
    """A folder for each array. The default layout is merged by a glob, which a "[" defeats."""

    def finalize(self, directory: epath.Path) -> None:
        """There is nothing to merge, and orbax would warn of that at every save."""


class Checkpoint:
    """Of the run that ``run`` describes, whose states have the shapes of ``like``."""

    def __init__(self, folder: Folder, run: identities.Run, like: PyTree) -> None:
        self._folder = locate(folder) / OWN_FOLDER
        self._run = run
        self._shapes = [list(a.shape) for a in jax.tree.leaves(like)]
        self._due = time.perf_counter() + _INTERVAL
        self._has_warned = False
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        known = ocp.DefaultCheckpointHandlerRegistry()
        arrays = _Arrays(use_ocdbt=False)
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
        difference = identities.difference(about["run"], self._run)
        if not difference and about["shapes"] != self._shapes:
            difference = "the model or the optimiser differs"
        if difference:
            raise refusal(
                self._folder, difference, other_release=about.get("manijax") != __version__
            )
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
        about = {"format": FORMAT, "manijax": __version__, "run": self._run, "shapes": self._shapes}
        about["checksums"] = _checksum(arrays)
        about["histories"] = [dataclasses.asdict(history) for history in histories]
        items = {"state": ocp.args.PyTreeSave(arrays), "about": ocp.args.JsonSave(about)}
        if devices.agree(self._has_room(arrays)):
            try:
                self._manager.save(epochs, args=ocp.args.Composite(**items))
            except Exception as error:
                # Orbax's errors are of many types, and run to pages.
                self._warn(type(error).__name__)
                for partial in self._folder.glob(f"{epochs}{ocp.utils.TMP_DIR_SUFFIX}*"):
                    partial.rmtree(missing_ok=True)
        self._due = time.perf_counter() + max(_INTERVAL, 20 * (time.perf_counter() - began))

    def _has_room(self, arrays: dict[str, np.ndarray]) -> bool:
        """Try first, since a write that fails in orbax's threads prints a traceback from each."""
        if "://" in str(self._folder) or jax.process_index():
            return True
        try:
            with tempfile.TemporaryFile(dir=self._folder) as probe:
                for array in arrays.values():
                    probe.write(bytes(array.nbytes + _OVERHEAD))
        except OSError as error:
            self._warn(error.strerror)
            return False
        return True

    def _warn(self, cause: str | None) -> None:
        """Training goes on, the last checkpoint stays, and the next save tries again."""
        if not self._has_warned:
            message = "%s: cannot write a checkpoint (%s), so training goes on without it"
            logging.getLogger("manijax").warning(message, self._folder, cause)
        self._has_warned = True
