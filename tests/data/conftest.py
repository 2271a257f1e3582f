import re
import shlex

import pytest

from manijax.data import DataError, read_trajectory


@pytest.fixture
def file(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "poses.txt").write_bytes(text.encode(encoding))
        return tmp_path / "poses.txt"

    return write


@pytest.fixture
def read(file):
    return lambda text, **options: read_trajectory(file(text), **options)


@pytest.fixture
def pasted():
    """The first run of options in a refusal, as keywords."""

    def options(reader, *arguments, **given):
        with pytest.raises(DataError) as refusal:
            reader(*arguments, **given)
        option = r"--[a-z-]+ (?:'[^']*'|[^\s']*[^\s',;)]|,)"
        words = shlex.split(
            re.search(rf"(?:as in|give|with|fit) ({option}(?: {option})*)", str(refusal.value))[1]
        )
        return given | {k[2:].replace("-", "_"): v for k, v in zip(words[::2], words[1::2])}

    return options
