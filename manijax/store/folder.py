"""Saved models: a folder with ``config.json`` and a safetensors file. Loading runs no code from it.

The config records each object as its class's name and its constructor's arguments. Names are
looked up in `_CLASSES` alone. The weights' file is named after its checksum and the config is
replaced last, so a save that is cut short leaves the previous model whole.
"""

import hashlib
import inspect
import json
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from flax import nnx

from manijax import __version__, density, flow, forecast, geometry, nn
from manijax._core.errors import DataError
from manijax._core.files import replacing

FORMAT = 1
_CLASSES = {
    cls.__name__: cls
    for cls in (
        geometry.SE3,
        geometry.SO,
        geometry.SO3,
        geometry.ClosedBall,
        geometry.Euclidean,
        geometry.MatrixGroup,
        geometry.Power,
        geometry.Product,
        geometry.Sphere,
        geometry.Stiefel,
        geometry.TracePSD,
        flow.LearnedProjection,
        density.BallChart,
        density.Bingham,
        density.Bins,
        density.CubeChart,
        density.Logistics,
        density.VonMisesFisher,
        nn.IPDF,
        nn.Anchors,
        nn.Category,
        nn.DensityModel,
        nn.Ensemble,
        nn.Features,
        nn.Image,
        nn.LocalDensity,
        nn.Tokens,
        nn.Exponential,
        nn.Projected,
        nn.Readout,
        nn.Transformer,
        nn.Unconstrained,
        forecast.Forecaster,
    )
}
_WEIGHTS = nnx.All(nnx.Variable, nnx.Not(nnx.RngState))


def _parameters(cls: type) -> list[inspect.Parameter]:
    return list(inspect.signature(cls.__init__).parameters.values())[1:]  # type: ignore[misc]


def _describe(value: Any, path: str, arrays: dict[str, Any]) -> Any:
    """``value`` as JSON. Arrays move to ``arrays``, under their path."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, jax.Array | np.ndarray):
        arrays[path] = value
        return {"array": path}
    if isinstance(value, tuple | list | nnx.List):
        return [_describe(item, f"{path}.{k}", arrays) for k, item in enumerate(value)]
    cls = type(value)
    if _CLASSES.get(cls.__name__) is not cls:
        return {"custom": cls.__name__}
    names = [p.name for p in _parameters(cls) if p.name != "rngs"]
    described = {name: _describe(getattr(value, name), f"{path}.{name}", arrays) for name in names}
    return {"class": cls.__name__, "arguments": described}


def _build(spec: Any, arrays: dict[str, np.ndarray], manifold: Any) -> Any:
    if isinstance(spec, list):
        return tuple(_build(item, arrays, manifold) for item in spec)
    if not isinstance(spec, dict):
        return spec
    if "array" in spec:
        return jnp.asarray(arrays[spec["array"]])
    if "custom" in spec:
        for given in manifold if isinstance(manifold, list | tuple) else [manifold]:
            if type(given).__name__ == spec["custom"]:
                return given
        raise ValueError(
            f"it uses your own class {spec['custom']}: pass that set as `manifold=`, "
            "or a model of the same architecture as `like=`"
        )
    if spec["class"] not in _CLASSES:
        raise ValueError(f"manijax {__version__} has no class {spec['class']}: upgrade it")
    cls = _CLASSES[spec["class"]]
    named = {name: _build(item, arrays, manifold) for name, item in spec["arguments"].items()}
    spread: tuple[Any, ...] = ()
    for parameter in _parameters(cls):
        if parameter.kind is parameter.VAR_POSITIONAL:
            spread = named.pop(parameter.name)
        elif parameter.name == "rngs":
            named["rngs"] = nnx.Rngs(0)
    return cls(*spread, **named)


def _variables(model: Any) -> dict[str, nnx.Variable]:
    if not isinstance(model, nnx.Module):
        return {}
    flat = nnx.to_flat_state(nnx.state(model, _WEIGHTS))
    return {".".join(map(str, ("weights", *path))): variable for path, variable in flat}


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
    """Write a model to the folder ``path``. A model already there is kept unless ``overwrite``."""
    check_free(path, overwrite)
    arrays = {name: variable[...] for name, variable in _variables(model).items()}
    spec = _describe(model, "model", arrays)
    if not isinstance(spec, dict) or not ("class" in spec or isinstance(model, nnx.Module)):
        raise TypeError(f"expected a model or a Flax NNX module, got {type(model).__name__}")
    # safetensors ignores strides, so it would scramble a transposed array.
    data = safetensors.numpy.save({k: np.array(a, order="C") for k, a in arrays.items()})
    checksum = hashlib.sha256(data).hexdigest()
    config = {"format": FORMAT, "manijax": __version__, "sha256": checksum, "model": spec}

    folder = Path(path)
    weights = _weights_file(folder, checksum)
    with replacing(weights) as file:
        file.write(data)
    with replacing(folder / "config.json") as file:
        file.write(json.dumps(config, indent=1).encode())
    for stale in set(folder.glob(f"weights-{'[0-9a-f]' * 12}.safetensors")) - {weights}:
        stale.unlink()


def load(path: str | PathLike[str], *, manifold: Any = None, like: Any = None) -> Any:
    """Read a model that `save` wrote.

    Your own classes are never stored. Pass your own set (or a list of them) as ``manifold``. For
    your own Flax module, pass one of the same architecture as ``like``, and get a filled copy.
    """
    try:
        return _load(Path(path), manifold, like)
    except OSError as error:
        cause = f"is not a saved model: cannot read {Path(error.filename).name}"
    except (KeyError, TypeError, AttributeError, json.JSONDecodeError, UnicodeError) as error:
        cause = f"config.json is damaged ({type(error).__name__}: {error})"
    except (ValueError, safetensors.SafetensorError) as error:
        cause = str(error)
    raise DataError(path, cause)


def _load(folder: Path, manifold: Any, like: Any) -> Any:
    config = json.loads((folder / "config.json").read_bytes())
    if config["format"] > FORMAT:
        raise ValueError(
            f"it has format {config['format']}, from a newer manijax; "
            f"this one reads up to format {FORMAT}: upgrade it"
        )
    data = _weights_file(folder, config["sha256"]).read_bytes()
    if hashlib.sha256(data).hexdigest() != config["sha256"]:
        raise ValueError("the weights are damaged: their checksum does not match")
    arrays = safetensors.numpy.load(data)
    model = _build(config["model"], arrays, manifold) if like is None else nnx.clone(like)

    variables = _variables(model)
    saved = {name: a.shape for name, a in arrays.items() if name.startswith("weights.")}
    if odd := set(saved.items()) ^ {(name, v.shape) for name, v in variables.items()}:
        raise ValueError(f"the weights do not fit the model, at {min(odd)[0]}")
    for name, variable in variables.items():
        variable.set_value(jnp.asarray(arrays[name]))
    return model
