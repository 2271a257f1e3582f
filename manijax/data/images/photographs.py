"""Objects in photographs: where each is, what it is, and how it is turned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from manijax._core.errors import option
from manijax.data.images.arrays import Crops
from manijax.data.images.pixels import Exif, Scale

# The turns that leave an object looking the same, and the axes about which every turn does.
Symmetries = tuple[Float[np.ndarray, "k 3 3"], Float[np.ndarray, "axes 3"]]

# A crop's side over its box's longer one. The room is for rolls and shifts in training.
_MARGIN = 1.2
_WORDS = ("paths", "names", "objects", "sequences", "conventions")
_SHAPES = {"poses": (3, 3), "boxes": (4,), "cameras": (3, 3), "visible": ()}


@dataclass(frozen=True, eq=False)
class Photographs:
    """A row for each object in each image. The pixels stay on disk. ``self[rows]`` picks rows.

    Only ``paths`` is needed. Numbers that are not known are NaN, and words are empty.

    Attributes:
        poses: rotations from the object to the camera.
        names: what to call each image in results. By default, its path.
        objects: which object each row shows.
        boxes: left, top, width and height in pixels. Without one, the whole image is the crop.
        cameras: the intrinsic matrices K. With a box, the crop then looks straight at it.
        visible: the share of each object that nothing hides.
        sequences: which video or scene each image is from.
        symmetries: of each object, as the files state them.
        conventions: what each pose means, where its format fixes that: BOP's are ``"opencv"``.
        exif: where an EXIF tag turns an image, whether its boxes ``"apply"`` the tag or
            ``"ignore"`` it. An image without a box is always turned upright.
        bit_depth: the camera's, for 16-bit files that do not use their whole range.
        label_files: the tables and other files that all this was read from.
    """

    paths: Any
    poses: Any = None
    names: Any = None
    objects: Any = None
    boxes: Any = None
    cameras: Any = None
    visible: Any = None
    sequences: Any = None
    symmetries: Mapping[str, Symmetries] = field(default_factory=dict)
    conventions: Any = None
    exif: Exif | None = None
    bit_depth: int | None = None
    label_files: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        if self.names is None:
            object.__setattr__(self, "names", self.paths)
        for name in _WORDS:
            words = "" if getattr(self, name) is None else getattr(self, name)
            if isinstance(words, str | int):
                words = [words] * len(self)
            self._set(name, np.array([str(word) for word in words], object), ())
        for name, shape in _SHAPES.items():
            given = getattr(self, name)
            numbers = np.asarray(np.nan if given is None else given, float)
            if numbers.shape in ((), shape):
                numbers = np.broadcast_to(numbers, (len(self), *shape))
            self._set(name, numbers, shape)
        if (bad := (self.boxes[:, 2:] <= 0).any(1) | np.isinf(self.boxes).any(1)).any():
            name = self.names[bad.argmax()]
            raise ValueError(f"{name}: a box needs a positive width and height")
        if self.exif not in (None, "apply", "ignore"):
            raise ValueError(f"{option('exif', self.exif)} is neither apply nor ignore")
        object.__setattr__(self, "_scale", Scale(self.paths, self.bit_depth))

    def _set(self, name: str, column: np.ndarray, shape: tuple[int, ...]) -> None:
        if column.shape != (len(self), *shape):
            raise ValueError(f"{name} must have shape {(len(self), *shape)}, got {column.shape}")
        object.__setattr__(self, name, column)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: Any) -> "Photographs":
        chosen = np.atleast_1d(np.arange(len(self))[rows])
        part = replace(self, **{name: getattr(self, name)[chosen] for name in (*_WORDS, *_SHAPES)})
        # A few dark frames are still of the whole set.
        object.__setattr__(part, "_scale", vars(self)["_scale"])
        return part

    @staticmethod
    def join(parts: Sequence["Photographs"]) -> "Photographs":
        """The rows of all, one after another."""
        if len({(part.exif, part.bit_depth) for part in parts}) > 1:
            raise ValueError("photographs that are joined must agree in exif and bit_depth")
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in (*_WORDS, *_SHAPES)
        }
        symmetries = {name: one for part in parts for name, one in part.symmetries.items()}
        files = tuple(dict.fromkeys(file for part in parts for file in part.label_files))
        return replace(parts[0], **columns, symmetries=symmetries, label_files=files)

    def _sights(self) -> tuple[Float[np.ndarray, "n 3 3"], Float[np.ndarray, "n 5 3"]]:
        """Each camera, or a plain one; and its rays to the middle of the box and of each side."""
        known = np.isfinite(self.cameras).all((1, 2))[:, None, None]
        cameras = np.where(known, self.cameras, np.eye(3))
        places = np.array([[0.5, 0.5], [0, 0.5], [1, 0.5], [0.5, 0], [0.5, 1]])
        pixels = self.boxes[:, None, :2] - 0.5 + places * self.boxes[:, None, 2:]
        pixels = np.concatenate([pixels, np.ones((len(self), 5, 1))], -1)
        return cameras, pixels @ np.linalg.inv(cameras).mT

    @property
    def rays(self) -> Float[np.ndarray, "n 3 3"]:
        """The least turn of the camera that would aim it at each box. The identity if unknown.

        An object off the image's centre is seen from the side: its crop shows ``ray.T @ pose``.
        """
        aim = self._sights()[1][:, 0]
        known = np.isfinite(aim).all(1) & np.isfinite(self.cameras).all((1, 2))
        x, y, z = np.where(known[:, None], aim, [0, 0, 1]).T
        halfway = np.stack([-y, x, 0 * z, z + np.sqrt(x * x + y * y + z * z)], -1)
        return Rotation.from_quat(halfway).as_matrix()

    def crops(self, size: int) -> Crops:
        """Square crops with their aspect kept, which stand for a uint8 array (n, size, size, 3)."""
        cameras, sights = self._sights()
        rays = self.rays
        sights = sights @ rays
        flat = sights[..., :2] / sights[..., 2:]
        reach = _MARGIN * np.abs(flat - flat[:, :1]).max((1, 2))
        windows = np.eye(3) * np.stack([reach, reach, np.ones(len(self))], -1)[:, None]
        windows[:, :2, 2] = flat[:, 0]
        return Crops(self.paths, size, cameras @ rays @ windows, vars(self)["_scale"], self.exif)
