"""Image files that stand for an array, and are read only when their rows are asked for."""

import math
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import numpy as np
from jaxtyping import Float, Int, UInt8
from PIL import Image

from manijax._core.arrays import at_least
from manijax._core.errors import DataError
from manijax.data.images.pixels import Exif, File, Scale, decode

MAX_SIZE = 1024
# Each thread holds a whole photograph, so there are few.
_THREADS = 4


class ImageFiles:
    """Stands for a uint8 array of shape (n, size, size, 3), and reads only the rows asked for.

    Each image is turned upright, converted to RGB and stretched to ``size`` pixels square.
    ``bit_depth`` is the camera's, for 16-bit files that do not use their whole range.
    """

    dtype = np.dtype(np.uint8)

    def __init__(
        self, paths: Sequence[File], size: int = 64, *, bit_depth: int | None = None
    ) -> None:
        at_least(1, size=size)
        if size > MAX_SIZE:
            raise ValueError(f"size must be at most {MAX_SIZE} pixels, got {size}")
        self.paths = np.array(paths, object)
        self.size = size
        self.shape = (len(paths), size, size, 3)
        self._scale = Scale(paths, bit_depth)
        self._exif: Exif | None = None
        self._is_boxed = np.zeros(len(paths), bool)

    def __len__(self) -> int:
        return len(self.paths)

    def _square(self, image: Image.Image, row: int) -> Image.Image:
        return image.resize((self.size, self.size), Image.Resampling.BILINEAR)

    def __getitem__(
        self, rows: int | slice | Int[np.ndarray, " rows"]
    ) -> UInt8[np.ndarray, "*rows size size 3"]:
        chosen = np.arange(len(self))[rows]
        flat = np.ravel(chosen)
        images = np.empty((len(flat), *self.shape[1:]), np.uint8)
        places = defaultdict(list)
        for place, row in enumerate(flat):
            places[self.paths[row], self._is_boxed[row]].append(place)

        def read(path: File, is_boxed: bool) -> None:
            image = decode(path, self._scale, self._exif, is_boxed)
            for place in places[path, is_boxed]:
                images[place] = np.asarray(self._square(image, flat[place]))

        with ThreadPoolExecutor(_THREADS) as pool:
            # The context says how a refusal names an option.
            for task in [pool.submit(copy_context().run, read, *key) for key in places]:
                task.result()
        return images.reshape(*np.shape(chosen), *self.shape[1:])


class Crops(ImageFiles):
    """`ImageFiles` that are never stretched. Black fills what lies outside an image.

    ``windows`` has for each row the homography from the square ``[-1, 1]²`` to the image's pixels,
    whose centres are whole numbers. Where it is NaN, the crop is the whole image.
    """

    def __init__(
        self,
        paths: Sequence[File],
        size: int,
        windows: Float[np.ndarray, "n 3 3"],
        scale: Scale,
        exif: Exif | None,
    ) -> None:
        super().__init__(paths, size)
        self.windows = windows
        self._scale = scale
        self._exif = exif
        self._is_boxed = np.isfinite(windows).all((1, 2))

    def _square(self, image: Image.Image, row: int) -> Image.Image:
        if not self._is_boxed[row]:
            side = max(image.size)
            square = Image.new("RGB", (side, side))
            square.paste(image, ((side - image.width) // 2, (side - image.height) // 2))
            return super()._square(square, row)
        # Pillow's pixels have whole numbers at their corners.
        to_corners = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
        window = to_corners @ self.windows[row]
        points = np.array([[0, 0, 1], [1, 0, 1]]) @ window.T
        middle, edge = points[:, :2] / points[:, 2:]
        reach = np.linalg.norm(edge - middle)
        half = np.divide(image.size, 2)
        if (np.abs(middle - half) > half + reach).any():
            cause = f"is {image.width}×{image.height} pixels, and a box lies outside it"
            raise DataError(self.paths[row], cause)
        # Pillow's warp does not smooth, so a large box is warped large and then reduced.
        fine = self.size * min(math.ceil(2 * reach / self.size), 8)
        warp = window @ np.array([[2 / fine, 0, -1], [0, 2 / fine, -1], [0, 0, 1]])
        numbers = (warp / warp[2, 2]).ravel()[:8].tolist()
        crop = image.transform(
            (fine, fine), Image.Transform.PERSPECTIVE, numbers, Image.Resampling.BILINEAR
        )
        return crop.reduce(fine // self.size)
