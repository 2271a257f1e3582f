"""A folder of images with their poses, from a table or from BOP's ``scene_gt.json``."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from typing import Unpack

import numpy as np
from jaxtyping import Float, Int, UInt8
from PIL import Image

from manijax._core.arrays import at_least
from manijax._core.errors import DataError
from manijax.data import rotations
from manijax.data.observations import rotation_columns
from manijax.data.options import Options, QuaternionOrder, Stated
from manijax.data.table import log
from manijax.data.table_files import read_table

MAX_SIZE = 1024
Rotations = Float[np.ndarray, "n 3 3"]
# For each pose: its image's name or number, its place in the file, and the rotation.
_Listed = tuple[list[str], list[int | None], Rotations]


class ImageFiles:
    """Stands for a uint8 array of shape (n, size, size, 3), and reads only the rows asked for.

    Each image is converted to RGB and stretched to ``size`` pixels square.
    """

    dtype = np.dtype(np.uint8)

    def __init__(self, paths: Sequence[str | PathLike[str]], size: int = 64) -> None:
        at_least(1, size=size)
        if size > MAX_SIZE:
            raise ValueError(f"size must be at most {MAX_SIZE} pixels, got {size}")
        self.paths, self.size = np.array(paths, object), size
        self.shape = (len(paths), size, size, 3)

    def __len__(self) -> int:
        return len(self.paths)

    def _read(self, path: Path) -> UInt8[np.ndarray, "size size 3"]:
        try:
            with Image.open(path) as image:
                if image.mode.startswith(("I", "F")):
                    raise ValueError("it has more than 8 bits a channel")
                return np.asarray(
                    image.convert("RGB").resize((self.size,) * 2, Image.Resampling.BILINEAR)
                )
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise DataError(path, f"cannot be read as an image: {error}") from None

    def __getitem__(
        self, rows: int | slice | Int[np.ndarray, " rows"]
    ) -> UInt8[np.ndarray, "*rows size size 3"]:
        paths = np.asarray(self.paths[rows], object)
        with ThreadPoolExecutor() as pool:
            images = np.array(list(pool.map(self._read, paths.flat)), np.uint8)
        return images.reshape(*paths.shape, *self.shape[1:])


def _one_object(source: Path, ids: np.ndarray, wanted: int | None) -> np.ndarray:
    """Which rows show the object."""
    present = np.unique(ids).tolist()
    if wanted not in present and (wanted is not None or len(present) != 1):
        raise DataError(source, f"shows the objects {present}: choose one with object_id=")
    return ids == (present[0] if wanted is None else wanted)


def _from_bop(path: Path, object_id: int | None) -> _Listed:
    try:
        scene = json.loads(path.read_bytes())
        found = [(name, entry) for name, entries in scene.items() for entry in entries]
        ids = np.array([int(entry["obj_id"]) for _, entry in found])
        m = np.array([np.reshape(entry["cam_R_m2c"], (3, 3)) for _, entry in found], float)
    except OSError as error:
        raise DataError(path, f"cannot be read: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DataError(
            path, f"is not a BOP scene_gt.json ({type(error).__name__}: {error})"
        ) from None
    keep = _one_object(path, ids, object_id)
    names = [name for (name, _), kept in zip(found, keep) if kept]
    if unused := len(scene) - len(set(names)):
        log.warning("%s: dropped %d image(s) with no pose of the object", path, unused)

    def refuse(bad: np.ndarray, cause: str) -> None:
        if bad.any():
            raise DataError(path, f"image {names[bad.argmax()]}: {cause}")

    r, repaired = rotations.from_matrices(m[keep], refuse)
    if repaired:
        log.warning("%s: took the nearest rotation in %d row(s)", path, repaired)
    return names, [None] * len(names), r


def _from_table(path: Path, object_id: int | None, stated: Stated) -> _Listed:
    table = read_table(path, stated)
    table.require_words()
    named = table.find(r"(image|img|im|file|frame)(name|path|file|id)?", "path|name|id")
    (column,) = table.given.get("image") or [named or 0]
    rotation = rotation_columns(table, skip=1)
    if column in rotation.used:
        cause = "no column names the images: head one 'image', or give --columns image=COLUMN"
        raise DataError(path, cause)
    table = table.filled(rotation.used)
    objects = table.find("obj(ect)?id")
    if objects is None and object_id is not None:
        raise DataError(path, "has no column obj_id to choose an object by")
    keep = slice(None) if objects is None else _one_object(path, table.column(objects), object_id)
    names = table.text(column)
    return names[keep].tolist(), table.lines[keep].tolist(), rotations.read(table, rotation)[keep]


def read_image_poses(
    folder: str | PathLike[str],
    poses: str | PathLike[str] | None = None,
    *,
    size: int = 64,
    object_id: int | None = None,
    quaternion_order: QuaternionOrder | None = None,
    **options: Unpack[Options],
) -> tuple[ImageFiles, Rotations]:
    """Images, which stay on disk, and the rotation that each shows.

    Args:
        folder: holds the images, or has them in ``rgb``.
        poses: a table with a column of image names or numbers, or a BOP file. By default, the
            folder's ``scene_gt.json`` or ``poses.csv``.
        object_id: which object's poses to take, where there are several.
        options: for a table, those of `read_trajectories`.
    """
    stated = Stated(quaternion_order, **options)
    root = Path(folder)
    if not root.is_dir():
        raise DataError(folder, "is not a folder")
    bop = root / "scene_gt.json"
    source = Path(poses or (bop if bop.exists() else root / "poses.csv"))
    is_bop = source.suffix.lower() == ".json"
    names, lines, r = (
        _from_bop(source, object_id) if is_bop else _from_table(source, object_id, stated)
    )
    files = sorted([*root.iterdir(), *root.glob("rgb/*")])
    kinds = Image.registered_extensions()
    by_stem = {f.stem.lstrip("0"): f for f in files if f.suffix.lower() in kinds}
    paths = []
    for name, line in zip(names, lines):
        path = (
            root / name
            if (root / name).is_file()
            else by_stem.get(name.lstrip("0") if name else "/")
        )
        if path is None:
            raise DataError(source, f"{folder} has no image {name!r}", line)
        paths.append(path)
    return ImageFiles(paths, size), r
