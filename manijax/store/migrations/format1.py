"""Format 1 to 2. It had the variables of one module, the model itself, and no modes."""

from dataclasses import replace

from manijax.store.tree import Arrays, Node, under


def renamed(arrays: Arrays) -> Arrays:
    weights = {f"model:{path}": array for path, array in under("weights.", arrays).items()}
    return {**arrays, **weights}


def upgrade(tree: Node) -> Node:
    # Format 2 gave this name to another kind of model.
    if tree.tag == "Forecaster" and not tree.own:
        return replace(tree, tag="TwistForecaster")
    return tree
