"""A table that lists images, with any poses, objects, sequences, boxes and cameras."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from manijax._core.errors import DataError
from manijax.data.images import bop, boxes
from manijax.data.images.folders import Folder, is_image
from manijax.data.images.photographs import Photographs
from manijax.data.images.pixels import stored_size
from manijax.data.matrices import read_rotations
from manijax.data.schema import Header, Options, find_rotation
from manijax.data.tabular import Table, read_table

# The names of the images' column, from the clearest. A frame or an id may only count the rows.
_IMAGE = (
    "(image|img|im|photo|picture|rgb|colou?r|file)(file)?(name|path)?|frame(name|path|file)|path",
    "name",
    "(image|img|im|file|frame)id|frame",
    "id",
)


def label(word: Any) -> str:
    """BOP writes an object's or a scene's number with and without zeros before it."""
    text = str(word).removesuffix(".0")
    return str(int(text)) if text.isdecimal() else str(word)


def _labels(table: Table, column: int | None) -> np.ndarray | None:
    return None if column is None else np.array(list(map(label, table.text(column))), object)


def _column(header: Header, role: str, *names: str) -> int | None:
    return next(iter(header.given[role]), None) if role in header.given else header.find(*names)


def _image_column(table: Table) -> int:
    """By the options, by its name, or else the first. Another column of file names refuses it."""
    header = table.header
    named = _column(header, "image", *_IMAGE)
    column = named or 0
    if "image" in header.given:
        return column
    some = table.take(slice(20))
    others = header.find_all(".*(mask|depth|seg).*")
    files = [
        k for k in sorted(header.words) if k not in others and any(map(is_image, some.text(k)))
    ]
    if files and column not in files or named is None and len(files) > 1:
        choices = " or ".join(header.option({"image": k}) for k in sorted({column, *files}))
        raise header.error(f"does not say which column names the images: give {choices}")
    return column


def _scene_folders(root: Path, table: Table, scenes: np.ndarray) -> dict[str, Path]:
    """The folder of each scene that a table names, of those that are here."""
    named = {label(path.name): path for path in root.iterdir() if path.is_dir()}
    named |= {label(scene.folder.name): scene.folder for scene in bop.scenes(root)}
    if found := {scene: named[scene] for scene in set(scenes) & named.keys()}:
        return found
    own = label(root.resolve().name)
    if own in scenes:
        return {own: root}
    if own.isdecimal() and len(set(scenes)) > 1:
        raise DataError(table.source, f"has no row of scene {own}, which {root} is")
    return dict.fromkeys(scenes, root)


def _find_images(table: Table, column: int, root: Path, stream: str) -> tuple[Table, list[Path]]:
    """The rows of the scenes that are here, and their images."""
    scenes = _labels(table, table.header.find("sceneid"))
    places = {"": root} if scenes is None else _scene_folders(root, table, scenes)
    scenes = np.full(len(table), "") if scenes is None else scenes
    here = np.isin(scenes, list(places))
    if not here.all():
        table.repair(f"left out {(~here).sum()} row(s) of scenes that {root} lacks")
        table = table.take(here)
    names = table.text(column)
    if len(places) > 1 and root in places.values() and any(map(str.isdecimal, names)):
        cause = f"has the scenes {sorted(places)}, and {root} does not say which it is"
        advice = "give the folder that holds them, each named by its number"
        raise DataError(table.source, f"{cause}: {advice}")
    folders = {scene: Folder(place, stream) for scene, place in places.items()}
    rows = zip(scenes[here], names, table.lines.tolist())
    return table, [folders[scene].image(name, table.source, line) for scene, name, line in rows]


def _sizes(table: Table, found: Photographs, taken: Sequence[int]) -> np.ndarray | None:
    """The size of the image that each box is for, where the table states it."""
    header = table.header
    stated = header.given.get("size", boxes.find_size(header, boxes.IMAGE_WORD, taken))
    if stated or "size" in header.given:
        return table.numbers(stated) if stated else None
    # A bare width and height may be the image's, the box's or the object's. They can only refuse.
    if bare := boxes.find_size(header, "", taken):
        sides = table.numbers(bare)
        for row in np.flatnonzero(np.abs(sides - found.boxes[:, 2:]).max(1) > 1):
            width, height = stored_size(found.paths[row])
            if sorted(sides[row]) != sorted((width, height)):
                cause = f"its width and height are not those of the image, {width}×{height}"
                resized = f"give {header.option({'size': bare})} if that was resized"
                advice = f"{resized}, or else {header.option({'size': None})}"
                raise DataError(table.source, f"{cause}: {advice}", int(table.lines[row]))
    return None


def open_table(path: Path, options: Options) -> Table:
    table = read_table(path, replace(options, track=None))
    table.require_text()
    return table


def has_boxes(table: Table) -> bool:
    return boxes.find_box(table.header, ()) is not None


def read(
    table: Table, root: Path, stream: str, wanted: set[str] | None, track: str | None, posed: bool
) -> Photographs:
    """The rows of the ``wanted`` objects. ``track`` names the column of their sequences."""
    header = table.header
    image = _image_column(table)
    rotation = find_rotation(header, bare=range(1, header.width)) if posed else None
    if posed and rotation is None:
        advice = (
            f"name its columns qx, qy, qz, qw, or give {header.option({'quaternion': 'A+B+C+D'})}"
        )
        raise header.error(f"has no rotation: {advice}")
    taken = [image]
    if rotation:
        if image in rotation.used:
            advice = f"head one 'image', or give {header.option({'image': 'COLUMN'})}"
            raise header.error(f"no column names the images: {advice}")
        taken += rotation.used
        empty = table.missing(rotation.used)
        if empty.any():
            table.repair(f"dropped {empty.sum()} row(s) with no values")
        table = table.take(~empty)
    box = boxes.find_box(header, taken)
    camera = boxes.find_camera(header, box is not None)
    which = _column(header, "object", "obj(ect)?id", "obj(ect)?(name)?")
    if wanted is not None and (objects := _labels(table, which)) is not None:
        table = table.take(np.isin(objects, list(wanted)))
    if not len(table):
        return Photographs([])
    table, paths = _find_images(table, image, root, stream)
    sequence = header.find("seq(uence)?(id)?|track|video|sceneid")
    if track:
        sequence = None if track == "none" else header.index(track)
    found = Photographs(
        paths,
        read_rotations(table, rotation) if rotation else None,
        objects=_labels(table, which),
        boxes=boxes.read_boxes(table, *box) if box else None,
        cameras=boxes.read_cameras(table, camera) if camera else None,
        sequences=[path.parent for path in paths] if sequence is None else _labels(table, sequence),
        label_files=(Path(table.source),),
    )
    if box:
        found = replace(found, sizes=_sizes(table, found, [*taken, *box[1]]))
    lacks_boxes = not box and "box" not in header.given
    lacks_cameras = not camera and "camera" not in header.given
    return bop.complete(found, lacks_boxes, lacks_cameras)
