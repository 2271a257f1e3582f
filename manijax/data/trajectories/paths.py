"""The files that a path, a folder or a glob stands for."""

import glob
import logging
import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from manijax._core.errors import DataError
from manijax._core.text import naturally_sorted
from manijax.data.trajectories.bags import is_bag

Paths = str | PathLike[str] | Iterable[str | PathLike[str]]

_TABLES = re.compile(r"(?!readme|licen[cs]e).*\.(csv|tsv|txt|tum|kitti|dat)(\.gz)?", re.IGNORECASE)


def _in_folder(folder: str) -> list[str]:
    entries = [entry for entry in Path(folder).iterdir() if not entry.name.startswith(".")]
    files = [str(e) for e in entries if is_bag(e) or (e.is_file() and _TABLES.fullmatch(e.name))]
    if not files:
        cause = "holds no .csv, .tsv, .txt, .tum, .kitti or .dat file and no bag"
        raise DataError(
            folder, f"{cause}: name the files, or give a glob such as '{folder}/**/*.csv'"
        )
    if others := len(entries) - len(files):
        message = "%s: left out %d other file(s) or folder(s)"
        logging.getLogger("manijax").warning(message, folder, others)
    return naturally_sorted(files)


def expand(paths: Paths) -> list[str]:
    """A name that exists is never taken for a glob. A folder's own folders are left out."""
    files = []
    for path in map(str, [paths] if isinstance(paths, str | PathLike) else paths):
        matches = [path]
        if not Path(path).exists() and re.search(r"[*?\[]", path):
            matches = naturally_sorted(glob.glob(path, recursive=True))
            if not matches:
                raise DataError(path, "cannot be read: no file matches")
        found = [_in_folder(m) if Path(m).is_dir() and not is_bag(m) else [m] for m in matches]
        # With **, a glob matches a folder and its files too.
        files += list(dict.fromkeys(file for some in found for file in some))
    return files
