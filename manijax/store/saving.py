"""`save` and `load`."""

from os import PathLike
from pathlib import Path
from typing import Any

from flax import nnx

from manijax.store import folder, migrations, modules
from manijax.store.objects import Builder, to_tree
from manijax.store.tree import Node


def save(path: str | PathLike[str], model: Any, *, overwrite: bool = False) -> None:
    """Write a model or a density to the folder ``path``. One already there is kept unless
    ``overwrite``, and a ``config.json`` that is no model's is always kept."""
    tree = to_tree(model)
    if not isinstance(tree, Node) or (tree.own and not isinstance(model, nnx.Module)):
        raise TypeError(f"expected a model or a Flax NNX module, got {type(model).__name__}")
    # What a person would ask of the model, for `manijax inspect`.
    about = {} if tree.own else dict(getattr(model, "about", {}))
    folder.write(Path(path), tree, about, overwrite=overwrite)


def load(path: str | PathLike[str], *, own: Any = None, like: Any = None) -> Any:
    """Read a model that `save` wrote.

    Your own code is never stored. Pass your own set, chart, conditional, density or encoder (or a
    list of them) as ``own``. Or pass a Flax module of the same architecture as ``like``, and get a
    filled copy. Each layer comes back in the mode, training or evaluation, that it was saved in.
    """
    if like is not None and not isinstance(like, nnx.Module):
        raise TypeError(f"`like` must be a Flax NNX module, got {type(like).__name__}")
    given = own if type(own) in (list, tuple) else [] if own is None else [own]
    saved = folder.read(Path(path))
    with folder.reading(Path(path)):
        tree = migrations.upgrade(saved.tree, saved.format)
        if like is not None:
            return modules.filled(like, tree, stacked=False)
        return Builder(tree, given).build(tree)
