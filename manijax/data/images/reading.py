"""A folder's photographs, from whichever file lists them, checked as a set."""

import logging
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Unpack

import numpy as np

from manijax._core.errors import DataError, option
from manijax.data.images import bop, boxes, tables
from manijax.data.images.folders import Folder
from manijax.data.images.photographs import Photographs
from manijax.data.images.pixels import Exif, stored_size
from manijax.data.schema import Keywords, Options

log = logging.getLogger("manijax")

# Labels that are not read, by the names that they come under.
_UNREAD = {
    r"sparse|(images|cameras)\.bin|points3D\.txt": "a COLMAP model",
    r"transforms.*\.json": "a NeRF transforms file",
    r".*gt\.yml": "BOP's old YAML layout",
    r".*\.xml": "XML, such as Pascal VOC's or Metashape's",
}
# How many rows' images are opened, to see whether the set was resized.
_SAMPLED = 16


def _refuse_unread(paths: Iterable[Path]) -> None:
    for path in paths:
        for pattern, name in _UNREAD.items():
            if re.fullmatch(pattern, path.name):
                advice = "write a table of image, qx, qy, qz, qw"
                raise DataError(path, f"is {name}, which is not read: {advice}")


def _find_labels(root: Path, options: Options, posed: bool) -> Path | None:
    """A folder's own table, unless it is a BOP scene, or the table has nothing that is needed."""
    own = root / "poses.csv"
    if own.exists() and not (root / "scene_gt.json").exists():
        return own if posed or boxes.find_box(tables.open_table(own, options).header, ()) else None
    if posed and not bop.scenes(root):
        found = sorted(root.glob("*.csv"))[:4]
        _refuse_unread(() if found else sorted(root.iterdir()))
        choices = " or ".join(option("poses", str(path)) for path in found or [Path("TABLE")])
        cause = "has no poses.csv and no BOP scene_gt.json"
        raise DataError(root, f"{cause}: name a table, as in {choices}")
    return None


def _choose(
    source: Path, found: Photographs, wanted: set[str], frames: slice | None
) -> Photographs:
    among = ""
    if frames is not None:
        among = " among these frames"
        taken = set(list(dict.fromkeys(found.paths))[frames])
        found = found[np.array([path in taken for path in found.paths], bool)]
    if wanted and set(found.objects) == {""}:
        if len(wanted) > 1:
            raise DataError(source, "has no column obj_id to choose objects by")
        found = replace(found, objects=min(wanted))
    if absent := sorted(wanted - set(found.objects)):
        raise DataError(source, f"shows no object {', '.join(absent)}{among}")
    if not len(found):
        raise DataError(source, f"has no images{among}")
    return found[np.isin(found.objects, list(wanted))] if wanted else found


def _refuse_instances_without_boxes(source: Path, found: Photographs) -> None:
    """A whole image cannot stand for one object in several poses."""
    first: dict[tuple[str, str], int] = {}
    for row in np.flatnonzero(np.isnan(found.boxes).any(1)).tolist():
        other = first.setdefault((found.paths[row], found.objects[row]), row)
        if other != row and np.abs(found.poses[row] - found.poses[other]).max() > 1e-3:
            cause = f"{found.paths[row]} has several instances of an object, and no boxes to crop"
            advice = "add BOP's scene_gt_info.json, or the columns bbox_x, bbox_y, bbox_w, bbox_h"
            raise DataError(source, f"{cause} each from: {advice}")


