"""A saved model's two files.

The weights' file is named after its checksum and the config is replaced last, so a save that is
cut short leaves the previous model whole.
"""

import contextlib
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16 and float8)
import numpy as np
import safetensors.numpy

from manijax import __version__
from manijax._core import files
from manijax._core.errors import DataError, option
from manijax.store import migrations
from manijax.store.tree import Arrays, Node, decode, encode, nodes

FORMAT = 3
CONFIG = "config.json"
_TYPES = {"BF": "bfloat", "F": "float", "I": "int", "U": "uint", "C": "complex", "BOOL": "bool"}
# What keeps rows of the data, in its field `points`.
_KERNEL_ESTIMATES = {"KernelEstimate", "ConditionalKernels", *migrations.KERNEL_ESTIMATES}


@dataclass(frozen=True)
class Saved:
    """A folder's contents, with the tags and fields of the format that it was saved in."""

    tree: Node
    format: int
    version: str
    about: Any

    @property
    def kernel_rows(self) -> int:
        """How many different rows of the data its kernel estimates hold."""
        stored = (node for node in nodes(self.tree) if not node.own)
        kernels = [node for node in stored if node.tag in _KERNEL_ESTIMATES]
        return len({row.tobytes() for node in kernels for row in node["points"]})


def _weights_file(folder: Path, checksum: str) -> Path:
    return folder / f"weights-{int(checksum[:12], 16):012x}.safetensors"


def checksum_of(folder: Path) -> str | None:
    """That of the weights of the model in a folder, or None if it holds no model's config."""
    try:
        config = json.loads((folder / CONFIG).read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return None
    if not isinstance(config, dict) or not {"format", "manijax", "model"} <= config.keys():
        return None
    checksum = str(config.get("sha256"))
    return checksum if re.fullmatch("[0-9a-f]{64}", checksum) else None


def files_of(folder: Path) -> list[Path]:
    """The files that make the model in a folder."""
    checksum = checksum_of(folder)
    return [folder / CONFIG, _weights_file(folder, checksum)] if checksum else []


def check_free(folder: Path, overwrite: bool) -> None:
    """Raise unless a model may be saved in ``folder``."""
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{folder} is a file, and a model is saved as a folder")
    config = folder / CONFIG
    if config.exists() and checksum_of(folder) is None:
        raise FileExistsError(
            f"{config} is not that of a model, or is damaged, and it is never replaced: "
            "name another folder"
        )
    if config.exists() and not overwrite:
        raise FileExistsError(
            f"{folder} already holds a model: name another folder, "
            f"or replace it with {option('overwrite', True)}"
        )
    if config.is_symlink():
        # The config would go through the link, and the weights would not.
        raise FileExistsError(
            f"{config} is a link, and saving would damage the model behind it: name another folder"
        )
    files.check_writable(config)


def write(folder: Path, tree: Node, about: Mapping[str, Any], *, overwrite: bool) -> None:
    spec, arrays = encode(tree)
    # safetensors ignores strides, so it would scramble a transposed array.
    data = safetensors.numpy.save({name: np.array(a, order="C") for name, a in arrays.items()})
    checksum = hashlib.sha256(data).hexdigest()
    config: dict[str, Any] = {"format": FORMAT, "manijax": __version__, "sha256": checksum}
    if about:
        config["about"] = about
    text = json.dumps(config | {"model": spec}, indent=1)

    weights = _weights_file(folder, checksum)
    check_free(folder, overwrite)
    with files.replacing(folder / CONFIG) as config_file:
        # Again, now that no other run can write here.
        check_free(folder, overwrite)
        old = files_of(folder)[1:]
        config_file.write(text.encode())
        config_file.flush()
        like = old[0] if old else weights
        with files.staged(weights, files.partial_of(folder / "weights"), like) as weights_file:
            weights_file.write(data)
    for stale in set(old) - {weights}:
        stale.unlink(missing_ok=True)


def _read_arrays(data: bytes) -> Arrays:
    """The NumPy reader of safetensors knows no bfloat16 or float8, which its writer does."""
    arrays = {}
    for name, tensor in safetensors.deserialize(data):
        kind = re.sub("^[A-Z]+", lambda letters: _TYPES[letters[0]], tensor["dtype"]).lower()
        dtype = np.dtype({"float8_e4m3": "float8_e4m3fn"}.get(kind, kind))
        arrays[name] = np.frombuffer(tensor["data"], dtype).reshape(tensor["shape"])
    return arrays


@contextlib.contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Turn whatever goes wrong within into one message that names the folder."""
    malformed = LookupError, TypeError, AttributeError, RecursionError, UnicodeError
    try:
        yield
    except (*malformed, json.JSONDecodeError) as error:
        cause = f"is not a saved model, or {CONFIG} is damaged ({type(error).__name__}: {error})"
        raise DataError(folder, cause) from None
    except OSError as error:
        cause = f"is not a saved model: cannot read {Path(error.filename).name}"
        raise DataError(folder, cause) from None
    except (ValueError, safetensors.SafetensorError) as error:
        raise DataError(folder, str(error)) from None


def read(folder: Path) -> Saved:
    """It checks the weights against their checksum."""
    with reading(folder):
        config = json.loads((folder / CONFIG).read_bytes())
        if config["format"] > FORMAT:
            raise ValueError(
                f"it has format {config['format']}, from a newer manijax; "
                f"this one reads up to format {FORMAT}: upgrade it"
            )
        weights = _weights_file(folder, config["sha256"])
        if not weights.exists():
            raise ValueError(f"the model is damaged: {weights.name} is missing")
        data = weights.read_bytes()
        if hashlib.sha256(data).hexdigest() != config["sha256"]:
            raise ValueError("the weights are damaged: their checksum does not match")
        arrays = _read_arrays(data)
        if config["format"] == FORMAT:
            tree = decode(config["model"], arrays)
        else:
            tree = migrations.parse(config, arrays)
        if not isinstance(tree, Node):
            raise TypeError("the model has no tag")
        return Saved(tree, config["format"], config["manijax"], config.get("about"))
