"""A table that lists images, with any poses, objects, sequences, boxes and cameras."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from manijax._core.errors import DataError, option
from manijax.data.images import bop, boxes
from manijax.data.images.folders import Folder, is_image
from manijax.data.images.photographs import Photographs
from manijax.data.images.pixels import stored_size
from manijax.data.matrices import read_rotations
from manijax.data.schema import Header, Options, find_rotation
from manijax.data.tabular import Mask, Table, read_table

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
    return str(int(text)) if text.isdecimal() else normalize("NFC", str(word))


def _labels(table: Table, column: int | None) -> np.ndarray | None:
    return None if column is None else np.array(list(map(label, table.text(column))), object)


def _column(header: Header, role: str, *names: str) -> int | None:
    return next(iter(header.given[role]), None) if role in header.given else header.find(*names)


def _kept(table: Table, kept: Mask, others: str) -> Table:
    if not kept.all():
        table.repair(f"dropped {(~kept).sum()} {others}")
    return table.take(kept)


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


def _find_images(table: Table, column: int, root: Path) -> tuple[Table, list[Path]]:
    """Each row's image. Where the rows name their scenes, those of others are left out."""
    folders = [Folder(root)] * len(table)
    scenes = _labels(table, table.header.find("sceneid"))
    if scenes is not None:
        paths = [*root.glob("*/"), *(scene.folder for scene in bop.scenes(root))]
        known = {label(root.resolve().name): Folder(root)}
        known |= {label(path.name): Folder(path) for path in paths}
        here = np.isin(scenes, list(known))
        is_scene = root.resolve().name.isdecimal() or any(map(str.isdecimal, table.text(column)))
        if here.any():
            table = _kept(table, here, f"row(s) of scenes that {root} lacks")
            folders = [known[scene] for scene in scenes[here]]
        elif is_scene and len(set(scenes)) > 1:
            cause = f"has the scenes {sorted(set(scenes))}, and {root} does not say which it is"
            raise table.header.error(f"{cause}: name each one's folder by its number")
    rows = zip(folders, table.text(column), table.lines.tolist())
    return table, [folder.image(name, table.source, line) for folder, name, line in rows]


def _refuse_resized(table: Table, found: Photographs, taken: set[int]) -> None:
    """A width and a height beside a box are its own, or those of the picture that it is for."""
    prefix = "(image|img|im|frame)?"
    named = (table.header.find_all(f"{prefix}({side})") for side in ("w|width", "h|height"))
    columns = [k for some in named for k in some if k not in taken]
    if len(columns) != 2:
        return
    sides = table.numbers(columns)
    for row in np.flatnonzero(np.abs(sides - found.boxes[:, 2:]).max(1) > 1):
        width, height = stored_size(found.paths[row])
        if sorted(sides[row]) != sorted((width, height)):
            cause = f"its width and height are not those of the image, {width}×{height}"
            resized = (
                f"if that was resized, give {option('image_size', tuple(map(int, sides[row])))}"
            )
            advice = f"{resized}; if not, {option('image_size', (width, height))}"
            raise DataError(table.source, f"{cause}: {advice}", int(table.lines[row]))


def open_table(path: Path, options: Options) -> Table:
    table = read_table(path, replace(options, track=None))
    table.require_text()
    return table


def read(
    table: Table, root: Path, wanted: set[str] | None, track: str | None, posed: bool, sized: bool
) -> Photographs:
    """The rows of the ``wanted`` objects.

    ``track`` names the column of their sequences. If ``sized``, the user states the images' size.
    """
    header = table.header
    image = _image_column(table)
    rotation = find_rotation(header, bare=range(1, header.width)) if posed else None
    if posed and (not rotation or image in rotation.used):
        choice = header.option({"image": "A", "quaternion": "B+C+D+E"})
        raise header.error(f"needs the columns image, qx, qy, qz and qw; or give {choice}")
    taken = {image}
    if rotation:
        taken.update(rotation.used)
        table = _kept(table, ~table.missing(rotation.used), "row(s) with no values")
    box = boxes.find_box(header, taken)
    camera = boxes.find_camera(header, box is not None)
    which = _column(header, "object", "obj(ect)?id", "obj(ect)?(name)?")
    if wanted is not None and (objects := _labels(table, which)) is not None:
        table = table.take(np.isin(objects, list(wanted)))
    if not len(table):
        return Photographs([])
    table, paths = _find_images(table, image, root)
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
    if box and not sized:
        _refuse_resized(table, found, {*taken, *box[1]})
    lacks_boxes = not box and "box" not in header.given
    lacks_cameras = not camera and "camera" not in header.given
    return bop.complete(found, lacks_boxes, lacks_cameras)
