"""Data sets in the layout of the BOP benchmark: a folder a scene, with its poses in JSON."""

import contextlib
import json
import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from manijax._core.errors import DataError
from manijax.data.images.folders import STREAM, Folder
from manijax.data.images.photographs import Photographs, Symmetries
from manijax.data.matrices import from_matrices

log = logging.getLogger("manijax")

# Where a scene has several cameras, the names of each one's files end with its stream.
_POSES = re.compile(r"scene_gt(?!_info|_coco)(?:_(.+))?\.json")


class _Instance(NamedTuple):
    frame: str
    place: int
    object: str
    entry: dict[str, Any]


@contextlib.contextmanager
def _reading(path: Path, kind: str) -> Iterator[Any]:
    try:
        yield json.loads(path.read_bytes())
    except DataError:
        raise
    except OSError as error:
        raise DataError(path, f"cannot be read: {error.strerror}") from None
    except KeyError as error:
        raise DataError(path, f"is not a whole BOP {kind}: it lacks {error}") from None
    except (ValueError, IndexError, TypeError, AttributeError) as error:
        raise DataError(path, f"is not a BOP {kind}: {error}") from None


def _box(info: dict[str, Any]) -> list[float]:
    """The whole object's if there is one. BOP writes -1 for a box that there is not."""
    boxes = (info[name] for name in ("bbox_obj", "bbox_visib") if name in info)
    return next((box for box in boxes if min(box[2], box[3]) > 0), [np.nan] * 4)


def _intrinsics(path: Path, camera: dict[str, Any]) -> Float[np.ndarray, "3 3"]:
    if "cam_K" not in camera and "cam_model" in camera:
        lens = camera["cam_model"].get("projection_model_type")
        cause = f"has a cam_model ({lens}) in place of cam_K, and only a pinhole's cam_K is read"
        raise DataError(path, f"{cause}: undistort the images and their boxes, and write cam_K")
    return np.reshape(camera["cam_K"], (3, 3))


@dataclass(frozen=True)
class Scene:
    """One camera's files. ``poses`` is its ``scene_gt.json``, which may lie outside ``folder``."""

    poses: Path
    folder: Path

    @property
    def stream(self) -> str:
        named = _POSES.fullmatch(self.poses.name)
        return (named[1] or "") if named else ""

    def beside(self, kind: str) -> Path | None:
        """The scene's ``camera`` or ``gt_info`` file, if it has one."""
        name = f"scene_{kind}_{self.stream}.json" if self.stream else f"scene_{kind}.json"
        return next(filter(Path.exists, [self.poses.parent / name, self.folder / name]), None)

    def cameras(self, frames: Sequence[str]) -> Float[np.ndarray, "n 3 3"]:
        if not (path := self.beside("camera")):
            return np.full((len(frames), 3, 3), np.nan)
        with _reading(path, "scene_camera.json") as listed:
            cameras = {frame.lstrip("0"): camera for frame, camera in listed.items()}
            k = np.array([_intrinsics(path, cameras[frame.lstrip("0")]) for frame in frames], float)
            if not np.allclose(k[:, 2], [0, 0, 1]) or not (k[:, [0, 1], [0, 1]] > 0).all():
                raise ValueError("cam_K must be fx, 0, cx, 0, fy, cy, 0, 0, 1")
        return k

    def _models_info(self) -> Path | None:
        """That of the data set that the scene is in."""
        # A scene may be a link, in a split of one's own, to where its data set lies.
        places = Path(os.path.abspath(self.folder)), self.folder.resolve()
        above = [folder for place in places for folder in (place, *place.parents[:2])]
        patterns = ("models_info.json", "models*/models_info.json", "object_models*/*_info.json")
        found = (path for folder in above for p in patterns for path in sorted(folder.glob(p)))
        return next(found, None)

    def files(self) -> tuple[Path, ...]:
        every = self.poses, self.beside("camera"), self.beside("gt_info"), self._models_info()
        return tuple(path for path in every if path and path.exists())

    def symmetries(self) -> dict[str, Symmetries]:
        if not (path := self._models_info()):
            return {}

        def refuse(bad: np.ndarray, cause: str) -> None:
            if bad.any():
                raise DataError(path, f"in a symmetry, {cause}")

        result = {}
        with _reading(path, "models_info.json") as models:
            for name, model in models.items():
                discrete = [np.reshape(m, (4, 4)) for m in model.get("symmetries_discrete", [])]
                turns = np.array([np.eye(4), *discrete])[:, :3, :3]
                axes = [one["axis"] for one in model.get("symmetries_continuous", [])]
                turns, _ = from_matrices(turns, refuse)
                result[str(int(name))] = turns, np.array(axes, float).reshape(-1, 3)
        return result

    def _rotations(self, instances: Sequence[_Instance]) -> Float[np.ndarray, "n 3 3"] | None:
        """A detector's boxes may be listed with none."""
        if not any("cam_R_m2c" in one.entry for one in instances):
            return None

        def refuse(bad: np.ndarray, cause: str) -> None:
            if bad.any():
                frame = instances[int(bad.argmax())].frame
                raise DataError(self.poses, f"image {frame}: {cause}")

        matrices = np.array([np.reshape(one.entry["cam_R_m2c"], (3, 3)) for one in instances])
        poses, repaired = from_matrices(matrices.astype(float), refuse)
        if repaired:
            log.warning("%s: took the nearest rotation in %d row(s)", self.poses, repaired)
        return poses

    def read(self, wanted: set[str] | None = None) -> Photographs:
        """Each instance that can be seen, of all objects or of the ``wanted`` ones."""
        with _reading(self.poses, "scene_gt.json") as scene:
            if {"images", "annotations"} & set(scene):
                advice = "write a table of image, qx, qy, qz, qw"
                raise DataError(self.poses, f"is a COCO file, which is not read: {advice}")
            instances = [
                _Instance(frame, place, str(int(entry["obj_id"])), entry)
                for frame, entries in scene.items()
                for place, entry in enumerate(entries)
            ]
            instances = [one for one in instances if wanted is None or one.object in wanted]
            poses = self._rotations(instances)
        if not instances:
            return Photographs([])
        frames = [one.frame for one in instances]
        if unused := len(scene) - len(set(frames)):
            log.warning("%s: dropped %d image(s) with no pose of the object", self.poses, unused)
        found = Photographs(
            frames,
            poses,
            objects=[one.object for one in instances],
            cameras=self.cameras(frames),
            sequences=self.folder.resolve().name,
            symmetries=self.symmetries(),
            conventions="opencv",
            label_files=self.files(),
        )
        if path := self.beside("gt_info"):
            with _reading(path, "scene_gt_info.json") as infos:
                if odd := [frame for frame in frames if len(infos[frame]) != len(scene[frame])]:
                    raise ValueError(f"image {odd[0]} has other objects than in {self.poses.name}")
                about = [infos[one.frame][one.place] for one in instances]
                visible = [info.get("visib_fract", np.nan) for info in about]
                found = replace(found, boxes=[_box(info) for info in about], visible=visible)
            boxed = np.isfinite(found.boxes).all(1)
            hidden = (found.visible <= 0) | (~boxed & boxed.any())
            if hidden.any():
                log.warning("%s: left out %d object(s) that cannot be seen", path, hidden.sum())
            found = found[~hidden]
        folder = Folder(self.folder, self.stream)
        paths = [folder.image(frame, self.poses) for frame in found.paths]
        return replace(found, paths=paths, names=None)