def _refuse_resized(source: Path, found: Photographs) -> None:
    """A camera's centre is near its image's. Off by one factor on both axes, it is for another."""
    rows = np.flatnonzero(np.isfinite(found.boxes[:, 0] + found.cameras[:, 0, 0]))
    if not len(rows):
        return
    rows = rows[:: -(-len(rows) // _SAMPLED)]
    sizes = np.array([stored_size(path) for path in found.paths[rows]])
    ratios = 2 * (found.cameras[rows, :2, 2] + 0.5) / sizes
    is_alike = np.allclose(ratios, ratios[0, 0], rtol=0.15, atol=0)
    if is_alike and ((ratios > 1.2).all() or (ratios < 1 / 1.2).all()):
        width, height = sizes[0].tolist()
        x, y = found.cameras[rows[0], :2, 2]
        raise DataError(
            source,
            f"the camera's centre is at ({x:g}, {y:g}), in images of {width}×{height} pixels: "
            f"if they were resized, give {option('image_size')} with the width and height that the "
            f"boxes and cameras are for; if not, {option('image_size', (width, height))}",
        )


def _resized(source: Path, found: Photographs, size: tuple[int, int]) -> Photographs:
    """With boxes and cameras that were for pictures of this size, taken to their files' pixels."""
    sides = np.sort([stored_size(path) for path in found.paths])
    zoom = sides[:, 1:] / max(*size, 1)
    # A resized image's sides are rounded. With another shape, it may have been cut instead.
    if (is_cut := np.abs(zoom * min(size) - sides[:, :1]) > 1).any():
        cause = f"{found.paths[is_cut.argmax()]} has another shape than {size[0]}×{size[1]}"
        raise DataError(source, cause)
    cameras = np.array(found.cameras)
    cameras[:, :2] *= zoom[..., None]
    cameras[:, :2, 2] += (zoom - 1) / 2
    return replace(found, boxes=found.boxes * zoom, cameras=cameras)


def _warn_of_absent_files(source: Path, found: Photographs, posed: bool) -> None:
    if np.isnan(found.boxes).any():
        log.warning("%s: there is no scene_gt_info.json, so whole frames are used", source)
    elif np.isnan(found.cameras).any():
        log.warning("%s: there is no scene_camera.json, so no crop has its ray", source)
    if posed and not found.symmetries:
        log.warning("%s: there is no models_info.json to state any symmetry", source)


def read_photographs(
    folder: str | PathLike[str],
    poses: str | PathLike[str] | None = None,
    *,
    objects: Sequence[str | int] = (),
    frames: slice | None = None,
    posed: bool = True,
    bit_depth: int | None = None,
    exif: Exif | None = None,
    image_size: tuple[int, int] | None = None,
    **options: Unpack[Keywords],
) -> Photographs:
    """The objects in a folder's images, with all that its files say of them.

    Args:
        folder: holds the images; or is a BOP scene, split or data set.
        poses: a table with a column of image names or numbers, or a BOP ``scene_gt.json``. By
            default, the folder's own ``poses.csv`` or BOP files.
        objects: the objects to take, if not all. Where the files name none, give the one shown.
        frames: the images to take, counted from 0 in the order that they are listed.
        posed: whether poses are needed. If not, a folder with no list gives all its images.
        bit_depth: the camera's, for 16-bit files that do not use their whole range.
        exif: ``"apply"`` if the boxes are for each picture as its EXIF tag turns it, or
            ``"ignore"`` if they are for the pixels as stored.
        image_size: the width and height that boxes and cameras are for, if the files were resized.
        options: for a table, those of `read_trajectories`. ``track`` names the sequences' column.
    """
    root = Path(folder)
    if not root.is_dir():
        raise DataError(root, "is not a folder")
    stated = Options(**options)
    wanted = set(map(tables.label, objects))
    # Frames are counted before objects are chosen, so that a range means the same for each.
    only = wanted if wanted and frames is None else None
    labels = Path(poses) if poses else _find_labels(root, stated, posed)
    if labels and not labels.exists() and (root / labels).exists():
        labels = root / labels
    if labels:
        _refuse_unread([labels, *labels.glob("*")])
    scenes = []
    if labels and labels.suffix.lower() != ".json":
        table = tables.open_table(labels, stated)
        found = tables.read(table, root, only, stated.track, posed, bool(image_size))
    elif scenes := [bop.Scene(labels, root)] if labels else bop.scenes(root):
        found = Photographs.join([scene.read(only) for scene in scenes])
    else:
        found = Photographs(Folder(root).images(), label_files=tuple(root.glob("poses.csv")))
    source = labels or root
    names = [Path(os.path.relpath(path, root)).as_posix() for path in found.paths]
    found = replace(found, names=names, exif=exif, bit_depth=bit_depth)
    found = _choose(source, found, wanted, frames)
    if posed and np.isnan(found.poses).any():
        raise DataError(source, "lists objects with no cam_R_m2c")
    _refuse_instances_without_boxes(source, found)
    if scenes:
        _warn_of_absent_files(source, found, posed)
    if image_size:
        return _resized(source, found, image_size)
    _refuse_resized(source, found)
    return found
