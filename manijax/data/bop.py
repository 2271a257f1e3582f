"""Data sets in the layout of the BOP benchmark: a folder a scene, with its poses in JSON."""

import contextlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from manijax._core.errors import DataError
from manijax.data import rotations
from manijax.data.folders import Folder
from manijax.data.sightings import Photographs, Symmetries
from manijax.data.table import log

# Where a scene has several cameras, each one's files and folders end with its name.
_POSES = re.compile(r"scene_gt(?!_info|_coco)(_.+)?\.json")


def scene_files(root: Path) -> list[Path]:
    """The ``scene_gt.json`` of a scene, of each scene of a split, or of a data set's one split."""
    for pattern in ("scene_gt*", "*/scene_gt*", "*/*/scene_gt*"):
        if found := sorted(path for path in root.glob(pattern) if _POSES.fullmatch(path.name)):
            splits = sorted({str(path.parents[1]) for path in found}) if "/" in pattern else []
            if len(splits) > 1:
                raise DataError(root, f"has several splits: give one of {', '.join(splits)}")
            return found
    return []


def sensor(path: Path) -> str:
    return (match[1] or "") if (match := _POSES.fullmatch(path.name)) else ""


@contextlib.contextmanager
def _reading(path: Path, kind: str) -> Iterator[Any]:
    try:
        yield json.loads(path.read_bytes())
    except DataError:
        raise
    except OSError as error:
        raise DataError(path, f"cannot be read: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise DataError(path, f"is not a BOP {kind} ({type(error).__name__}: {error})") from None


def symmetries(scene: Path) -> dict[str, Symmetries]:
    """From the ``models_info.json`` of the data set that a scene is in."""
    # A scene may be a link, in a split of one's own, to where its data set lies.
    places = Path(os.path.abspath(scene)), scene.resolve()
    above = [folder for place in places for folder in (place, *place.parents[:2])]
    patterns = ("models_info.json", "models*/models_info.json")
    found = [path for folder in above for p in patterns for path in sorted(folder.glob(p))]
    result: dict[str, Symmetries] = {}
    if not found:
        return result

    def refuse(bad: np.ndarray, cause: str) -> None:
        if bad.any():
            raise DataError(found[0], f"in a symmetry, {cause}")

    with _reading(found[0], "models_info.json") as models:
        for name, model in models.items():
            turns = np.array(
                [np.eye(4).ravel(), *map(np.ravel, model.get("symmetries_discrete", []))]
            )
            axes = np.array([one["axis"] for one in model.get("symmetries_continuous", [])], float)
            turns = rotations.from_matrices(turns.reshape(-1, 4, 4)[:, :3, :3], refuse)[0]
            result[str(int(name))] = turns, axes.reshape(-1, 3)
    return result


def _box(info: dict[str, Any]) -> list[float]:
    """The whole object's if there is one. BOP writes -1 for a box that there is not."""
    boxes = (info[name] for name in ("bbox_obj", "bbox_visib") if name in info)
    return next((box for box in boxes if min(box[2], box[3]) > 0), [np.nan] * 4)


def _beside(kind: str, path: Path, folder: Path) -> Path | None:
    """Another file of a scene: with its poses, or with its images if those were moved."""
    files = (at / f"scene_{kind}{sensor(path)}.json" for at in (path.parent, folder))
    return next(filter(Path.exists, files), None)


def _cameras(path: Path, frames: list[str]) -> np.ndarray:
    with _reading(path, "scene_camera.json") as listed:
        cameras = {frame.lstrip("0"): camera["cam_K"] for frame, camera in listed.items()}
        k = np.array([np.reshape(cameras[frame.lstrip("0")], (3, 3)) for frame in frames], float)
        if not np.allclose(k[:, 2], [0, 0, 1]) or not (k[:, [0, 1], [0, 1]] > 0).all():
            raise ValueError("cam_K must be fx, 0, cx, 0, fy, cy, 0, 0, 1")
        return k


def objects_in(path: Path) -> set[str]:
    with _reading(path, "scene_gt.json") as scene:
        return {str(int(entry["obj_id"])) for entries in scene.values() for entry in entries}


def read_scene(path: Path, folder: Path, wanted: set[str] | None = None) -> Photographs:
    """The objects of one ``scene_gt.json``, or the ``wanted`` ones, with images in ``folder``."""
    with _reading(path, "scene_gt.json") as scene:
        rows = [
            (frame, k, str(int(entry["obj_id"])), entry)
            for frame, entries in scene.items()
            for k, entry in enumerate(entries)
        ]
        counts = {frame: len(entries) for frame, entries in scene.items()}
        rows = [row for row in rows if wanted is None or row[2] in wanted]
        # A detector's boxes may be listed with no poses.
        posed = any("cam_R_m2c" in row[3] for row in rows)
        m = np.array([np.reshape(row[3]["cam_R_m2c"], (3, 3)) for row in rows if posed], float)
    if not rows:
        return Photographs([])

    def refuse(bad: np.ndarray, cause: str) -> None:
        if bad.any():
            raise DataError(path, f"image {rows[bad.argmax()][0]}: {cause}")

    columns: dict[str, Any] = {
        "objects": [row[2] for row in rows],
        "sequences": folder.resolve().name,
        "conventions": "opencv",
    }
    if posed:
        columns["poses"], repaired = rotations.from_matrices(m, refuse)
        if repaired:
            log.warning("%s: took the nearest rotation in %d row(s)", path, repaired)
    if unused := len(counts) - len({row[0] for row in rows}):
        log.warning("%s: dropped %d image(s) with no pose of the object", path, unused)
    if beside := _beside("camera", path, folder):
        columns["cameras"] = _cameras(beside, [row[0] for row in rows])
    seen = np.ones(len(rows), bool)
    if beside := _beside("gt_info", path, folder):
        with _reading(beside, "scene_gt_info.json") as infos:
            if odd := [row[0] for row in rows if len(infos[row[0]]) != counts[row[0]]]:
                raise ValueError(f"image {odd[0]} has other objects than in {path.name}")
            about = [infos[frame][k] for frame, k, *_ in rows]
            columns["boxes"] = np.array([_box(info) for info in about], float)
            columns["visible"] = np.array([i.get("visib_fract", np.nan) for i in about], float)
        boxed = np.isfinite(columns["boxes"]).all(1)
        seen = ~(columns["visible"] <= 0) & (boxed | ~boxed.any())
        if not seen.all():
            log.warning("%s: left out %d object(s) that cannot be seen", beside, (~seen).sum())
    files = Folder(folder, sensor(path))
    paths = [files.image(row[0], path) if kept else "" for row, kept in zip(rows, seen)]
    return replace(Photographs(paths, **columns)[seen], symmetries=symmetries(folder))


def completed(found: Photographs) -> Photographs:
    """A table's rows, with the cameras, boxes and symmetries of the scenes of their images.

    A row with no box of its own takes its object's, and is left out unless there is just one.
    """
    if not len(found):
        return found
    boxes, cameras, visible = (np.array(a) for a in (found.boxes, found.cameras, found.visible))
    alike: dict[str, Any] = {}
    kept, places = np.ones(len(found), bool), [Path(path) for path in found.paths]
    folders: dict[Path, list[int]] = {}
    for row, place in enumerate(places):
        folders.setdefault(place.parent, []).append(row)
    for images, rows in folders.items():
        scene, own = images.parent, "".join(images.name.partition("_")[1:])
        path = scene / f"scene_gt{own if any(scene.glob(f'scene_*{own}.json')) else ''}.json"
        if not re.fullmatch(r"(rgb|gray)(_.+)?", images.name):
            continue
        alike |= symmetries(scene)
        if np.isnan(cameras[rows]).any() and (beside := _beside("camera", path, scene)):
            cameras[rows] = _cameras(beside, [places[row].stem for row in rows])
        if np.isnan(boxes[rows]).any() and path.exists() and _beside("gt_info", path, scene):
            known = read_scene(path, scene, set(found.objects) - {""} or None)
            named = known.objects if any(found.objects[rows]) else [""] * len(known)
            keys = list(zip(map(Path, known.paths), named))
            counts = Counter(keys)
            lone = {key: k for k, key in enumerate(keys) if counts[key] == 1}
            for row in rows:
                if (k := lone.get((places[row], found.objects[row]))) is None:
                    kept[row] = False
                else:
                    boxes[row], visible[row] = known.boxes[k], known.visible[k]
    if lost := (~kept).sum():
        log.warning("left out %d row(s) that match no box, or several, in their scenes", lost)
    return replace(found, boxes=boxes, cameras=cameras, visible=visible, symmetries=alike)[kept]
