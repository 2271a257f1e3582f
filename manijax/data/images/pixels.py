"""An image file as 8-bit RGB: its bit depth, its transparency and its EXIF orientation."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Literal

import numpy as np
from PIL import ExifTags, Image

from manijax._core.errors import DataError, option

File = str | PathLike[str]
Exif = Literal["apply", "ignore"]

# Behind what is transparent. Both a black and a white object show on it.
_BACKGROUND = (128, 128, 128, 255)
_OTHER_BYTE_ORDER = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B"}
# What cameras write into a 16-bit file, short of its whole range.
_SENSOR_BITS = (8, 10, 12, 14)
# What each EXIF orientation asks of a viewer. All but the quarter turns undo themselves.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_UNDONE_BY = {6: 8, 8: 6}


@contextlib.contextmanager
def opened(path: File) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as file:
            yield file
    except DataError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise DataError(path, f"cannot be read as an image: {error}") from None


def stored_size(path: File) -> tuple[int, int]:
    with opened(path) as file:
        return file.size


def _orientation(file: Image.Image) -> int:
    """The EXIF tag that tells a viewer how to turn the stored pixels. 1 leaves them as they are."""
    tag = file.getexif().get(ExifTags.Base.Orientation)
    return tag if tag in _UPRIGHT else 1


def _deep_values(path: File, file: Image.Image) -> np.ndarray | None:
    """The grey or RGB values of a file that is not yet loaded, if they have over 8 bits."""
    if file.mode.startswith(("I", "F")):
        return np.asarray(file)
    tiles: Any = getattr(file, "tile", []) if file.format in ("PNG", "TIFF") else []
    arguments = [tile.args if isinstance(tile.args, tuple) else (tile.args,) for tile in tiles]
    raw_mode = str(arguments[0][0]) if arguments else ""
    if raw_mode[:-4] not in ("RGB", "RGBA") or raw_mode[-4:] not in _OTHER_BYTE_ORDER:
        return None
    # Of 16-bit colour Pillow keeps the high bytes. Told the other byte order, it gives the low.
    swapped = raw_mode[:-4] + _OTHER_BYTE_ORDER[raw_mode[-4:]]
    with Image.open(path) as again:
        again.tile = [t._replace(args=(swapped, *a[1:])) for t, a in zip(tiles, arguments)]
        low = np.asarray(again)
    return (256 * np.asarray(file, np.uint16) + low)[..., :3]


def _brightest(values: np.ndarray) -> float:
    """Hot pixels aside."""
    return float(np.quantile(values, 0.999, method="higher"))


@dataclass(frozen=True, eq=False)
class Scale:
    """The value that is white, in a set of images with over 8 bits.

    It is that of the stated ``bit_depth``, or else 65,535 for integers and 1 for floats. The pixels
    never choose it, so an image is as bright in one set as in any other. They may refuse it.
    """

    paths: Sequence[File]
    bit_depth: int | None = None

    def __post_init__(self) -> None:
        if self.bit_depth is not None and not 1 <= self.bit_depth <= 32:
            raise ValueError(f"{option('bit_depth', self.bit_depth)} is not from 1 to 32")

    @functools.cached_property
    def _sensor_bits(self) -> int | None:
        """The fewest bits that hold the whole set, if it could be such a sensor's."""
        brightest = 0.0
        for path in dict.fromkeys(self.paths):
            with opened(path) as file:
                values = _deep_values(path, file)
            if values is not None:
                brightest = max(brightest, _brightest(values))
            if brightest >= 2 ** _SENSOR_BITS[-1]:
                return None
        return next(bits for bits in _SENSOR_BITS if brightest < 2**bits)

    def eight_bits(self, path: File, values: np.ndarray) -> np.ndarray:
        if not np.isfinite(values).all() or values.min() < 0:
            raise DataError(path, "has pixels that are negative or not finite")
        is_fraction = values.dtype.kind == "f" and self.bit_depth is None
        white = 1 if is_fraction else 2 ** (self.bit_depth or 16) - 1
        brightest = _brightest(values)
        if brightest >= white + 1:
            needed = option("bit_depth", max(8, int(brightest).bit_length()))
            cause = f"has pixels of {brightest:g}, where white is {white}"
            raise DataError(path, f"{cause}: give the camera's bit depth, as in {needed}")
        is_dark = self.bit_depth is None and not is_fraction and brightest < 2 ** _SENSOR_BITS[-1]
        if is_dark and (bits := self._sensor_bits):
            cause = f"is a 16-bit file, but the pixels of its whole set fit in {bits} bits"
            sensor = f"give {option('bit_depth', bits)} if that is the camera's bit depth"
            raise DataError(path, f"{cause}: {sensor}, or {option('bit_depth', 16)} if it is dark")
        return np.rint(np.minimum(values * (255 / white), 255)).astype(np.uint8)


def _check_exif(path: File, exif: Exif | None, is_boxed: bool) -> None:
    """Of an image that its tag turns. Whole, it is upright for every command, so none disagree."""
    if is_boxed and not exif:
        cause = "has an EXIF tag that turns it, so its box may be for either picture"
        stored = f"give {option('exif', 'ignore')} if it is for the pixels as stored"
        upright = f"{option('exif', 'apply')} if for the picture as a viewer shows it"
        raise DataError(path, f"{cause}: {stored}, or {upright}")
    if not is_boxed and exif == "ignore":
        cause = f"has no box for {option('exif', 'ignore')}, and a whole image is turned upright"
        raise DataError(path, f"{cause}: if its pose is for the pixels as stored, remove its tag")


def decode(path: File, scale: Scale, exif: Exif | None, is_boxed: bool) -> Image.Image:
    """The picture in RGB. It is upright, unless its box is for the pixels as stored."""
    with opened(path) as file:
        # Pillow turns a TIFF as it loads it, and a PNG's tag may come after its pixels.
        applied = _orientation(file) if file.format == "TIFF" else 1
        values = _deep_values(path, file)
        image = file.copy()
        turn = 1 if applied > 1 else _orientation(file)
    if max(applied, turn) > 1:
        _check_exif(path, exif, is_boxed)
    if values is not None:
        scaled = Image.fromarray(scale.eight_bits(path, values))
        if image.mode == "RGBA":
            scaled.putalpha(image.getchannel("A"))
        image = scaled
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, _BACKGROUND)
        image = Image.alpha_composite(background, image.convert("RGBA"))
    if exif == "ignore":
        turn = _UNDONE_BY.get(applied, applied)
    image = image.convert("RGB")
    return image.transpose(_UPRIGHT[turn]) if turn in _UPRIGHT else image
