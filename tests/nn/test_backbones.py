import json

import huggingface_hub
import jax
import numpy as np
import pytest

import manijax
from manijax import nn
from manijax.data import DataError
from manijax.nn.backbones import NAMES

# Each cell's features times fixed noise, as computed by timm's ResNets and by the Dinov2Model of
# transformers, in PyTorch 2.13.
REFERENCE = {
    "resnet18": [
        0.0026, 1.9352, 1.9548, 1.3382, 0.9153, 1.2929, 1.5412, 0.8317,
        0.4646, 1.5727, 0.6014, 1.4161, 0.3038, 0.4421, -0.0915, 1.479,
    ],
    "resnet50": [
        4.5298, 1.6112, 0.4095, 2.4113, 1.0055, 2.4609, 2.7392, 2.6243,
        1.2555, 2.8543, 3.6085, 2.861, 2.1225, 2.7661, 2.4359, 3.0376,
    ],
    "dinov2-small": [
        3.3819, 3.6038, 2.9533, 3.2366, 4.7973, 4.5197, 3.322, 3.7243,
        3.858, 3.8998, 3.664, 3.1725, 3.7977, 4.2023, 3.3495, 3.5353,
    ],
}  # fmt: skip


def noise(seed, *shape):
    return np.float32(np.random.RandomState(seed).normal(size=shape))


@pytest.mark.parametrize("name", NAMES)
def test_features_are_the_reference_implementations(name):
    try:
        encoder = nn.pretrained(name)
    except OSError as error:
        pytest.skip(str(error))
    size = 56 if "dino" in name else 64
    with jax.default_matmul_precision("highest"):
        cells = np.reshape(
            jax.jit(type(encoder).__call__)(encoder, noise(0, 1, size, size, 3)), (16, -1)
        )
    found = cells @ noise(1, cells.shape[1]) / cells.shape[1] ** 0.5
    # Our transformer block has the tanh form of GELU, and DINOv2 the exact one.
    np.testing.assert_allclose(found, REFERENCE[name], atol=0.02 if "dino" in name else 1e-3)


def test_without_a_network_the_message_says_how_to_fetch(monkeypatch):
    def offline(*_):
        raise huggingface_hub.errors.LocalEntryNotFoundError("no network")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(OSError, match="hf download timm/resnet50.a1_in1k .* as the backbone"):
        nn.pretrained("resnet50")


def test_another_architecture_is_refused(tmp_path):
    with pytest.raises(DataError, match="no model.safetensors"):
        nn.pretrained(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"\2\0\0\0\0\0\0\0{}")
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "resnet50d"}))
    with pytest.raises(DataError, match="holds a resnet50d"):
        nn.pretrained(tmp_path)


def test_a_resnet_reads_colours_as_its_configuration_says(tmp_path):
    try:
        usual = nn.pretrained("resnet18")
    except OSError as error:
        pytest.skip(str(error))
    weights = huggingface_hub.hf_hub_download(NAMES["resnet18"], "model.safetensors")
    (tmp_path / "model.safetensors").symlink_to(weights)
    config = {"architecture": "resnet18", "pretrained_cfg": {"mean": [0.5] * 3, "std": [0.5] * 3}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    manijax.save(tmp_path / "saved", nn.pretrained(tmp_path))
    rgb = 0.5 + 0.2 * noise(0, 1, 16, 16, 3)
    given = np.float32((rgb - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
    call = jax.jit(nn.ResNet.__call__)
    found = call(manijax.load(tmp_path / "saved"), given)
    np.testing.assert_allclose(found, call(usual, 2 * rgb - 1), atol=1e-3)
