"""`save` and `load`."""

from os import PathLike
from pathlib import Path
from typing import Any

from manijax.store import folder, migrations, pytrees
from manijax.store.objects import is_stored


def save(path: str | PathLike[str], model: Any, *, overwrite: bool = False) -> None:
    """Write a model, a density or any pytree to the folder ``path``. One already there is kept
    unless ``overwrite``, and a ``config.json`` that is no model's is always kept."""
    tree = pytrees.to_node(model)
    # What a person would ask of the model, for `manijax inspect`.
    about = dict(getattr(model, "about", {})) if is_stored(model) else {}
    folder.write(Path(path), tree, about, overwrite=overwrite)


def load(path: str | PathLike[str], *, own: Any = None, like: Any = None) -> Any:
    """Read a model that `save` wrote.

    Your own code is never stored. Pass your own set, chart, conditional, density or encoder (or a
    list of them) as ``own``. Or pass a model of the same architecture as ``like``, such as a Flax
    or an Equinox module, and get a filled copy. Each layer comes back in the mode, training or
    evaluation, that it was saved in.
    """
    given = own if type(own) in (list, tuple) else [] if own is None else [own]
    saved = folder.read(Path(path))
    with folder.reading(Path(path)):
        like, given = migrations.as_then((like, given), saved.format)
        tree, like = migrations.upgrade(saved.tree, saved.format, like)
        if like is None:
            return pytrees.restored(tree, own=given)
        return pytrees.restored(tree, like, given)
