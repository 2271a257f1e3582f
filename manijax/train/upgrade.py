"""Checkpoints in earlier places. Format 1 lay in a numbered folder, and held no Flax state."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
from jaxtyping import PyTree

from manijax.train import batches, checkpoint, devices, identities, optimisers
from manijax.train.epoch import Best, Current, Epoch, State, Step
from manijax.train.layout import Weights

# With Flax's default momentum, BatchNorm forgets its starting statistics in this many steps.
_SETTLING = 1000


def refuse_earlier_forecaster(folder: checkpoint.Folder) -> None:
    """That of manijax 0.2 lay in a folder of its own, so it would be passed over in silence."""
    if (checkpoint.locate(folder) / "blend" / checkpoint.OWN_FOLDER).exists():
        raise checkpoint.refusal(folder, "the network differs", other_release=True)


def _sums(leaf: Any) -> list[float]:
    values = np.ravel(leaf.source[np.arange(1)] if isinstance(leaf, batches.Prefetcher) else leaf)
    values = values[:: len(values) // 2**20 | 1].astype(float)
    sizes = np.abs(np.nan_to_num(values, posinf=0, neginf=0))
    return [sizes.sum(), sizes @ (np.arange(len(sizes)) % 7)]


def _latest(folder: checkpoint.Folder) -> tuple[Any, dict[str, Any]] | None:
    steps = [path for path in checkpoint.locate(folder).iterdir() if path.name.isdecimal()]
    for path in sorted(steps, key=lambda path: -int(path.name)):
        if (path / "_CHECKPOINT_METADATA").exists() and (path / "about/metadata").exists():
            with checkpoint.reading(path):
                about = json.loads((path / "about/metadata").read_text())
            if isinstance(about, dict) and about.get("format") == 1 and "sums" in about:
                return path, about
    return None


def predates_relative(folder: checkpoint.Folder) -> bool:
    """Whether the folder's run began when every `Transformer` had the paper's form."""
    own = checkpoint.locate(folder) / checkpoint.OWN_FOLDER
    steps = [path for path in own.iterdir() if path.name.isdecimal()] if own.exists() else []
    if not steps:
        return checkpoint.locate(folder).exists() and _latest(folder) is not None
    with checkpoint.reading(own):
        about = json.loads((max(steps, key=lambda p: int(p.name)) / "about/metadata").read_text())
        return about["format"] == 2 and about["run"].get("predates_relative", True)


def restore(
    folder: checkpoint.Folder,
    epoch: Epoch,
    like: State,
    given: PyTree,
    begin: Callable[[Epoch, Weights], tuple[Step, State]],
) -> checkpoint.Found | None:
    """``given`` is the starting parameters and the data. The old folder is left as it is."""
    if not (latest := _latest(folder)):
        return None
    path, about = latest
    arrays = batches.leaves(given)
    settings = {k: v for k, v in identities.settings(epoch.config).items() if k != "beta2"}
    run = {"settings": settings, "shapes": [list(a.shape) for a in arrays]}
    same = epoch.optimizer is None and not epoch.grow and about["run"] == run
    if not (same and np.allclose(about["sums"], [_sums(a) for a in arrays], 1e-4, 0)):
        raise checkpoint.refusal(path, "in format 1", other_release=True)

    now, best = devices.collect(like)
    params, carried = now.weights
    plateau = now.plateau.scale, now.plateau.best_value, now.plateau.plateau_count
    old = params, now.optimiser, now.epoch, params, best.loss, best.epoch, plateau, best.stopped
    blank, structure = jax.tree.flatten(jax.device_get(old))
    with checkpoint.reading(path), ocp.StandardCheckpointer() as reader:
        leaves = map(devices.from_host, reader.restore(path / "state", blank), blank)
    old = jax.tree.unflatten(structure, leaves)
    params, optimiser, done, kept, loss, when, plateau, stopped = old

    if carried:
        # Gather the missing state under the best weights, and score them in evaluation mode.
        config = replace(epoch.config, steps_per_epoch=_SETTLING)
        idle = replace(epoch, config=config, optimizer=optax.set_to_zero())
        step, state = begin(idle, Weights(kept, carried))
        settled = devices.collect(step(state)[0][1])
        carried = settled.weights.carried
        loss = settled.loss
    schedule = now.plateau._replace(
        scale=plateau[0], best_value=optimisers.level(plateau[1]), plateau_count=plateau[2]
    )
    now = Current(Weights(params, [a.copy() for a in carried]), optimiser, schedule, done)
    best = Best(Weights(kept, carried), loss, when, stopped)
    return devices.replicate((now, best)), about["histories"]
