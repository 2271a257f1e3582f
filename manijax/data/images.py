"""A folder of images with their poses, from a table or from a BOP data set."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from jaxtyping import Float

from manijax._core.errors import DataError
from manijax.data import bop, rotations
from manijax.data.folders import Folder
from manijax.data.observations import rotation_columns
from manijax.data.options import Options, QuaternionOrder, Stated
from manijax.data.pixels import ImageFiles
from manijax.data.sightings import Photographs
from manijax.data.table import Table, log
from manijax.data.table_files import read_table

_BOX = ("b?box(x|left)", "b?box(y|top)", "b?boxw(idth)?", "b?boxh(eight)?")
_CAMERA = ("fx", "fy", "cx", "cy")


def _label(word: Any) -> str:
    """BOP writes an object's or a scene's number with and without zeros before it."""
    text = str(word).removesuffix(".0")
    return str(int(text)) if text.isdecimal() else str(word)


def _words(table: Table, column: int | None) -> np.ndarray | None:
    return None if column is None else np.array(list(map(_label, table.text(column))), object)


def _numbers(table: Table, patterns: Sequence[str], names: str) -> np.ndarray | None:
    columns = [table.find(pattern) for pattern in patterns]
    if None in columns and any(column is not None for column in columns):
        raise DataError(table.source, f"needs all of the columns {names}, or none")
    return None if None in columns else table.numbers(columns)


def _scenes(root: Path, table: Table, ids: np.ndarray | None) -> dict[str, Path]:
    """The folder of each scene that a table names, of those that are here."""
    named = {_label(path.parent.name): path.parent for path in bop.scene_files(root)}
    named = {_label(path.name): path for path in root.iterdir() if path.is_dir()} | named
    wanted = {""} if ids is None else set(ids)
    if found := {scene: named[scene] for scene in wanted & named.keys()}:
        return found
    own = _label(root.resolve().name)
    if own.isdecimal() and ids is not None and own not in wanted:
        raise DataError(table.source, f"has no row of scene {own}, which {root} is")
    return {own: root} if own in wanted else dict.fromkeys(wanted, root)


def _with_boxes(found: Photographs) -> Photographs:
    """A table of BOP results has no boxes, but its scenes have one for an object seen once."""
    scenes = dict.fromkeys(Path(path).parents[1] for path in found.paths if Path(path).parent.name)
    parts = [
        bop.read_scene(scene / "scene_gt.json", scene, set(found.objects))
        for scene in scenes
        if (scene / "scene_gt_info.json").exists() and (scene / "scene_gt.json").exists()
    ]
    if not parts:
        return found
    known = Photographs.join(parts)
    counts = Counter(zip(known.paths, known.objects))
    rows = {key: k for k, key in enumerate(zip(known.paths, known.objects)) if counts[key] == 1}
    chosen = np.array([rows.get(key, -1) for key in zip(found.paths, found.objects)])
    if lost := (chosen < 0).sum():
        log.warning("left out %d row(s) whose object has no box, or several, in its scene", lost)
    return replace(known[chosen[chosen >= 0]], poses=found.poses[chosen >= 0])


def _from_table(
    path: Path, root: Path, wanted: set[str] | None, stated: Stated, posed: bool
) -> Photographs:
    table = read_table(path, replace(stated, track=None))
    table.require_words()
    named = table.find(r"(image|img|im|file|frame)(name|path|file|id)?", "path|name|id")
    (column,) = table.given.get("image") or [named or 0]
    if posed:
        rotation = rotation_columns(table, skip=1)
        if column in rotation.used:
            cause = "no column names the images: head one 'image', or give --columns image=COLUMN"
            raise DataError(path, cause)
        table = table.filled(rotation.used)
    which, where = table.find("obj(ect)?id", "object"), table.find("sceneid")
    if wanted is not None and (objects := _words(table, which)) is not None:
        table = table.take(np.isin(objects, list(wanted)))
    if not len(table):
        return Photographs([])
    scenes = _words(table, where)
    folders = {name: Folder(at) for name, at in _scenes(root, table, scenes).items()}
    if scenes is not None and not (here := np.isin(scenes, list(folders))).all():
        log.warning("%s: left out %d row(s) of scenes that %s lacks", path, (~here).sum(), root)
        table, scenes = table.take(here), scenes[here]
    ids, names = [""] * len(table) if scenes is None else scenes, table.text(column)
    lines = table.lines.tolist()
    paths = [folders[scene].image(name, path, k) for scene, name, k in zip(ids, names, lines)]
    # Scenes that share one folder must not share its images' numbers.
    numbered = any(name.isdecimal() for name in names)
    if len(folders) > 1 and numbered and all(one.root == root for one in folders.values()):
        cause = f"has the scenes {sorted(folders)}, and {root} does not say which it is"
        raise DataError(path, f"{cause}: give the folder that holds them, each named by its number")
    track = (
        table.index(stated.track) if stated.track else table.find("seq(uence)?(id)?|track|video")
    )
    columns: dict[str, Any] = {"objects": _words(table, which)}
    columns["sequences"] = scenes if track is None else _words(table, track)
    columns["poses"] = rotations.read(table, rotation) if posed else None
    if (boxes := _numbers(table, _BOX, "bbox_x, bbox_y, bbox_w and bbox_h")) is not None:
        table.refuse(boxes[:, 2:].min(1) <= 0, "a box needs a positive width and height")
        if (k := _numbers(table, _CAMERA, "fx, fy, cx and cy")) is not None:
            table.refuse(k[:, :2].min(1) <= 0, "fx and fy must be positive")
            columns["cameras"] = np.tile(np.eye(3), (len(k), 1, 1))
            columns["cameras"][:, [0, 1, 0, 1], [0, 1, 2, 2]] = k
        return Photographs(paths, boxes=boxes, **columns)
    found = Photographs(paths, **columns)
    return found if which is None else _with_boxes(found)


def _listed(
    root: Path, poses: Any, wanted: set[str] | None, stated: Stated, posed: bool
) -> tuple[Path, Photographs]:
    """The file or folder that lists the images, and what it lists."""
    if not root.is_dir():
        raise DataError(root, "is not a folder")
    own = root / "poses.csv"
    if poses and Path(poses).suffix.lower() == ".json":
        return Path(poses), bop.read_scene(Path(poses), root, wanted)
    if not poses and (not own.exists() or (root / "scene_gt.json").exists()):  # noqa: SIM102
        if files := bop.scene_files(root):
            scenes = Photographs.join([bop.read_scene(f, f.parent, wanted) for f in files])
            return files[0] if len(files) == 1 else root, scenes
    if not poses and not posed:
        return root, Photographs(Folder(root).images)
    if not poses and not own.exists():
        tables = ", ".join(str(path) for path in sorted(root.glob("*.csv"))[:4])
        cause = "has no poses.csv and no BOP scene_gt.json: name a table with --poses"
        raise DataError(root, cause + f", such as {tables}" * bool(tables))
    return Path(poses or own), _from_table(Path(poses or own), root, wanted, stated, posed)


def _need_boxes(source: Path, found: Photographs) -> None:
    """Refuse whole images that hold one object in several poses."""
    whole, first = np.flatnonzero(np.isnan(found.boxes).any(1)), {}  # type: ignore[var-annotated]
    for row in whole:
        other = first.setdefault((found.paths[row], found.objects[row]), row)
        if other != row and np.abs(found.poses[row] - found.poses[other]).max() > 1e-3:
            cause = f"{found.paths[row]} has several instances of an object, and no boxes to crop"
            advice = "add BOP's scene_gt_info.json, or the columns bbox_x, bbox_y, bbox_w, bbox_h"
            raise DataError(source, f"{cause} each from: {advice}")


def read_photographs(
    folder: str | PathLike[str],
    poses: str | PathLike[str] | None = None,
    *,
    objects: Sequence[str | int] = (),
    frames: slice | None = None,
    posed: bool = True,
    quaternion_order: QuaternionOrder | None = None,
    **options: Unpack[Options],
) -> Photographs:
    """The objects in a folder's images, with all that its files say of them.

    Args:
        folder: holds the images; or is a BOP scene, a folder of scenes, or a data set.
        poses: a table with a column of image names or numbers, or a BOP ``scene_gt.json``. By
            default, the folder's own BOP files or ``poses.csv``.
        objects: the objects to take, if not all. Where the files name none, give the one shown.
        frames: the images to take, counted from 0 in the order that they are listed.
        posed: whether poses are needed. If not, a folder with no list gives all its images.
        options: for a table, those of `read_trajectories`. ``track`` names the sequences' column.
    """
    root, wanted = Path(folder), set(map(_label, objects)) or None
    source, found = _listed(root, poses, wanted, Stated(quaternion_order, **options), posed)
    if wanted and set(found.objects) == {""}:
        if len(wanted) > 1:
            raise DataError(source, "has no column obj_id to choose objects by")
        found = replace(found, objects=min(wanted))
    if absent := sorted((wanted or set()) - set(found.objects)):
        raise DataError(source, f"shows no object {', '.join(absent)}")
    if frames is not None:
        taken = set(list(dict.fromkeys(found.paths))[frames])
        found = found[[path in taken for path in found.paths]] if taken else found[:0]
    if not len(found):
        raise DataError(source, "has no images" + " among these frames" * (frames is not None))
    if posed and np.isnan(found.poses).any():
        raise DataError(source, "lists objects with no cam_R_m2c")
    _need_boxes(source, found)
    whole = found.paths[np.isnan(found.boxes).any(1)]
    if len(set(whole)) < len(whole) and len(set(found.objects)) > 1:
        log.warning("%s: with no boxes, each of an image's objects gets the whole image", source)
    return replace(found, names=[Path(os.path.relpath(p, root)).as_posix() for p in found.paths])


def _one_object(source: Path, present: set[str], wanted: set[str] | None) -> None:
    if not (wanted <= present if wanted else len(present) == 1):
        shown = ", ".join(sorted(present, key=lambda name: (len(name), name)))
        cause = f"shows the objects [{shown}]" if present else "shows no such object"
        raise DataError(source, f"{cause}: choose one with object_id=")


def read_image_poses(
    folder: str | PathLike[str],
    poses: str | PathLike[str] | None = None,
    *,
    size: int = 64,
    object_id: int | None = None,
    quaternion_order: QuaternionOrder | None = None,
    **options: Unpack[Options],
) -> tuple[ImageFiles, Float[np.ndarray, "n 3 3"]]:
    """Images, which stay on disk, and the rotation that each shows.

    They are whole images, unless one has the object more than once: then all are crops.

    Args:
        folder: holds the images, or has them in ``rgb``.
        poses: a table with a column of image names or numbers, or a BOP file. By default, the
            folder's ``scene_gt.json`` or ``poses.csv``.
        object_id: which object's poses to take, where there are several.
        options: for a table, those of `read_trajectories`.
    """
    wanted = None if object_id is None else {str(object_id)}
    if (scene := Path(poses or Path(folder, "scene_gt.json"))).suffix == ".json" and scene.exists():
        _one_object(scene, bop.objects_in(scene), wanted)
    source, found = _listed(Path(folder), poses, wanted, Stated(quaternion_order, **options), True)
    present = set(found.objects)
    if wanted and present == {""}:
        raise DataError(source, "has no column obj_id to choose an object by")
    _one_object(source, present, wanted)
    if np.isnan(found.poses).any():
        raise DataError(source, "lists objects with no cam_R_m2c")
    if len(set(found.paths)) < len(found) and np.isfinite(found.boxes).all():
        return found.crops(size), found.poses
    # A table may well give an image several poses that look alike.
    if source.suffix.lower() == ".json" or source.is_dir():
        _need_boxes(source, found)
    return ImageFiles(list(map(Path, found.paths)), size), found.poses
