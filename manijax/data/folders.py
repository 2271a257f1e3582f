"""Finding a folder's images, by name or by number."""

import functools
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from manijax._core.errors import DataError

# Pillow also knows these, which are no pictures or which it cannot read.
_OTHER = (".pdf", ".h5", ".hdf", ".eps", ".ps", ".mpg", ".mpeg", ".bufr", ".grib", ".palm")


def is_image(name: str) -> bool:
    suffix = Path(name).suffix.lower()
    return suffix in Image.registered_extensions() and suffix not in _OTHER


def images_in(folder: Path) -> list[Path]:
    files = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(path for path in files if is_image(path.name) and not path.is_dir())


@dataclass(frozen=True)
class Folder:
    """Its images lie in it, or in its ``rgb``, ``gray`` or ``images``.

    ``sensor``, such as ``"_cam1"``, ends that subfolder's name where there are several cameras.
    """

    root: Path
    sensor: str = ""

    @functools.cached_property
    def images(self) -> list[Path]:
        named = [f"{kind}{self.sensor}" for kind in ("rgb", "gray", "grey", "images")]
        for pattern in named + ([] if self.sensor else ["rgb_*", "gray_*"]):
            found = sorted(path for path in self.root.glob(pattern) if path.is_dir())
            if len(found) > 1:
                cause = f"has several cameras' images: give {' or '.join(map(str, found))}"
                raise DataError(self.root, f"{cause} as the folder, and the poses with --poses")
            if found:
                return images_in(self.root) + images_in(found[0])
        return images_in(self.root)

    @functools.cached_property
    def _known(self) -> dict[str, list[Path]]:
        known: dict[str, list[Path]] = {}
        for path in self.images:
            for name in {path.name, path.stem, path.stem.lstrip("0")}:
                known.setdefault(name, []).append(path)
        return known

    def image(self, name: str, source: object, line: int | None = None) -> Path:
        """The file that ``source`` means by ``name``."""
        for path in (self.root / name, self.root / name.replace("\\", "/")):
            if path.is_file():
                return path
        if name and (found := self._known.get(name) or self._known.get(name.lstrip("0"))):
            if len(found) > 1:
                raise DataError(source, f"image {name!r} may be {found[0]} or {found[1]}", line)
            return found[0]
        raise DataError(source, f"{self.root} has no image {name!r}", line)
