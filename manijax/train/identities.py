"""What tells one run from another, as JSON. Rounding on another machine does not change it."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import PyTree

from manijax.train import batches, devices, optimisers
from manijax.train.config import Config
from manijax.train.epoch import Epoch

Run = dict[str, Any]
# A sketch reads about this many numbers of an array at most, and this many rows of one on disk.
_NUMBERS, _ROWS = 2**20, 8


def settings(config: Config) -> dict[str, Any]:
    fields = dataclasses.asdict(config).items()
    return {name: np.asarray(value).item() for name, value in fields if name != "progress"}


def _sample(leaf: Any) -> np.ndarray:
    if isinstance(leaf, batches.Stream):
        leaf = leaf.source[np.unique(np.linspace(0, leaf.shape[0] - 1, _ROWS).astype(int))]
    values = devices.to_host(leaf).ravel()
    values = values[:: len(values) // _NUMBERS | 1]
    values = values.real + values.imag if np.iscomplexobj(values) else values
    return np.nan_to_num(values.astype(float), posinf=0, neginf=0)


def _sketch(leaf: Any) -> dict[str, Any]:
    """An array's length, and its products with fixed noise.

    Two arrays' products differ by about the distance between them, whatever moved or changed sign.
    """
    if isinstance(leaf, str | int):
        return {"exact": leaf, "sketch": [0.0]}
    values = _sample(leaf)
    # NumPy promises that this generator's numbers never change.
    noise = np.random.RandomState(0)
    products = [values @ noise.uniform(-2, 2, len(values)) for _ in range(4)]
    return {"exact": list(np.shape(leaf)), "sketch": [np.linalg.norm(values), *products]}


def describe(epoch: Epoch, params: PyTree, given: PyTree) -> Run:
    """``params`` gives one model's shapes. ``given`` is what the run starts from."""
    layout = epoch.layout
    return {
        "settings": settings(epoch.config) | {"grow": epoch.grow},
        "trained": [k for k, path in enumerate(layout.paths) if path in layout.trained],
        "optimiser": optimisers.strides(epoch.optimizer, params) if epoch.optimizer else [],
        "given": [_sketch(leaf) for leaf in batches.leaves(batches.streamed(given))],
    }


def _alike(a: dict[str, Any], b: dict[str, Any]) -> bool:
    return a["exact"] == b["exact"] and np.allclose(
        a["sketch"], b["sketch"], 0, 1e-4 * a["sketch"][0]
    )


def difference(a: Run, b: Run) -> str | None:
    """What differs between two runs, if anything."""
    for name, value in ({"grow": False} | a["settings"]).items():
        if value != b["settings"].get(name):
            return f"{name} was {value}"
    if a["trained"] != b["trained"]:
        return "other arrays were trained"
    strides = a["optimiser"], b["optimiser"]
    if np.shape(strides[0]) != np.shape(strides[1]) or not np.allclose(*strides, 0.02, 0):
        return "the optimiser differs"
    if len(a["given"]) != len(b["given"]) or not all(map(_alike, a["given"], b["given"])):
        return "the weights or the data differ"
    return None
