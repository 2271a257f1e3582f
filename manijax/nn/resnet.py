"""A residual network (He et al. 2016), laid out as timm's, that gives a map of features."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from manijax.nn.linear import lecun_normal

Map = Float[Array, "batch rows columns channels"]
Colours = tuple[float, ...]
# Of ImageNet. Every encoder takes RGB in [0, 1] that has been standardised by these.
MEAN = (0.485, 0.456, 0.406)
DEVIATION = (0.229, 0.224, 0.225)


class _Layer(nnx.Module):
    """A convolution and its batch normalisation."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int, rngs: nnx.Rngs) -> None:
        self.stride = stride
        kernel = 2**0.5 * lecun_normal(rngs(), (size * size * inputs, outputs), jnp.float32)
        self.kernel = nnx.Param(kernel.reshape(size, size, inputs, outputs))
        self.norm = nnx.BatchNorm(outputs, momentum=0.9, use_running_average=True, rngs=rngs)

    def __call__(self, x: Map) -> Map:
        kernel = self.kernel[...]
        axes = ("NHWC", "HWIO", "NHWC")
        strides = (self.stride,) * 2
        margins = [(len(kernel) // 2,) * 2] * 2
        x = x.astype(kernel.dtype)
        return self.norm(
            jax.lax.conv_general_dilated(x, kernel, strides, margins, None, None, axes)
        )

    def fill(self, weights: Mapping[str, np.ndarray], convolution: str, norm: str) -> None:
        fill(self.kernel, weights[f"{convolution}.weight"].transpose(2, 3, 1, 0))
        names = {"scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}
        for ours, theirs in names.items():
            fill(getattr(self.norm, ours), weights[f"{norm}.{theirs}"])


def fill(variable: nnx.Variable | None, value: np.ndarray) -> None:
    """Give a variable a pretrained value of its own shape."""
    assert variable is not None
    if variable.shape != value.shape:
        raise ValueError(f"expected an array of shape {variable.shape}, got {value.shape}")
    variable.set_value(jax.device_put(np.asarray(value, np.float32)))


class _Residual(nnx.Module):
    def __init__(self, inputs: int, width: int, stride: int, narrow: bool, rngs: nnx.Rngs) -> None:
        outputs = 4 * width if narrow else width
        shapes = [(inputs, width, 3, stride), (width, width, 3, 1)]
        if narrow:
            shapes = [(inputs, width, 1, 1), (width, width, 3, stride), (width, outputs, 1, 1)]
        self.layers = nnx.List(_Layer(*shape, rngs) for shape in shapes)
        alike = stride == 1 and inputs == outputs
        self.skip = None if alike else _Layer(inputs, outputs, 1, stride, rngs)

    def __call__(self, x: Map) -> Map:
        y = self.layers[0](x)
        for layer in self.layers[1:]:
            y = layer(jax.nn.relu(y))
        return jax.nn.relu(y + (x if self.skip is None else self.skip(x)))


class ResNet(nnx.Module):
    """Standardised RGB images in, a map out. With three stages, a cell stands for 16×16 pixels.

    Args:
        depths: the blocks in each stage. ResNet-18's fourth stage is left out by default: it
            holds three quarters of the weights, and tells what a thing is more than how it lies.
        width: the channels of the first stage. Each later one doubles them.
        bottleneck: whether blocks have three convolutions, as in ResNet-50.
        mean, deviation: of the colours, as the weights were trained. The input is converted.
    """

    def __init__(
        self,
        depths: tuple[int, ...] = (2, 2, 2),
        width: int = 64,
        bottleneck: bool = False,
        *,
        mean: Colours = MEAN,
        deviation: Colours = DEVIATION,
        rngs: nnx.Rngs,
    ) -> None:
        self.depths = depths
        self.width = width
        self.bottleneck = bottleneck
        self.mean = tuple(mean)
        self.deviation = tuple(deviation)
        self.stem = _Layer(3, width, 7, 2, rngs)
        inputs = width
        self.stages: nnx.List[nnx.List[_Residual]] = nnx.List()
        for k, depth in enumerate(depths):
            blocks: nnx.List[_Residual] = nnx.List()
            for stride in (2 if k else 1, *[1] * (depth - 1)):
                blocks.append(_Residual(inputs, width << k, stride, bottleneck, rngs))
                inputs = (width << k) * (4 if bottleneck else 1)
            self.stages.append(blocks)

    @staticmethod
    def from_timm(
        weights: Mapping[str, np.ndarray], config: Mapping[str, Any] | None = None
    ) -> "ResNet":
        """The first three stages of the network with these weights and this ``pretrained_cfg``."""
        config = config or {}
        colours = {"mean": config.get("mean", MEAN), "deviation": config.get("std", DEVIATION)}
        depths = tuple(
            len({name.split(".")[1] for name in weights if name.startswith(f"layer{k}.")})
            for k in (1, 2, 3)
        )
        width = len(weights["conv1.weight"])
        bottleneck = "layer1.0.conv3.weight" in weights
        network = nnx.eval_shape(
            lambda: ResNet(depths, width, bottleneck, rngs=nnx.Rngs(0), **colours)
        )
        network.stem.fill(weights, "conv1", "bn1")
        for i, blocks in enumerate(network.stages, 1):
            for j, block in enumerate(blocks):
                place = f"layer{i}.{j}"
                for k, layer in enumerate(block.layers, 1):
                    layer.fill(weights, f"{place}.conv{k}", f"{place}.bn{k}")
                if block.skip is not None:
                    block.skip.fill(weights, f"{place}.downsample.0", f"{place}.downsample.1")
        return network

    def is_late(self, path: tuple[str | int, ...]) -> bool:
        """Whether a weight is past the first stage, and so worth fine-tuning on few images."""
        return path[0] == "stages" and int(path[1]) > 0

    def maps(self, images: Float[Array, "batch height width 3"]) -> list[Map]:
        """The map after each stage."""
        gain = np.float32(np.divide(DEVIATION, self.deviation))
        images = images * gain + np.float32(np.subtract(MEAN, self.mean) / self.deviation)
        x = nnx.max_pool(jax.nn.relu(self.stem(images)), (3, 3), (2, 2), [(1, 1), (1, 1)])
        each = []
        for blocks in self.stages:
            for block in blocks:
                x = block(x)
            each.append(x)
        return each

    def __call__(self, images: Float[Array, "batch height width 3"]) -> Map:
        return self.maps(images)[-1]
