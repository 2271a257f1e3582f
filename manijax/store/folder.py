"""Saved models: a folder with ``config.json`` and a safetensors file. Loading runs no code from it.

The weights' file is named after its checksum and the config is replaced last, so a save that is
cut short leaves the previous model whole.
"""

import hashlib
import json
import re
from os import PathLike
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from flax import nnx

from manijax import __version__
from manijax._core.errors import DataError
from manijax._core.files import replacing
from manijax.store.objects import Reader, Writer
from manijax.store.upgrades import FORMAT, upgraded

_TYPES = {"BF": "bfloat", "F": "float", "I": "int", "U": "uint", "C": "complex", "BOOL": "bool"}


def _read_arrays(data: bytes) -> dict[str, np.ndarray]:
    """The NumPy reader of safetensors knows no bfloat16 or float8, which its writer does."""
    arrays = {}
    for name, tensor in safetensors.deserialize(data):
        kind = re.sub("^[A-Z]+", lambda letters: _TYPES[letters[0]], tensor["dtype"]).lower()
        dtype = jnp.dtype({"float8_e4m3": "float8_e4m3fn"}.get(kind, kind))
        arrays[name] = np.frombuffer(tensor["data"], dtype).reshape(tensor["shape"])
    return arrays


def _weights_file(folder: Path, checksum: str) -> Path:
    return folder / f"weights-{int(checksum[:12], 16):012x}.safetensors"


def check_free(path: str | PathLike[str], overwrite: bool) -> None:
    """Raise unless a model may be saved at ``path``."""
    folder = Path(path)
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{path} is a file, and a model is saved as a folder")
    if (folder / "config.json").exists() and not overwrite:
        raise FileExistsError(
            f"{path} already holds a model: ask to overwrite it, or pick a new name"
        )


def save(path: str | PathLike[str], model: Any, *, overwrite: bool = False) -> None:
    """Write a model or a density to the folder ``path``. One already there is kept unless
    ``overwrite``."""
    check_free(path, overwrite)
    writer = Writer()
    spec = writer.describe(model, "model")
    if not isinstance(spec, dict) or not ("class" in spec or isinstance(model, nnx.Module)):
        raise TypeError(f"expected a model or a Flax NNX module, got {type(model).__name__}")
    # safetensors ignores strides, so it would scramble a transposed array.
    data = safetensors.numpy.save({k: np.array(a, order="C") for k, a in writer.arrays.items()})
    checksum = hashlib.sha256(data).hexdigest()
    config = {"format": FORMAT, "manijax": __version__, "sha256": checksum}
    # What a person would ask of the model, for `manijax inspect`.
    about = {"about": dict(model.about)} if hasattr(model, "about") and "class" in spec else {}
    text = json.dumps(config | about | {"model": spec, "modes": writer.modes}, indent=1)

    folder = Path(path)
    weights = _weights_file(folder, checksum)
    with replacing(weights) as file:
        file.write(data)
    with replacing(folder / "config.json") as file:
        file.write(text.encode())
    for stale in set(folder.glob(f"weights-{'[0-9a-f]' * 12}.safetensors")) - {weights}:
        stale.unlink()


def load(
    path: str | PathLike[str], *, own: Any = None, manifold: Any = None, like: Any = None
) -> Any:
    """Read a model that `save` wrote.

    Your own code is never stored. Pass your own set, chart, conditional, density or encoder (or a
    list of them) as ``own``; ``manifold`` means the same. Or pass a Flax module of the same
    architecture as ``like``, and get a filled copy. Each layer comes back in the mode, training or
    evaluation, that it was saved in.
    """
    given = [
        o for each in (own, manifold) for o in (each if type(each) in (list, tuple) else [each])
    ]
    try:
        return _load(Path(path), given, like)
    except OSError as error:
        cause = f"is not a saved model: cannot read {Path(error.filename).name}"
    except (KeyError, TypeError, AttributeError, json.JSONDecodeError, UnicodeError) as error:
        cause = f"config.json is damaged ({type(error).__name__}: {error})"
    except (ValueError, safetensors.SafetensorError) as error:
        cause = str(error)
    raise DataError(path, cause)


def _load(folder: Path, own: list[Any], like: Any) -> Any:
    config = json.loads((folder / "config.json").read_bytes())
    if config["format"] > FORMAT:
        raise ValueError(
            f"it has format {config['format']}, from a newer manijax; "
            f"this one reads up to format {FORMAT}: upgrade it"
        )
    data = _weights_file(folder, config["sha256"]).read_bytes()
    if hashlib.sha256(data).hexdigest() != config["sha256"]:
        raise ValueError("the weights are damaged: their checksum does not match")
    config, arrays = upgraded(config, _read_arrays(data))
    reader = Reader(arrays, config["modes"], [one for one in own if one is not None])
    if like is None:
        return reader.build(config["model"], "model")
    if not isinstance(like, nnx.Module):
        raise ValueError(f"`like` must be a Flax NNX module, got {type(like).__name__}")
    return reader.filled(like, "model")
