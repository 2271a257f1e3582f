"""A folder of images with their poses, from a table or from a BOP data set."""

import os
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from jaxtyping import Float

from manijax._core.errors import DataError
from manijax.data import bop
from manijax.data.folders import Folder
from manijax.data.image_tables import from_table, has_boxes, label, open_table
from manijax.data.options import Options, QuaternionOrder, Stated
from manijax.data.pixels import ImageFiles
from manijax.data.sightings import Photographs
from manijax.data.table import log


def _listed(
    root: Path, poses: Any, wanted: set[str] | None, stated: Stated, posed: bool, framed: bool
) -> tuple[Path, Photographs]:
    """The file or folder that lists the images, and what it lists."""
    if not root.is_dir():
        raise DataError(root, "is not a folder")
    own = root / "poses.csv"
    if poses and not Path(poses).exists() and (root / poses).exists():
        poses = root / poses
    if poses and Path(poses).suffix.lower() == ".json":
        return Path(poses), bop.read_scene(Path(poses), root, wanted)
    is_tabled = poses or own.exists() and not (root / "scene_gt.json").exists()
    if not is_tabled and (files := bop.scene_files(root)):
        scenes = Photographs.join([bop.read_scene(f, f.parent, wanted) for f in files])
        return files[0] if len(files) == 1 else root, scenes
    if not (poses or posed or is_tabled and has_boxes(open_table(own, stated))):
        return root, Photographs(Folder(root).images)
    if not is_tabled:
        tables = ", ".join(str(path) for path in sorted(root.glob("*.csv"))[:4])
        cause = "has no poses.csv and no BOP scene_gt.json: name a table with --poses"
        raise DataError(root, cause + f", such as {tables}" * bool(tables))
    found = from_table(Path(poses or own), root, wanted, stated, posed, framed)
    return Path(poses or own), bop.completed(found) if framed else found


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
    root, wanted = Path(folder), set(map(label, objects)) or None
    # Frames are counted before objects are chosen, so that a range means the same for each.
    first = wanted if frames is None else None
    source, found = _listed(root, poses, first, Stated(quaternion_order, **options), posed, True)
    if frames is not None:
        taken = set(list(dict.fromkeys(found.paths))[frames])
        found = found[np.array([path in taken for path in found.paths], bool)]
    if wanted and set(found.objects) == {""}:
        if len(wanted) > 1:
            raise DataError(source, "has no column obj_id to choose objects by")
        found = replace(found, objects=min(wanted))
    among = " among these frames" * (frames is not None)
    if absent := sorted((wanted or set()) - set(found.objects)):
        raise DataError(source, f"shows no object {', '.join(absent)}{among}")
    if not len(found):
        raise DataError(source, f"has no images{among}")
    found = found[np.isin(found.objects, list(wanted))] if wanted else found
    if posed and np.isnan(found.poses).any():
        raise DataError(source, "lists objects with no cam_R_m2c")
    _need_boxes(source, found)
    if source.suffix.lower() == ".json" or source.is_dir() and any(found.objects) and posed:
        if np.isnan(found.boxes).any():
            log.warning("%s: there is no scene_gt_info.json, so whole frames are used", source)
        elif np.isnan(found.cameras).any():
            log.warning("%s: there is no scene_camera.json, so no crop has its ray", source)
        if posed and not found.symmetries:
            log.warning("%s: there is no models_info.json to state any symmetry", source)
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
    stated = Stated(quaternion_order, **options)
    source, found = _listed(Path(folder), poses, wanted, stated, True, False)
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
