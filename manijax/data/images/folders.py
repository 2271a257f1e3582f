"""Finding a folder's images, by name or by number."""

import functools
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

from PIL import Image

from manijax._core.errors import DataError, option

# Pillow also knows these, which are no pictures or which it cannot read.
_NO_PICTURES = (".pdf", ".h5", ".hdf", ".eps", ".ps", ".mpg", ".mpeg", ".bufr", ".grib", ".palm")
_UNREAD = {
    **dict.fromkeys([".heic", ".heif"], "HEIC"),
    **dict.fromkeys([".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"], "camera raw"),
    ".exr": "OpenEXR",
    ".jxl": "JPEG XL",
    ".dcm": "DICOM",
}
_SUBFOLDERS = ("rgb", "gray", "grey", "images")


def is_image(name: str) -> bool:
    suffix = Path(name).suffix.lower()
    return suffix in Image.registered_extensions() and suffix not in _NO_PICTURES


def _files_in(folder: Path) -> list[Path]:
    files = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(path for path in files if not path.is_dir())


def _refuse_unread(path: Path) -> None:
    if not is_image(path.name) and (name := _UNREAD.get(path.suffix.lower())):
        raise DataError(path, f"is a {name} file, which is not read: convert it to PNG or JPEG")


def stream_of(folder: Path) -> str | None:
    """The camera whose images a folder holds: ``cam1`` of ``rgb_cam1``, or ``gray1`` itself."""
    kind, _, stream = folder.name.partition("_")
    if kind.rstrip("0123456789") not in ("rgb", "gray"):
        return None
    return stream or kind


@dataclass(frozen=True)
class Folder:
    """Its images lie in it, or in its ``rgb``, ``gray`` or ``images``.

    Where there are several cameras, those of a ``stream`` lie in ``rgb_STREAM``, ``gray_STREAM``
    or ``STREAM``.
    """

    root: Path
    stream: str = ""

    def _subfolder(self) -> Path | None:
        names = [f"{kind}_{self.stream}" for kind in _SUBFOLDERS] + [self.stream]
        for name in names if self.stream else _SUBFOLDERS:
            if (self.root / name).is_dir():
                return self.root / name
        folders = sorted(path for path in self.root.iterdir() if path.is_dir())
        streams = {stream: path for path in folders if (stream := stream_of(path))}
        if self.stream and streams:
            raise DataError(self.root, f"has no stream {self.stream!r}, only {sorted(streams)}")
        if len(streams) > 1:
            choices = " or ".join(option("stream", stream) for stream in sorted(streams))
            raise DataError(self.root, f"has several cameras' images: give {choices}")
        return next(iter(streams.values()), None)

    @functools.cached_property
    def _files(self) -> list[Path]:
        subfolder = self._subfolder()
        return _files_in(self.root) + (_files_in(subfolder) if subfolder else [])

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
        for path in (self.root / name, self.root / written, self.root / "images" / written):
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
