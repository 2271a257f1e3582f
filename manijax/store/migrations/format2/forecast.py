"""The forecasters of format 2."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Any

from manijax.store.tree import Node


def _renamed(tag: str, **names: str) -> Callable[[Node], Node]:
    """A converter for a class whose fields only have other ``names`` now."""

    def convert(node: Node) -> Node:
        return Node(tag, {names.get(name, name): value for name, value in node.fields.items()})

    return convert


def _network(node: Node) -> Node:
    """Its layers were pairs of bare arrays."""
    weights = {}
    for k, (kernel, bias) in enumerate(node["layers"]):
        weights[f"layers.{k}.kernel"] = kernel
        weights[f"layers.{k}.bias"] = bias[:, 0]
    folds, inputs, width = weights["layers.0.kernel"].shape
    depth = len(node["layers"]) - 1
    outputs = weights[f"layers.{depth}.bias"].shape[-1]
    sizes = {"folds": folds, "inputs": inputs, "outputs": outputs, "width": width, "depth": depth}
    fields = {
        "mlp": Node("FoldMLP", sizes, weights),
        "usual_speeds": node["usual"],
        "mean": node["centre"],
        "gain": node["gain"],
        "unit": node["unit"],
        "axes": node["world"],
    }
    return Node("ForecastNetwork", fields)


def _predictor(node: Node, positions: bool) -> Node:
    parts = node["parts"]
    means = tuple(parts["signals"]["centre"].tolist()) if node["needs_signals"] else None
    inputs = {"lags": node["lags"], "period": node["slowest"], "signal_means": means}
    methods = {
        "constant_velocity": parts["steady"],
        "ridge": parts["ridge"],
        "network": parts["network"],
    }
    fields = {
        "parts": Node("ForecastParts", methods),
        "blends": node["blends"],
        "novelty": node["familiar"],
        "inputs": Node("ForecastInputs", inputs),
        "positions": positions,
    }
    return Node("Predictor", fields)


def _forecaster(node: Node) -> Node:
    predictors = tuple(_predictor(one, node["positions"]) for one in node["predictors"])
    # It had whole paths. This splits one at either kind of slash.
    files = (PureWindowsPath(path).name for path in node["about"]["trained_on"])
    about = node["about"] | {"trained_on": tuple(dict.fromkeys(files))}
    return replace(node, fields=node.fields | {"predictors": predictors, "about": about})


def _first_forecaster(node: Node) -> Node:
    return Node("FirstForecaster", {"network": replace(node, tag="TwistNetwork")})


CONVERTERS: dict[str, Callable[[Node], Any]] = {
    "Blend": _renamed("Blend", spread="errors"),
    "Familiar": _renamed("NoveltyDetector", world="axes", centre="mean"),
    "Forecaster": _forecaster,
    "Network": _network,
    "Spread": _renamed("ErrorModel", links="correlation"),
    "Steady": _renamed("ConstantVelocity"),
    "TwistForecaster": _first_forecaster,
}
