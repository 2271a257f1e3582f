"""Pictures of a known pose that cost no compiling, and a tiny backbone."""

import json

import numpy as np
from PIL import Image
from safetensors.numpy import save_file
from scipy.spatial.transform import Rotation


def pictures(poses, size=16):
    """A red, a green and a blue spot at the tips of the axes, brighter toward the camera."""
    across = (np.arange(size) + 0.5) * 2.8 / size - 1.4
    x, y, z = poses[:, :, None, None].swapaxes(0, 1)
    spots = np.exp(-4 * ((across[:, None] - x) ** 2 + (across[:, None, None] - y) ** 2))
    return np.uint8(255 * spots * (0.7 - 0.3 * z))


def poses(count, seed):
    # Clear of the identity, where a rotation about z commutes with every other.
    near = Rotation.from_rotvec(np.random.default_rng(seed).normal(0, 0.35, (count, 3)))
    return (near * Rotation.from_euler("xy", [110, 40], degrees=True)).as_matrix()


def folder(path, shown, labels=None, images=None):
    path.mkdir()
    rows = ["image,qx,qy,qz,qw"]
    quaternions = Rotation.from_matrix(shown if labels is None else labels).as_quat()
    images = pictures(shown) if images is None else images
    for k, (image, q) in enumerate(zip(images, quaternions)):
        Image.fromarray(image).save(path / f"{k:03}.png")
        rows.append(",".join([f"{k:03}.png", *map(str, q)]))
    (path / "poses.csv").write_text("\n".join(rows))
    return path


def backbone(path):
    """A ResNet of width 2 with timm's names."""
    rng, weights = np.random.default_rng(0), {}

    def layer(convolution, norm, inputs, outputs, size):
        weights[f"{convolution}.weight"] = rng.normal(0, 0.2, (outputs, inputs, size, size))
        for name in ("weight", "bias", "running_mean", "running_var"):
            weights[f"{norm}.{name}"] = np.full(outputs, 0.0 if name == "running_mean" else 1.0)

    layer("conv1", "bn1", 3, 2, 7)
    for k, (inputs, outputs) in enumerate([(2, 2), (2, 4), (4, 8)], 1):
        at = f"layer{k}.0"
        layer(f"{at}.conv1", f"{at}.bn1", inputs, outputs, 3)
        layer(f"{at}.conv2", f"{at}.bn2", outputs, outputs, 3)
        layer(f"{at}.downsample.0", f"{at}.downsample.1", inputs, outputs, 1)
    path.mkdir()
    save_file({name: np.float32(a) for name, a in weights.items()}, path / "model.safetensors")
    (path / "config.json").write_text(json.dumps({"architecture": "resnet18"}))
    return path
