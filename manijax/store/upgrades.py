"""One step from each old format to the next, so that classes and layers are free to be renamed."""

from collections.abc import Callable
from typing import Any

import numpy as np

Saved = tuple[dict[str, Any], dict[str, np.ndarray]]


def _from_1(config: dict[str, Any], arrays: dict[str, np.ndarray]) -> Saved:
    """Format 1 had the weights of one module, the model itself, and no record of its mode."""
    renamed = {
        f"model:{name.removeprefix('weights.')}" if name.startswith("weights.") else name: array
        for name, array in arrays.items()
    }
    if config["model"].get("class") == "Forecaster":
        config = config | {"model": config["model"] | {"class": "TwistForecaster"}}
    return config | {"modes": {}}, renamed


_STEPS: dict[int, Callable[..., Saved]] = {1: _from_1}
FORMAT = len(_STEPS) + 1


def upgraded(config: dict[str, Any], arrays: dict[str, np.ndarray]) -> Saved:
    """A saved config and its arrays, as today's format would hold them."""
    for version in range(config["format"], FORMAT):
        config, arrays = _STEPS[version](config, arrays)
    return config, arrays
