"""What tells one run from another, as JSON. Rounding on another machine does not change it."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from flax import nnx
from jaxtyping import PyTree

from manijax.train import batches, devices, optimisers
from manijax.train.config import Config
from manijax.train.epoch import Epoch
from manijax.train.layout import Path, modules, name, settings_of

Run = dict[str, Any]
# A sketch reads about this many numbers of an array at most, and this many rows of one on disk.
_NUMBERS = 2**20
_ROWS = 8


def settings(config: Config) -> dict[str, Any]:
    fields = dataclasses.asdict(config).items()
    return {key: np.asarray(value).item() for key, value in fields if key != "progress"}


def _sample(leaf: Any) -> np.ndarray:
    if isinstance(leaf, batches.Prefetcher):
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


def _build(path: Path, node: Any) -> Iterator[tuple[str, str | float]]:
    """The class of a module or of a set, and the plain numbers that it holds, such as ``dt``."""
    yield name(("model", *path)), type(node).__name__
    for key, value in getattr(node, "__dict__", {}).items():
        if isinstance(value, int | float):
            yield name(("model", *path, key)), value
        elif dataclasses.is_dataclass(value) and not isinstance(value, nnx.Module):
            yield from _build((*path, key), value)


def _same(a: str | float, b: str | float) -> bool:
    if isinstance(a, float) and isinstance(b, float):
        return bool(np.isclose(a, b, 1e-4, 0, equal_nan=True))
    return a == b


def describe(epoch: Epoch, params: PyTree, given: PyTree, model: Any) -> Run:
    """``params`` gives one model's shapes. The run starts from ``given``, and trains ``model``."""
    layout = epoch.layout
    built = {key: value for part in modules(model) for key, value in _build(*part)}
    for path, leaf in settings_of(model).items():
        plain = isinstance(leaf, int | float | str)
        built[name(("model", *path))] = leaf if plain else getattr(leaf, "__name__", "")
    return {
        "settings": settings(epoch.config) | {"grow": epoch.grow},
        "model": built,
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
    for key, value in ({"grow": False} | a["settings"]).items():
        if value != b["settings"].get(key):
            return f"{key} was {value}"
    # Only what both have is compared, as a later release may give a module more attributes.
    for key, value in a.get("model", {}).items():
        if not _same(value, b["model"].get(key, value)):
            return f"{key} was {value}"
    if a["trained"] != b["trained"]:
        return "other arrays were trained"
    strides = a["optimiser"], b["optimiser"]
    if np.shape(strides[0]) != np.shape(strides[1]) or not np.allclose(*strides, 0.02, 0):
        return "the optimiser differs"
    if len(a["given"]) != len(b["given"]) or not all(map(_alike, a["given"], b["given"])):
        return "the weights or the data differ"
    return None
