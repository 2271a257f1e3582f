"""Objects in photographs: where each is, what it is, and how it is turned."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from manijax.data.pixels import Crops

# The turns that leave an object looking the same, and the axes about which every turn does.
Symmetries = tuple[Float[np.ndarray, "k 3 3"], Float[np.ndarray, "axes 3"]]
# A crop's side over its box's longer one. The room is for rolls and shifts in training.
_MARGIN = 1.2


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
        conventions: what each pose means, where its file's format fixes that: BOP's are
            ``"opencv"``.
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

    def __post_init__(self) -> None:
        n = len(self.paths)
        columns: dict[str, tuple[np.ndarray, tuple[int, ...]]] = {}
        for name, blank in {
            "paths": "",
            "names": self.paths,
            "objects": "",
            "sequences": "",
            "conventions": "",
        }.items():
            given = blank if getattr(self, name) is None else getattr(self, name)
            words = [given] * n if isinstance(given, str | int) else given
            columns[name] = np.array([str(word) for word in words], object), ()
        for name, shape in {
            "poses": (3, 3),
            "boxes": (4,),
            "cameras": (3, 3),
            "visible": (),
        }.items():
            numbers = np.asarray(
                np.nan if getattr(self, name) is None else getattr(self, name), float
            )
            shared = numbers.shape in ((), shape)
            columns[name] = np.broadcast_to(numbers, (n, *shape)) if shared else numbers, shape
        for name, (column, shape) in columns.items():
            if column.shape != (n, *shape):
                raise ValueError(f"{name} must have shape {(n, *shape)}, got {column.shape}")
            object.__setattr__(self, name, column)
        if (empty := (self.boxes[:, 2:] <= 0).any(1) | np.isinf(self.boxes).any(1)).any():
            raise ValueError(
                f"{self.names[empty.argmax()]}: a box needs a positive width and height"
            )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: Any) -> "Photographs":
        chosen = np.atleast_1d(np.arange(len(self))[rows])
        columns = {name: getattr(self, name)[chosen] for name in _COLUMNS}
        return Photographs(**columns, symmetries=self.symmetries)

    @staticmethod
    def join(parts: Sequence["Photographs"]) -> "Photographs":
        """The rows of all, one after another."""
        columns = {name: np.concatenate([getattr(p, name) for p in parts]) for name in _COLUMNS}
        symmetries = {name: one for part in parts for name, one in part.symmetries.items()}
        return Photographs(**columns, symmetries=symmetries)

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
        (cameras, sights), rays = self._sights(), self.rays
        sights = sights @ rays
        flat = sights[..., :2] / sights[..., 2:]
        reach = _MARGIN * np.abs(flat - flat[:, :1]).max((1, 2))
        windows = np.eye(3) * np.stack([reach, reach, np.ones(len(self))], -1)[:, None]
        windows[:, :2, 2] = flat[:, 0]
        return Crops(self.paths, size, cameras @ rays @ windows)


_COLUMNS = [f.name for f in dataclasses.fields(Photographs) if f.name != "symmetries"]
