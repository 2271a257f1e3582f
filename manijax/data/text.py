"""A file as text, gzipped or not, within the limits on its size."""

import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from manijax._core.errors import DataError
from manijax.data.options import flag

MAX_LINES, MAX_BYTES, MAX_LINE, MAX_RATIO = 10_000_000, 2 * 10**9, 1_000_000, 200
# A byte that the encoding does not have is kept as one of these, so that its line can be named.
UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class Text:
    """A file that can be read more than once. ``piped`` holds the bytes of one that cannot."""

    source: str
    encoding: str
    piped: bytes | None

    @classmethod
    def of(cls, source: str, encoding: str) -> "Text":
        with _explained(source, encoding), Path(source).open("rb") as file:
            if Path(source).stat().st_size > MAX_BYTES:
                raise _too_large(source)
            return cls(source, encoding, None if file.seekable() else file.read(MAX_BYTES + 1))

    @contextlib.contextmanager
    def open(self) -> Iterator[io.TextIOWrapper]:
        with (
            _explained(self.source, self.encoding),
            Path(self.source).open("rb") if self.piped is None else io.BytesIO(self.piped) as raw,
        ):
            zipped = raw.read(2) == b"\x1f\x8b"
            raw.seek(0)
            stream = gzip.GzipFile(fileobj=raw) if zipped else raw
            with io.TextIOWrapper(stream, self.encoding, "surrogateescape") as file:
                yield file

    def count_lines(self) -> int:
        """One quick pass that keeps nothing, so a file past a limit is never parsed."""
        lines = size = unfinished = 0
        with self.open() as file:
            while block := file.read(MAX_LINE):
                if "\0" in block:
                    cause = f"is not {self.encoding} text. If it is a spreadsheet's Unicode text,"
                    advice = f"give {flag('encoding', 'utf-16')}; save a workbook as CSV"
                    raise DataError(self.source, f"{cause} {advice}")
                first, last = block.find("\n"), block.rfind("\n")
                if unfinished + (len(block) if first < 0 else first) > MAX_LINE:
                    cause = f"is over the limit of {MAX_LINE:,} characters in a line"
                    raise DataError(self.source, cause, lines + 1)
                unfinished = len(block) - last - 1 + (unfinished if last < 0 else 0)
                lines, size = lines + block.count("\n"), size + len(block)
                if lines > MAX_LINES:
                    raise DataError(
                        self.source, f"is over the limit of {MAX_LINES:,} lines: split it"
                    )
                if size > MAX_BYTES:
                    raise _too_large(self.source)
                # Unpacking 2 GB takes seconds, and no recording shrinks by so much.
                packed = getattr(file.buffer, "fileobj", None)
                if packed and size > max(MAX_BYTES // 20, MAX_RATIO * packed.tell()):
                    cause = f"is over the limit of {MAX_RATIO} times its compressed size: unpack it"
                    raise DataError(self.source, cause)
        return lines + 1

    def refuse_encoding(self, line: int) -> NoReturn:
        cause = f"is not {self.encoding} text: name its encoding, as in"
        raise DataError(self.source, f"{cause} {flag('encoding', 'cp1252')}", line)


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
        raise DataError(source, f"is not {encoding} text: give another --encoding") from None
