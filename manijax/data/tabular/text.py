"""A file as text, gzipped or not, within the limits on its size."""

import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from manijax._core.errors import DataError, option

MAX_LINES = 10_000_000
MAX_BYTES = 2 * 10**9
MAX_LINE = 1_000_000
MAX_RATIO = 200
# A byte that the encoding does not have is kept as one of these, so that its line can be named.
UNDECODED = re.compile("[\udc80-\udcff]")
_HEAD = 20_000


@dataclass(frozen=True)
class Text:
    """A file that can be read more than once. ``piped`` holds the bytes of one that cannot."""

    source: str
    encoding: str
    piped: bytes | None

    @classmethod
    def of(cls, path: str | PathLike[str], encoding: str) -> "Text":
        source = str(path)
        with _explained(source, encoding), Path(source).open("rb") as file:
            if Path(source).stat().st_size > MAX_BYTES:
                raise _too_large(source)
            return cls(source, encoding, None if file.seekable() else file.read(MAX_BYTES + 1))

    @contextlib.contextmanager
    def open(self) -> Iterator[io.TextIOWrapper]:
        encoding = re.sub(r"(?i)^utf[-_]?8$", "utf-8-sig", self.encoding)
        with (
            _explained(self.source, self.encoding),
            Path(self.source).open("rb") if self.piped is None else io.BytesIO(self.piped) as raw,
        ):
            is_zipped = raw.read(2) == b"\x1f\x8b"
            raw.seek(0)
            stream = gzip.GzipFile(fileobj=raw) if is_zipped else raw
            with io.TextIOWrapper(stream, encoding, "surrogateescape") as file:
                yield file

    def head(self) -> list[str]:
        """The first lines."""
        with self.open() as file:
            start = file.read(2 * MAX_LINE) + file.readline(MAX_LINE)
        return io.StringIO(start.removeprefix("\ufeff")).readlines()[:_HEAD]

    def count_lines(self) -> int:
        """One quick pass that keeps nothing, so a file past a limit is never parsed."""
        lines = size = unfinished = 0
        with self.open() as file:
            while block := file.read(MAX_LINE):
                if "\0" in block:
                    raise self.encoding_error(example="utf-16")
                first = block.find("\n")
                if unfinished + (len(block) if first < 0 else first) > MAX_LINE:
                    cause = f"is over the limit of {MAX_LINE:,} characters in a line"
                    raise DataError(self.source, cause, lines + 1)
                unfinished = len(block) - block.rfind("\n") - 1 + (unfinished if first < 0 else 0)
                lines += block.count("\n")
                size += len(block)
                if lines > MAX_LINES:
                    cause = f"is over the limit of {MAX_LINES:,} lines: split it"
                    raise DataError(self.source, cause)
                if size > MAX_BYTES:
                    raise _too_large(self.source)
                # Unpacking 2 GB takes seconds, and no recording shrinks by so much.
                packed = getattr(file.buffer, "fileobj", None)
                if packed and size > max(MAX_BYTES // 20, MAX_RATIO * packed.tell()):
                    cause = f"is over the limit of {MAX_RATIO} times its compressed size: unpack it"
                    raise DataError(self.source, cause)
        return lines + 1

    def encoding_error(self, line: int | None = None, example: str = "cp1252") -> DataError:
        advice = f"name its encoding, as in {option('encoding', example)}"
        return DataError(self.source, f"is not {self.encoding} text: {advice}", line)


def _too_large(source: str) -> DataError:
    return DataError(source, f"is over the limit of {MAX_BYTES:,} bytes: split it")


@contextlib.contextmanager
def _explained(source: str, encoding: str) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(source, f"is a damaged gzip file: {error}") from None
    except OSError as error:
        raise DataError(source, f"cannot be read: {error.strerror}") from None
    except UnicodeError:
        cause = f"is not {encoding} text: give another {option('encoding')}"
        raise DataError(source, cause) from None