def scenes(root: Path) -> list[Scene]:
    """Those of a scene's cameras, of a split, or of a data set's one split."""
    for pattern in ("scene_gt*", "*/scene_gt*", "*/*/scene_gt*"):
        files = sorted(path for path in root.glob(pattern) if _POSES.fullmatch(path.name))
        splits = sorted({str(path.parents[1]) for path in files if path.parent != root})
        if len(splits) > 1:
            raise DataError(root, f"has several splits: give one of {', '.join(splits)}")
        if files:
            return [Scene(path, path.parent) for path in files]
    return []


def _scene_of(images: Path) -> Scene | None:
    """The scene that a folder of images, such as ``rgb``, is in."""
    if not (named := STREAM.fullmatch(images.name)):
        return None
    stream = named[1] or named[2]
    is_named = any(images.parent.glob(f"scene_*_{stream}.json"))
    name = f"scene_gt_{stream}.json" if is_named else "scene_gt.json"
    return Scene(images.parent / name, images.parent)


def complete(listed: Photographs, with_boxes: bool, with_cameras: bool) -> Photographs:
    """A table's rows, with the symmetries of their images' scenes, and any boxes and cameras.

    With ``with_boxes``, each row takes its object's box, and is left out unless there is just one.
    """
    boxes = np.array(listed.boxes)
    cameras = np.array(listed.cameras)
    visible = np.array(listed.visible)
    symmetries: dict[str, Symmetries] = {}
    files = listed.label_files
    kept = np.ones(len(listed), bool)
    paths = [Path(path) for path in listed.paths]
    folders = defaultdict(list)
    for row, path in enumerate(paths):
        folders[path.parent].append(row)
    for images, rows in folders.items():
        if not (scene := _scene_of(images)):
            continue
        symmetries |= scene.symmetries()
        files += scene.files()
        if with_cameras:
            cameras[rows] = scene.cameras([paths[row].stem for row in rows])
        if not (with_boxes and scene.poses.exists() and scene.beside("gt_info")):
            continue
        known = scene.read(set(listed.objects) - {""} or None)
        objects = known.objects if any(listed.objects[rows]) else [""] * len(known)
        keys = list(zip(map(Path, known.paths), objects))
        counts = Counter(keys)
        matches = {key: k for k, key in enumerate(keys) if counts[key] == 1}
        for row in rows:
            match = matches.get((paths[row], listed.objects[row]))
            kept[row] = match is not None
            if kept[row]:
                boxes[row] = known.boxes[match]
                visible[row] = known.visible[match]
    if lost := (~kept).sum():
        log.warning("left out %d row(s) that match no box, or several, in their scenes", lost)
    framed = replace(listed, boxes=boxes, cameras=cameras, visible=visible)
    return replace(framed, symmetries=symmetries, label_files=files)[kept]
