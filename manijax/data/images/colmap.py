"""A COLMAP reconstruction, as text or binary. Its world stands for the object."""

import io
import logging
import mmap
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from manijax._core.errors import DataError, option
from manijax.data.images.folders import Folder
from manijax.data.images.photographs import Photographs
from manijax.data.images.pixels import opened, orientation
from manijax.data.matrices import from_quaternions

log = logging.getLogger("manijax")

# An image's name, and its quaternion with w first.
Registered = tuple[str, list[float]]

# The image's number, the quaternion, the translation and the camera's number.
_RECORD = struct.Struct("<I4d3dI")
_COUNT = struct.Struct("<Q")
_BYTES_A_POINT = 24
# For each EXIF orientation that is no mirror, how far a viewer turns the pixels clockwise.
_DEGREES = {1: 0, 3: 180, 6: 90, 8: 270}


def is_model(path: Path) -> bool:
    """Whether this is a model's list of images, by its name beside the cameras or by its title."""
    if path.stem == "images" and path.with_stem("cameras").is_file():
        return path.suffix in (".bin", ".txt") and path.is_file()
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"# Image list with two lines of data per image" in file.readline(100)


def find(root: Path) -> Path | None:
    """The list of images of the one model in a folder, in its ``sparse``, or in ``sparse/0``."""
    for pattern in ("images.*", "sparse/images.*", "sparse/*/images.*"):
        models = {path.parent: path for path in sorted(root.glob(pattern)) if is_model(path)}
        if len(models) > 1:
            choices = " or ".join(option("poses", str(folder)) for folder in models)
            raise DataError(
                root, f"has several COLMAP models, each in its own world: give {choices}"
            )
        if models:
            return models.popitem()[1]
    return None


def _binary(path: Path) -> Iterator[Registered]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for _ in range(*_COUNT.unpack(data.read(_COUNT.size))):
            quaternion = _RECORD.unpack(data.read(_RECORD.size))[1:5]
            name = data.read(data.find(b"\0") + 1 - data.tell())
            (points,) = _COUNT.unpack(data.read(_COUNT.size))
            data.seek(points * _BYTES_A_POINT, io.SEEK_CUR)
            yield name[:-1].decode(), list(quaternion)


def _text(path: Path) -> Iterator[Registered]:
    with path.open(encoding="utf-8-sig") as file:
        lines = enumerate(file, 1)
        for number, line in lines:
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            cells = line.strip().split(maxsplit=9)
            if len(cells) < 10:
                raise DataError(path, "an image's line needs 9 numbers and then its name", number)
            yield cells[9], [float(cell) for cell in cells[1:5]]
            number, points = next(lines, (number, ""))
            if points.split() and not points.split()[-1].lstrip("-").isdecimal():
                raise DataError(
                    path, "needs a line of points after each image, even if empty", number
                )


def _upright(path: Path) -> float:
    """The degrees about the camera's z from the stored pixels, which COLMAP sees, to a viewer's."""
    with opened(path) as file:
        tag = orientation(file)
    if tag not in _DEGREES:
        cause = "has an EXIF tag that mirrors it, which no pose can follow"
        raise DataError(path, f"{cause}: give {option('exif', 'ignore')}")
    return _DEGREES[tag]


def read(path: Path, root: Path, exif: str | None) -> Photographs:
    """The registered images in the order of their names. A turned image's pose is turned too."""
    try:
        registered = sorted(_binary(path) if path.suffix == ".bin" else _text(path))
    except DataError:
        raise
    except (OSError, ValueError, OverflowError, struct.error) as error:
        raise DataError(path, f"cannot be read as COLMAP's list of images: {error}") from None
    if not registered:
        return Photographs([])
    names, quaternions = zip(*registered)

    def refuse(bad: np.ndarray, cause: str) -> None:
        if bad.any():
            raise DataError(path, f"image {names[bad.argmax()]}: {cause}")

    poses, _ = from_quaternions(np.nan_to_num(np.roll(quaternions, -1, 1)), refuse)
    folder = Folder(root)
    paths = [folder.image(name, path) for name in names]
    if exif != "ignore":
        degrees = np.array([_upright(image) for image in paths])
        poses = Rotation.from_euler("z", degrees[:, None], degrees=True).as_matrix() @ poses
        if turned := np.count_nonzero(degrees):
            log.warning("%s: turned %d pose(s) with their images' EXIF tags", path, turned)
    sequences = [image.parent for image in paths]
    return Photographs(paths, poses, sequences=sequences, conventions="opencv", label_files=(path,))
