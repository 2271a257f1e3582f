"""Pretrained encoders, from the Hugging Face hub or from a folder."""

import json
import re
from os import PathLike
from pathlib import Path

import safetensors.numpy

from manijax._core.errors import DataError
from manijax.nn.dinov2 import Dinov2
from manijax.nn.resnet import ResNet

NAMES = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "dinov2-small": "facebook/dinov2-small",
}
_FILES = ("model.safetensors", "config.json")
# Other networks have weights of the same names and shapes, and compute something else with them.
_RESNETS = re.compile(r"resnet(18|34|50|101|152)")


def _download(name: str) -> Path:
    import huggingface_hub

    repository = NAMES.get(name, name)
    is_local = "/" in name and Path(name).parent.exists()
    if is_local or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", repository):
        names = ", ".join(NAMES)
        raise ValueError(f"the backbone {name} is no folder, and none of {names} or OWNER/MODEL")
    try:
        files = [huggingface_hub.hf_hub_download(repository, file) for file in _FILES]
    except Exception as error:  # Its HTTP client's errors share no base class with its own.
        raise OSError(
            f"cannot download {repository} ({type(error).__name__}). On a machine with a network, "
            f"run `hf download {repository} {' '.join(_FILES)} --local-dir FOLDER`, copy the "
            "folder here, and name it as the backbone"
        ) from None
    return Path(files[0]).parent


def pretrained(name: str | PathLike[str] = "resnet18") -> ResNet | Dinov2:
    """An encoder with its published weights: ``"resnet18"``, ``"resnet50"`` or ``"dinov2-small"``.

    ``name`` may also be a folder with ``model.safetensors`` and ``config.json``, or a repository
    on the Hugging Face hub, of one of timm's plain ResNets or of a DINOv2. The encoder takes RGB in
    [0, 1], less (0.485, 0.456, 0.406) and over (0.229, 0.224, 0.225). A ResNet whose configuration
    states other values converts to those.
    """
    folder = Path(name).parent if Path(name).name == _FILES[0] else Path(name)
    if not folder.is_dir() or str(name) in NAMES and not (folder / _FILES[0]).exists():
        folder = _download(str(name))
    if missing := [file for file in _FILES if not (folder / file).is_file()]:
        raise DataError(folder, f"has no {' and no '.join(missing)}")
    try:
        config = json.loads((folder / "config.json").read_bytes())
        weights = safetensors.numpy.load_file(folder / "model.safetensors")
        if _RESNETS.fullmatch(config.get("architecture", "")):
            return ResNet.from_timm(weights, config.get("pretrained_cfg"))
        if config.get("model_type") == "dinov2":
            return Dinov2.from_transformers(weights, config["num_attention_heads"])
    except (ValueError, KeyError, TypeError, AttributeError, safetensors.SafetensorError) as error:
        cause = f"its weights cannot be read ({type(error).__name__}: {error})"
        raise DataError(folder, cause) from None
    kind = config.get("architecture") or config.get("model_type")
    raise DataError(name, f"holds a {kind} model: give one of timm's plain ResNets, or a DINOv2")
