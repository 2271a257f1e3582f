"""What earlier releases saved, as today's tree. Nothing else knows that an old format exists."""

from typing import Any

from manijax.store.migrations import format1
from manijax.store.migrations.class_names import parse_model
from manijax.store.tree import Arrays, Node

# The classes of format 2 that were kernel estimates under another name.
KERNEL_ESTIMATES = ("Bells", "Kernels")
# A pose estimator of format 2 holds its training crops, also once it is saved again.
HOLDERS_OF_PHOTOGRAPHS = ("Estimator", "PoseEstimatorWithCrops")


def held_out_rows(tree: Node) -> int:
    """How many rows of the data a table model of format 2 keeps beside any kernel estimate."""
    is_old_table = tree.tag == "TableModel" and not tree.own and "checks" in tree.fields
    return len(tree["checks"][0]) if is_old_table else 0


def parse(config: dict[str, Any], arrays: Arrays) -> Node:
    """The tree of format 1 or 2, whose tags are the names that classes had then."""
    if config["format"] == 1:
        return parse_model(config["model"], format1.renamed(arrays), {})
    return parse_model(config["model"], arrays, config["modes"])


def upgrade(tree: Node, version: int, like: Any) -> tuple[Node, Any]:
    """Today's tree; and ``like``, or a copy of it that the tree fits."""
    if version < 2:
        tree = format1.upgrade(tree)
    if version < 3:
        # It needs JAX, which parsing does not.
        from manijax.store.migrations import format2

        tree = format2.upgrade(tree)
        if tree.own and like is not None:
            return format2.tables.in_own_module(tree, like)
    return tree, like


def as_then(own: Any, version: int) -> Any:
    """The user's own objects, with the library's modules in the form that they then had."""
    if version >= 3:
        return own
    from manijax.train.layout import as_before_0_3

    return as_before_0_3(own)
