"""DINOv2 (Oquab et al. 2024): a vision transformer that gives a map of features."""

import math
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from manijax.nn.block import Block
from manijax.nn.linear import linear
from manijax.nn.resnet import Map, fill


def _cubic(old: int, new: int) -> Float[np.ndarray, "new old"]:
    """PyTorch's bicubic resizing, which the weights were made for. JAX's has another kernel."""
    places = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(places).astype(int)[:, None] + np.arange(-1, 3)
    x = np.abs(places[:, None] - taps)
    weights = np.where(x <= 1, (1.25 * x - 2.25) * x * x + 1, -0.75 * (x - 1) * (x - 2) ** 2)
    return np.einsum("nt,nto->no", weights, np.eye(old)[taps.clip(0, old - 1)]).astype(np.float32)


class Dinov2(nnx.Module):
    """Standardised RGB images in, a map out: one cell for each patch.

    An image is first enlarged to a whole number of patches. The defaults are DINOv2-small's.

    Args:
        grid: the patches along a side of the images that the positions were learned on.
    """

    def __init__(
        self,
        width: int = 384,
        depth: int = 12,
        heads: int = 6,
        patch: int = 14,
        grid: int = 37,
        *,
        rngs: nnx.Rngs,
    ) -> None:
        self.width = width
        self.depth = depth
        self.heads = heads
        self.patch = patch
        self.grid = grid
        self.embed = linear(3 * patch * patch, width, rngs)
        self.start = nnx.Param(jnp.zeros(width))
        self.places = nnx.Param(0.02 * jax.random.normal(rngs(), (grid, grid, width)))
        self.blocks = nnx.List(
            Block(width, heads, 4 * width, 0.0, "float32", rngs=rngs) for _ in range(depth)
        )
        self.norm = nnx.LayerNorm(width, rngs=rngs)

    @staticmethod
    def from_transformers(weights: Mapping[str, np.ndarray], heads: int) -> "Dinov2":
        """The network that has these weights, named as in Hugging Face's ``Dinov2Model``."""
        embed = "embeddings.patch_embeddings.projection"
        places = "embeddings.position_embeddings"
        width, _, patch, _ = weights[f"{embed}.weight"].shape
        depth = len({name.split(".")[2] for name in weights if name.startswith("encoder.layer.")})
        grid = math.isqrt(weights[places].shape[1] - 1)
        network = nnx.eval_shape(lambda: Dinov2(width, depth, heads, patch, grid, rngs=nnx.Rngs(0)))
        kernel = weights[f"{embed}.weight"].transpose(2, 3, 1, 0)
        fill(network.embed.kernel, kernel.reshape(-1, width))
        fill(network.embed.bias, weights[f"{embed}.bias"])
        fill(network.start, weights["embeddings.cls_token"][0, 0] + weights[places][0, 0])
        fill(network.places, weights[places][0, 1:].reshape(grid, grid, width))

        def copy(layer: nnx.Linear | nnx.LayerNorm, *names: str, gain: str = "") -> None:
            # A layer's own gain on its output is folded into it.
            matrix, bias = (
                np.concatenate([weights[f"{name}.{part}"] for name in names]).T
                * (weights[f"{gain}.lambda1"] if gain else 1)
                for part in ("weight", "bias")
            )
            fill(layer.kernel if isinstance(layer, nnx.Linear) else layer.scale, matrix)
            fill(layer.bias, bias)

        copy(network.norm, "layernorm")
        for k, block in enumerate(network.blocks):
            at = f"encoder.layer.{k}"
            copy(block.attention_norm, f"{at}.norm1")
            copy(block.qkv, *(f"{at}.attention.attention.{n}" for n in ("query", "key", "value")))
            copy(block.mix, f"{at}.attention.output.dense", gain=f"{at}.layer_scale1")
            copy(block.feed_norm, f"{at}.norm2")
            copy(block.expand, f"{at}.mlp.fc1")
            copy(block.contract, f"{at}.mlp.fc2", gain=f"{at}.layer_scale2")
        return network

    def is_late(self, path: tuple[str | int, ...]) -> bool:
        """Whether a weight is in the last third, which is worth fine-tuning on few images."""
        return path[0] == "norm" or path[0] == "blocks" and int(path[1]) >= 2 * self.depth // 3

    def maps(self, images: Float[Array, "batch height width 3"]) -> list[Map]:
        """The map after each third of the blocks."""
        n, p, rows, columns = (
            len(images),
            self.patch,
            *(-(-a // self.patch) for a in images.shape[1:3]),
        )
        images = jax.image.resize(images, (n, rows * p, columns * p, 3), "linear")
        patches = (
            images.reshape(n, rows, p, columns, -1).swapaxes(2, 3).reshape(n, rows * columns, -1)
        )
        down = _cubic(self.grid, rows)
        across = _cubic(self.grid, columns)
        places = jnp.einsum("ri,cj,ijw->rcw", down, across, self.places[...]).reshape(
            -1, self.width
        )
        start = jnp.broadcast_to(self.start[...], (n, 1, self.width))
        h = jnp.concatenate([start, self.embed(patches) + places], 1)
        each = []
        for block in self.blocks:
            h = block(h)
            each.append(h)
        thirds = each[(self.depth - 1) // 3], each[(2 * self.depth - 1) // 3], self.norm(h)
        return [h[:, 1:].reshape(n, rows, columns, self.width) for h in thirds]

    def __call__(self, images: Float[Array, "batch height width 3"]) -> Map:
        return self.maps(images)[-1]
