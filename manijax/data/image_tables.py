"""A table that lists images, with any poses, objects, sequences, boxes and cameras."""

from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from manijax._core.errors import DataError
from manijax.data import bop, rotations
from manijax.data.folders import Folder, is_image
from manijax.data.observations import rotation_columns
from manijax.data.options import Stated
from manijax.data.sightings import Photographs
from manijax.data.table import Table, log
from manijax.data.table_files import read_table

_SIDES = ("b?box(x|left)", "b?box(y|top)", "b?boxw(idth)?", "b?boxh(eight)?")
_CORNERS = tuple(f"(b?box)?{a}({end}|{k})" for end, k in (("min", 1), ("max", 2)) for a in "xy")
_BOX = "bbox_x, bbox_y, bbox_w and bbox_h"


def label(word: Any) -> str:
    """BOP writes an object's or a scene's number with and without zeros before it."""
    text = str(word).removesuffix(".0")
    return str(int(text)) if text.isdecimal() else str(word)


def _words(table: Table, column: int | None) -> np.ndarray | None:
    return None if column is None else np.array(list(map(label, table.text(column))), object)


def _image_column(table: Table) -> int:
    """File names tell more than a heading does: ``frame`` or ``id`` may only count the rows."""
    if given := table.given.get("image"):
        return given[0]
    named = table.find(r"(image|img|im|file|frame)(name|path|file|id)?", "path|name|id") or 0
    texts = (k for k in range(table.width) if not table.is_numeric(k))
    files = [k for k in texts if any(map(is_image, table.text(k)[:20]))]
    files = [k for k in files if "mask" not in table.label(k) and "depth" not in table.label(k)]
    if named not in files and len(files) > 1:
        options = " or ".join(table.option({"image": k}) for k in files)
        raise DataError(table.source, f"several columns name images: give {options}")
    return files[0] if files and named not in files else named


def _scenes(root: Path, table: Table, ids: np.ndarray | None) -> dict[str, Path]:
    """The folder of each scene that a table names, of those that are here."""
    if ids is None:
        return {"": root}
    named = {label(path.name): path for path in root.iterdir() if path.is_dir()}
    named |= {label(path.parent.name): path.parent for path in bop.scene_files(root)}
    if found := {scene: named[scene] for scene in set(ids) & named.keys()}:
        return found
    own = label(root.resolve().name)
    if own.isdecimal() and own not in ids and len(set(ids)) > 1:
        raise DataError(table.source, f"has no row of scene {own}, which {root} is")
    return {own: root} if own in ids else dict.fromkeys(ids, root)


def _paths(root: Path, table: Table, column: int) -> tuple[Table, list[Path]]:
    """The rows of the scenes that are here, and their images."""
    scenes = _words(table, table.find("sceneid"))
    folders = {name: Folder(at) for name, at in _scenes(root, table, scenes).items()}
    if scenes is not None and not (here := np.isin(scenes, list(folders))).all():
        lost = (~here).sum()
        log.warning("%s: left out %d row(s) of scenes that %s lacks", table.source, lost, root)
        table, scenes = table.take(here), scenes[here]
    names, is_shared = table.text(column), all(one.root == root for one in folders.values())
    if len(folders) > 1 and is_shared and any(name.isdecimal() for name in names):
        cause = f"has the scenes {sorted(folders)}, and {root} does not say which it is"
        advice = "give the folder that holds them, each named by its number"
        raise DataError(table.source, f"{cause}: {advice}")
    rows = zip([""] * len(table) if scenes is None else scenes, names, table.lines.tolist())
    return table, [folders[scene].image(name, table.source, line) for scene, name, line in rows]


def has_boxes(table: Table) -> bool:
    corners = [table.find(pattern) for pattern in _CORNERS]
    return None not in corners and table.find("x3") is None or table.find("b?box.*") is not None


def _framing(table: Table) -> dict[str, np.ndarray]:
    """Each row's box and camera, if the table has them."""
    sides, corners, lens = (
        [table.find(pattern) for pattern in patterns]
        for patterns in (_SIDES, _CORNERS, ("fx", "fy", "cx", "cy"))
    )
    found = {}
    if has_boxes(table):
        if None in sides and None in corners:
            cause = f"a box needs the columns {_BOX}, or xmin, ymin, xmax and ymax"
            raise DataError(table.source, cause)
        found["boxes"] = boxes = table.numbers(sides if None in corners else corners).copy()
        boxes[:, 2:] -= 0 if None in corners else boxes[:, :2]
        table.refuse(boxes[:, 2:].min(1) <= 0, "a box needs a positive width and height")
        table.refuse(boxes[:, 2:].max(1) <= 1, "a box must be in pixels, not shares of the image")
    if None not in lens:
        k = table.numbers(lens)
        table.refuse(k[:, :2].min(1) <= 0, "fx and fy must be positive")
        found["cameras"] = np.tile(np.eye(3), (len(k), 1, 1))
        found["cameras"][:, [0, 1, 0, 1], [0, 1, 2, 2]] = k
    return found


def open_table(path: Path, stated: Stated) -> Table:
    table = read_table(path, replace(stated, track=None))
    table.require_words()
    return table


def from_table(
    path: Path, root: Path, wanted: set[str] | None, stated: Stated, posed: bool, framed: bool
) -> Photographs:
    """The rows of the ``wanted`` objects; with poses if ``posed``, and boxes if ``framed``."""
    table = open_table(path, stated)
    columns: dict[str, Any] = {}
    column = _image_column(table)
    if posed:
        rotation = rotation_columns(table, skip=1)
        if column in rotation.used:
            cause = "no column names the images: head one 'image', or give --columns image=COLUMN"
            raise DataError(path, cause)
        table = table.filled(rotation.used)
    which = table.find("obj(ect)?id", *["object"] * framed)
    if wanted is not None and (objects := _words(table, which)) is not None:
        table = table.take(np.isin(objects, list(wanted)))
    if not len(table):
        return Photographs([])
    table, paths = _paths(root, table, column)
    if posed:
        columns["poses"] = rotations.read(table, rotation)
    if framed:
        columns |= _framing(table)
    named = table.find("seq(uence)?(id)?|track|video|sceneid")
    sequences: Any = _words(table, table.index(stated.track) if stated.track else named)
    if sequences is None:
        sequences = [PurePath(path).parent for path in paths]
    return Photographs(paths, objects=_words(table, which), sequences=sequences, **columns)
