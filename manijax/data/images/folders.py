"""Finding a folder's images, by name or by number."""

import functools
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

from PIL import Image

from manijax._core.errors import DataError

# Pillow also knows these, which are no pictures or which it cannot read.
_NO_PICTURES = (".pdf", ".h5", ".hdf", ".eps", ".ps", ".mpg", ".mpeg", ".bufr", ".grib", ".palm")
_UNREAD = re.compile(r"\.(hei[cf]|dng|cr[23]|nef|arw|raf|orf|rw2|exr|jxl|dcm)")
# The folder of one of several cameras: rgb_cam1, or gray1.
STREAM = re.compile(r"(?:rgb|gray)_(.+)|((?:rgb|gray)\d*)")


def is_image(name: str) -> bool:
    suffix = Path(name).suffix.lower()
    return suffix in Image.registered_extensions() and suffix not in _NO_PICTURES


def _refuse_unread(path: Path) -> None:
    if not is_image(path.name) and (match := _UNREAD.fullmatch(path.suffix.lower())):
        cause = f"is a {match[1].upper()} file, which is not read"
        raise DataError(path, f"{cause}: convert it to PNG or JPEG")


@dataclass(frozen=True)
class Folder:
    """Its images lie in it, or in its ``rgb``, ``gray`` or ``images``, or in a ``stream``'s."""

    root: Path
    stream: str = ""

    @functools.cached_property
    def _files(self) -> list[Path]:
        names = ["rgb", "gray", "grey", "images"]
        if self.stream:
            names = [*(f"{name}_{self.stream}" for name in names), self.stream]
        own = [self.root / name for name in names if (self.root / name).is_dir()][:1]
        if not own and not self.stream:
            own = [path for path in self.root.glob("*/") if STREAM.fullmatch(path.name)]
        files = (path for folder in (self.root, *sorted(own)) for path in sorted(folder.iterdir()))
        return [path for path in files if not path.name.startswith(".") and not path.is_dir()]

    def images(self) -> list[Path]:
        """All of them. One in a format that is not read is refused, unless it has a copy."""
        images = [path for path in self._files if is_image(path.name)]
        stems = {path.stem for path in images}
        for path in self._files:
            if path.stem not in stems:
                _refuse_unread(path)
        return images

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        known = defaultdict(list)
        for path in self._files:
            if is_image(path.name):
                for name in {path.name, path.stem, path.stem.lstrip("0")}:
                    known[normalize("NFC", name)].append(path)
        return known

    def image(self, name: str, source: object, line: int | None = None) -> Path:
        """The file that ``source`` means by ``name``."""
        written = name.replace("\\", "/")
        for path in (self.root / name, self.root / written):
            if path.is_file():
                _refuse_unread(path)
                return path
        # macOS stores an accent apart from its letter.
        name = normalize("NFC", name)
        found = self._by_name.get(name) or self._by_name.get(name.lstrip("0"))
        if not (name and found):
            raise DataError(source, f"{self.root} has no image {name!r}", line)
        if len(found) > 1:
            raise DataError(source, f"image {name!r} may be {found[0]} or {found[1]}", line)
        return found[0]
