"""Image files as arrays: upright, opaque, in 8 bits, and read only when they are asked for."""

import functools
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from typing import Any

import numpy as np
from jaxtyping import Float, Int, UInt8
from PIL import Image, ImageOps

from manijax._core.arrays import at_least
from manijax._core.errors import DataError
from manijax.data.table import log

MAX_SIZE = 1024
# Behind what is transparent. Both a black and a white object show on it.
_GROUND = (128, 128, 128, 255)
_OTHER_BYTE = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B"}


def _low_bytes(path: str | PathLike[str]) -> np.ndarray | None:
    """Of 16-bit colour Pillow keeps the high bytes. Told the other byte order, it gives the low."""
    with Image.open(path) as image:
        tiles: Any = getattr(image, "tile", [])
        layouts = [t.args if isinstance(t.args, tuple) else (t.args,) for t in tiles]
        raw = str(layouts[0][0]) if layouts else ""
        if raw[:-4] not in ("RGB", "RGBA") or raw[-4:] not in _OTHER_BYTE:
            return None
        other = raw[:-4] + _OTHER_BYTE[raw[-4:]]
        image.tile = [t._replace(args=(other, *a[1:])) for t, a in zip(tiles, layouts)]
        return np.asarray(ImageOps.exif_transpose(image))


@functools.cache
def _announce(bits: int) -> None:
    log.warning("took a deep image for one of %d bits, since its pixels fit in those", bits)


def _eight_bits(values: np.ndarray) -> UInt8[np.ndarray, "..."]:
    """Cameras write 10, 12 or 14 bits into 16. White is the first that holds all but hot pixels."""
    if not np.isfinite(values).all() or values.min() < 0:
        raise ValueError("it has pixels that are negative or not finite")
    bright = float(np.quantile(values, 0.999, method="higher"))
    bits = max(2 * math.ceil(math.log2(bright + 1) / 2), 8)
    white = 1 if values.dtype.kind == "f" and bright < 2 else 2**bits - 1
    if white not in (1, 65535):
        _announce(bits)
    return np.rint(np.minimum(values * (255 / white), 255)).astype(np.uint8)


def open_image(path: str | PathLike[str]) -> Image.Image:
    """The picture as a viewer shows it, in RGB."""
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
        if image.mode.startswith(("I", "F")):
            image = Image.fromarray(_eight_bits(np.asarray(image)))
        elif file.format in ("PNG", "TIFF") and (low := _low_bytes(path)) is not None:
            pixels = np.array(image)
            pixels[..., :3] = _eight_bits((256 * pixels.astype(np.uint16) + low)[..., :3])
            image = Image.fromarray(pixels)
        if image.has_transparency_data:
            ground = Image.new("RGBA", image.size, _GROUND)
            image = Image.alpha_composite(ground, image.convert("RGBA"))
        return image.convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise DataError(path, f"cannot be read as an image: {error}") from None


class ImageFiles:
    """Stands for a uint8 array of shape (n, size, size, 3), and reads only the rows asked for.

    Each image is turned upright, converted to RGB and stretched to ``size`` pixels square.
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

    def _square(self, image: Image.Image, row: int) -> Image.Image:
        return image.resize((self.size,) * 2, Image.Resampling.BILINEAR)

    def __getitem__(
        self, rows: int | slice | Int[np.ndarray, " rows"]
    ) -> UInt8[np.ndarray, "*rows size size 3"]:
        chosen = np.arange(len(self))[rows]
        flat, images = np.ravel(chosen), np.empty((np.size(chosen), *self.shape[1:]), np.uint8)
        places: dict[Any, list[int]] = {}
        for place, row in enumerate(flat):
            places.setdefault(self.paths[row], []).append(place)

        def read(path: Any) -> None:
            image = open_image(path)
            for place in places[path]:
                images[place] = np.asarray(self._square(image, flat[place]))

        # Each thread holds a whole photograph, so there are few.
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(read, places))
        return images.reshape(*np.shape(chosen), *self.shape[1:])


class Crops(ImageFiles):
    """`ImageFiles` that are never stretched. Black fills what lies outside an image.

    Args:
        windows: for each row, the homography from the square ``[-1, 1]²`` to the image's pixels,
            whose centres are whole numbers. Where it is NaN, the crop is the whole image.
    """

    def __init__(
        self, paths: Sequence[str | PathLike[str]], size: int, windows: Float[np.ndarray, "n 3 3"]
    ) -> None:
        super().__init__(paths, size)
        self.windows = windows

    def _square(self, image: Image.Image, row: int) -> Image.Image:
        window = self.windows[row]
        if np.isnan(window).any():
            side = max(image.size)
            square = Image.new("RGB", (side, side))
            square.paste(image, ((side - image.width) // 2, (side - image.height) // 2))
            return super()._square(square, row)
        points = np.array([[0, 0, 1], [1, 0, 1]]) @ window.T
        middle, edge = points[:, :2] / points[:, 2:]
        reach = np.linalg.norm(edge - middle)
        if (np.abs(middle - np.divide(image.size, 2)) > np.divide(image.size, 2) + reach).any():
            cause = f"is {image.width}×{image.height} pixels, and a box lies outside it"
            raise DataError(self.paths[row], cause)
        # Pillow's warp does not smooth, so a large box is warped large and then reduced.
        fine = self.size * min(math.ceil(2 * reach / self.size), 8)
        to_square = np.array([[2 / fine, 0, -1], [0, 2 / fine, -1], [0, 0, 1]])
        whole = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]]) @ window @ to_square
        numbers = (whole / whole[2, 2]).ravel()[:8].tolist()
        crop = image.transform(
            (fine, fine), Image.Transform.PERSPECTIVE, numbers, Image.Resampling.BILINEAR
        )
        return crop.reduce(fine // self.size)
